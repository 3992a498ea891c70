"""The key of a table that the model holds, read as its row there. A missing value is NaN.

The keys may be people's, so nothing that is published names one.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from fitserve.errors import quoted
from fitserve.schema.cells import Flat, plain
from fitserve.schema.columns.base import (
    BaseColumn,
    Json,
    Remark,
    Value,
    Values,
    described,
    label_in,
    made_up_label,
    not_unicode,
    too_long,
)
from fitserve.schema.spellings import category_key, composed

UNKNOWN = -1.0
_LONGEST = 1000
_MIDNIGHTS = (" 00:00:00", "t00:00:00")


class KeyColumn(BaseColumn):
    """A key that the table lacks is read as `UNKNOWN`, with a warning."""

    type: Literal["key"] = "key"
    lines: str = Field(description="The sorted keys. A list or a dict loads slower.", repr=False)
    exact: bool = Field(False, description="Whether letter case and leading zeros count.")

    @classmethod
    def of(cls, name: str, keys: Sequence[str]) -> tuple[Self, list[int]]:
        """The column, and each key's old place. Spelling counts only if two differ by it alone."""
        loose, spelt = [*map(_plain, keys)], [*map(_spelt, keys)]
        own = spelt if (exact := len(set(loose)) < len(set(spelt))) else loose
        order = sorted(range(len(own)), key=own.__getitem__)
        return cls(name=name, lines="\n".join(map(own.__getitem__, order)), exact=exact), order

    @cached_property
    def keys(self) -> list[str]:
        """In the order of the table's rows."""
        return self.lines.split("\n")

    @cached_property
    def _are_integers(self) -> bool:
        return not self.exact and all(map(str.isdecimal, self.keys))

    @cached_property
    def _made_up(self) -> str | int:
        return made_up_label(self._are_integers, lambda key: self._row(key) != UNKNOWN)

    def read_usual(self, cells: Flat, max_text: int) -> tuple[Values, Values] | None:
        if not {*map(type, own := plain(cells))} <= {str, int}:
            return None
        texts = map(str, own) if self.exact else map(str.lower, map(str, own))
        rows = np.fromiter(map(self._place, texts), np.float64, len(own))
        return rows, rows != UNKNOWN

    def show(self, value: Any) -> str | int | None:
        if math.isnan(value):
            return None
        return self._made_up if value == UNKNOWN else self.keys[int(value)]

    def show_given(self, value: Any, raw: Any) -> Any:
        if math.isnan(value):
            return None
        return raw if type(raw) is int and abs(raw) < 2**63 else str(raw)  # As JSON can hold it.

    def public_value(self, raw: Any) -> Any:
        return self._made_up

    def typical(self, values: Values) -> Iterator[float]:
        yield UNKNOWN

    def _spells_missing(self, text: str) -> bool:
        return super()._spells_missing(text) and self._row(text) == UNKNOWN

    def _read(self, raw: Any) -> Value | Remark:
        if isinstance(raw, bool):
            return Remark("key_type", f"Expected a key, not {described(raw)}.")
        if isinstance(label := label_in(raw, "key"), Remark):
            return label
        if isinstance(raw, float) and abs(raw) >= 2**53:
            return Remark("key_type", "This number has lost digits. Send the key as a string.")
        text = label if isinstance(label, str) else category_key(str(label))
        if (row := self._row(text)) != UNKNOWN:
            return float(row)
        if refusal := too_long(text, _LONGEST) or not_unicode(text):
            return refusal
        message = f"{quoted(text)} is not in the lookup table, so its columns count as missing."
        return Remark("unknown_key", message, UNKNOWN)

    def _row(self, text: str) -> float:
        row = self._place(text if self.exact else text.lower())
        if row != UNKNOWN or len(text) > _LONGEST:
            return row
        return self._place(_spelt(text) if self.exact else _plain(text))

    def _place(self, key: str) -> float:
        at = bisect_left(keys := self.keys, key)
        return at if at < len(keys) and keys[at] == key else UNKNOWN

    def _summary(self) -> list[str]:
        return [f"{len(self.keys):,} in the lookup table"]

    def _json_schema(self, max_text: int) -> Json:
        kind = "integer" if self._are_integers else "string"
        return {"type": kind, "description": "A key of a table that the model holds."}

    def _probe_values(self) -> list[Any]:
        return [0.0, len(self.keys) - 1.0, UNKNOWN]


def _spelt(text: str) -> str:
    return composed(text.strip()).replace("\n", " ")


def _plain(text: str) -> str:
    """Spreadsheets and pandas drop the zeros of 00123, and write a day as its midnight."""
    key = text if text.isascii() and text.isdecimal() else category_key(text)
    if key.endswith(_MIDNIGHTS):
        return key[: -len(_MIDNIGHTS[0])]
    return (key.lstrip("0") or "0") if key.isdecimal() else key
