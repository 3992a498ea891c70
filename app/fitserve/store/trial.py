"""A trial of one version beside the live one, as the model folder holds it."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

TRIAL = "trial.json"


class Trial(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: PositiveInt
    live: PositiveInt = Field(description="It was checked against this one, and ends with it.")
    share: float | None = Field(
        None, gt=0, le=100, description="A canary's percentage of requests. A shadow has none."
    )
