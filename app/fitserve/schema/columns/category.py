"""Categories, read as indexes. An unseen value is `unseen_code`, and a gap `gap_code`."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from pydantic_core import CoreSchema, core_schema

from fitserve.errors import listed, quoted
from fitserve.schema.columns.base import (
    NOT_UNICODE,
    BaseColumn,
    Json,
    Remark,
    Value,
    Values,
    described,
    is_unicode,
)
from fitserve.schema.privacy import FEWEST_ROWS, MOST_CATEGORIES
from fitserve.schema.spellings import (
    category_key,
)

_MOST_TRIED = 300


class CategoryColumn(BaseColumn):
    """One of a set of values."""

    dtype: ClassVar[type] = np.intp

    type: Literal["category"] = "category"
    categories: tuple[str, ...]
    closed: bool = Field(description="Whether any other value is refused.")
    padded: bool = Field(False, description="Whether 01234 is 1234, as pandas reads a postcode.")

    @property
    def unseen_code(self) -> int:
        return len(self.categories)

    @property
    def gap_code(self) -> int:
        return len(self.categories) + 1

    @property
    def gap_value(self) -> Value:
        return self.gap_code

    @cached_property
    def choices(self) -> tuple[str | int, ...]:
        """The categories as a request would hold them: integers, if all of them are."""
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in self.categories):
            return tuple(map(int, self.categories))
        return self.categories

    @cached_property
    def _exact(self) -> dict[str | int, int]:
        return {
            name: code for names in (self.categories, self.choices)
            for code, name in enumerate(names)
        }  # fmt: skip

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        codes: dict[str, list[int]] = {}
        for code, name in enumerate(self.categories):
            codes.setdefault(category_key(name), []).append(code)
        return codes

    def validator(self, max_text: int) -> CoreSchema:
        exact, read = self._exact, self.read

        def code(raw: Any) -> Value | Remark:
            # The type is checked because True equals 1 as a key.
            if (type(raw) is str or type(raw) is int) and raw in exact:
                return exact[raw]
            return read(raw)

        return core_schema.no_info_plain_validator_function(code)

    def show(self, value: Any) -> str | int | None:
        return self.choices[value] if value < len(self.categories) else None

    def show_given(self, value: Any, raw: Any) -> Any:
        return str(raw) if value == self.unseen_code else self.show(value)

    def describe(self) -> Json:
        return super().describe() | {"closed": self.closed, "categories": list(self.choices)}

    def typical(self, values: Values) -> Iterator[int]:
        yield from np.argsort(-self._counts(values), kind="stable")[:5].tolist()

    def middle(self, values: Values) -> Any:
        return np.bincount(values[values < self.unseen_code], minlength=1).argmax()

    def levels(self, values: Values) -> dict[int, str]:
        if len(self.categories) > MOST_CATEGORIES:
            return {}
        counts = self._counts(values)
        codes = np.argsort(-counts, kind="stable").tolist()
        return {code: self.categories[code] for code in codes if counts[code] >= FEWEST_ROWS}

    def _counts(self, values: Values) -> Values:
        return np.bincount(values, minlength=self.unseen_code)[: self.unseen_code]

    def _spells_gap(self, text: str) -> bool:
        return text.strip().casefold() in self.gaps

    def _read(self, raw: Any) -> Value | Remark:
        if not isinstance(raw, str | int | float | Decimal):
            return Remark("category_type", f"Expected a category, not {described(raw)}.")
        if not isinstance(raw, str) and not -1e300 < raw < 1e300:
            return Remark("finite_number", "Expected a category, not an infinite number.")
        text = str(raw)
        if not is_unicode(text):
            return NOT_UNICODE
        for spelling in (text, text.strip()):
            if spelling in self._exact:
                return self._exact[spelling]
        if self.padded and re.fullmatch("0[0-9]{1,15}", text) and int(text) in self._exact:
            return self._exact[int(text)]
        codes = self._alike.get(category_key(text), [])
        if len(codes) == 1:
            return codes[0]
        if codes:
            options = listed(self.categories[code] for code in codes)
            return Remark("category", f"{quoted(text)} could be any of {options}. Spell it as one.")
        if self.closed:
            return Remark("category", f"{quoted(text)} is not one of {listed(self.categories)}.")
        message = f"{quoted(text)} was not seen in training, and is taken as a rare value."
        return Remark("unseen", message, self.unseen_code)

    def _summary(self) -> list[str]:
        shown, count = listed(self.categories, limit=10), len(self.categories)
        return [shown if len(shown) <= 60 else f"{count:,} value{'s' * (count != 1)}"]

    def _json_schema(self, max_text: int) -> Json:
        field: Json = {"type": "integer" if type(next(iter(self.choices), "")) is int else "string"}
        if self.closed:
            return field | {"enum": [*self.choices, *([None] if self.nullable else [])]}
        return field | {"examples": self.choices[:50]}

    def _mild_values(self) -> list[Any]:
        count = len(self.categories)
        unseen = [] if self.closed else [self.unseen_code]
        return [*range(0, count, count // _MOST_TRIED + 1), *unseen]

    def _new_demands(self, old: Self) -> Iterator[str]:
        if self.closed and not old.closed:
            yield "no longer takes values unseen in training"

    def _words(self) -> tuple[str, ...]:
        return self.categories
