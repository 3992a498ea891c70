"""What a recipe or an option declares about a column. The rest is inferred from the data."""

from pydantic import BaseModel, ConfigDict

from fitserve.schema.columns import ColumnType


class ColumnRule(BaseModel):
    """One table under `[columns]` in a recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    type: ColumnType | None = None
    description: str | None = None
    nullable: bool | None = None
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None
    categories: tuple[str | int, ...] | None = None
    date_format: str | None = None
