"""How much a request may ask. Its bytes do not bound that, since an absent field takes none."""

from dataclasses import dataclass

from fitserve.errors import TooLarge
from fitserve.schema.columns import Schema
from fitserve.serving.model import Model
from fitserve.serving.request import Request

_MOST_CELLS = 5_000_000
_EXPLAINED_COLUMNS_AT_MAX_ROWS = 20
_COLUMNS_A_TEXT = 200


@dataclass(frozen=True, slots=True)
class Limits:
    rows: int
    body_bytes: int

    def check_rows(self, rows: int) -> None:
        if rows > self.rows:
            raise TooLarge(
                f"The request has {rows:,} rows, and the limit is {self.rows:,}. "
                "Send them in several requests."
            )

    def check(self, model: Model, request: Request) -> None:
        rows = len(request.rows)
        if request.operation == "explain" and rows > (most := self.explained_rows(model.schema)):
            raise TooLarge(f"Model {model.name!r} explains at most {most:,} rows in one request.")
        self.check_rows(rows)
        if rows > (most := max(_MOST_CELLS, self.body_bytes // 2) // len(model.schema.columns)):
            raise TooLarge(f"Model {model.name!r} takes at most {most:,} rows in one request.")

    def explained_rows(self, schema: Schema) -> int:
        """The most rows in one explanation, whose work and answer can dwarf its request."""
        width = sum(_COLUMNS_A_TEXT if column.type == "text" else 1 for column in schema.columns)
        return max(min(self.rows, self.rows * _EXPLAINED_COLUMNS_AT_MAX_ROWS // width), 1)
