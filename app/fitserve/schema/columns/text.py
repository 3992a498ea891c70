"""Free text, read with its accents composed. A missing value is the empty string."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic_core import CoreSchema, core_schema

from fitserve.schema.cells import Flat
from fitserve.schema.columns.base import (
    BaseColumn,
    Json,
    Remark,
    Value,
    Values,
    described,
    not_unicode,
    too_long,
)
from fitserve.schema.spellings import composed
from fitserve.schema.words import made_up_text

# No character of these blocks, Latin and Han, is changed by composing.
_NO_MARKS = "^[\\x00-\u02ff\u4e00-\u9fff]*$"

ODD_TEXTS = (
    "",
    "Call me when you get home, I have a question about the free tickets",
    "WIN a £1000 prize!!! Text YES to 80085 now now now",
    "a I  x\ty\n\nz \r\n ok",
    "Café crème, İstanbul, STRAẞE, ΟΔΟΣ, ﬁne, e\u0301, ①",
    "很好吃，送餐很快 😀 👩\u200d👩\u200d👧",
    " \u00a0non\u2003breaking\u2028line\x1cfile\x85next\x00nul ",
    " ",
    "ha" * 400,
    "the and of to in it is you " * 40,
)


class TextColumn(BaseColumn):
    """Free text."""

    dtype: ClassVar[type] = object

    type: Literal["text"] = "text"

    @property
    def missing_value(self) -> Value:
        return ""

    def validator(self, max_text: int) -> CoreSchema:
        usual = core_schema.str_schema(max_length=max_text, strict=True, pattern=_NO_MARKS)
        read = partial(self.read_limited, max_text=max_text)
        other = core_schema.no_info_plain_validator_function(read)
        return core_schema.union_schema([usual, other], mode="left_to_right")

    def read_limited(self, raw: Any, max_text: int) -> Value | Remark:
        return (isinstance(raw, str) and too_long(raw, max_text)) or self.read(raw)

    def read_usual(self, cells: Flat, max_text: int) -> tuple[Values, Values] | None:
        if not isinstance(cells, Sequence):
            return None
        usual = [type(cell) is str and len(cell) <= max_text and cell.isascii() for cell in cells]
        return np.fromiter(cells, object, len(cells)), np.array(usual, dtype=bool)

    def show(self, value: Any) -> str:
        return str(value)

    def knows(self, text: str) -> bool:
        return False

    def typical(self, values: Values) -> Iterator[str]:
        yield made_up_text(values[:: len(values) // 2000 + 1], 8) or "an example"
        yield "another example"

    def middle(self, values: Values) -> str:
        return ""

    def probe_values(self) -> list[Any]:
        return list(ODD_TEXTS)

    def extreme_values(self, seen: Values, random: np.random.Generator) -> list[Any]:
        some = random.choice(seen, 8).tolist()
        return [*map(str.upper, some), *(text[::-1] for text in some), "  ".join(some)[:20_000]]

    def _spells_missing(self, text: str) -> bool:
        return False

    def _read(self, raw: Any) -> Value | Remark:
        if not isinstance(raw, str):
            return Remark("string_type", f"Expected a string, not {described(raw)}.")
        return not_unicode(raw) or composed(raw)

    def _json_schema(self, max_text: int) -> Json:
        return {"type": "string", "maxLength": max_text}
