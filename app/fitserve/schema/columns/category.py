"""Categories, read as indexes. An unseen value is `unseen_code`, a missing one `missing_code`."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from pydantic_core import CoreSchema, core_schema

from fitserve.errors import listed, quoted
from fitserve.schema.cells import Flat
from fitserve.schema.columns.base import (
    BaseColumn,
    Json,
    Remark,
    Value,
    Values,
    label_in,
    made_up_label,
    not_unicode,
    too_long,
)
from fitserve.schema.privacy import MOST_COMPARED, public_codes, shared_codes
from fitserve.schema.spellings import category_key, composed, folded

MOST_CLOSED = 10

_MOST_TRIED = 300
_LONGEST_UNSEEN = 1000
_KEY_TYPES = {str, int, type(None)}


class CategoryColumn(BaseColumn):
    """One of the `categories`.

    A value that matches none exactly is compared in NFKC, without case, stray blanks or a decimal's
    last zeros. `public` and `common` hold positions among them.
    """

    dtype: ClassVar[type] = np.intp

    type: Literal["category"] = "category"
    categories: tuple[str, ...]
    closed: bool = Field(description="Whether any other value is refused.")
    padded: bool = Field(False, description="Whether 01234 is 1234, as pandas reads a postcode.")
    exact: bool = Field(False, description="Whether a value in another spelling draws a warning.")
    declared: bool = Field(False, description="Whether the recipe lists the categories.")
    public: tuple[int, ...] | None = Field(
        None, description="The categories that may be named, commonest first, if they were counted."
    )
    common: tuple[int, ...] | None = Field(
        None, description="The categories that draw no warning, where that is not all of them."
    )

    @property
    def unseen_code(self) -> int:
        return len(self.categories)

    @property
    def missing_code(self) -> int:
        return len(self.categories) + 1

    @property
    def missing_value(self) -> Value:
        return self.missing_code

    @cached_property
    def choices(self) -> tuple[str | int, ...]:
        """The categories as a request would hold them: integers, if all of them are."""
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in self.categories):
            return tuple(map(int, self.categories))
        return self.categories

    @cached_property
    def _exact(self) -> dict[str | int, int]:
        return {
            name: code for names in (map(composed, self.categories), self.categories, self.choices)
            for code, name in enumerate(names)
        }  # fmt: skip

    @cached_property
    def _rare(self) -> frozenset[int]:
        """These draw the warning of an unseen value, which would else confirm a guess at them."""
        codes = frozenset(range(self.unseen_code))
        return frozenset() if self.common is None else codes.difference(self.common)

    @cached_property
    def _usual(self) -> dict[str | int, int]:
        return {
            name: code
            for name, code in self._exact.items()
            if code not in self._rare and (isinstance(name, int) or name == composed(name))
        }

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        codes: dict[str, list[int]] = {}
        for code, name in enumerate(self.categories):
            codes.setdefault(category_key(name), []).append(code)
        return codes

    @cached_property
    def public_choices(self) -> tuple[str | int, ...]:
        """The choices that anyone may see. Without counts, only a short, closed list is safe."""
        if self.declared or (
            self.public is None and self.closed and len(self.categories) <= MOST_CLOSED
        ):
            return self.choices
        return tuple(self.choices[code] for code in sorted(self.public or ()))

    @cached_property
    def _longest(self) -> int:
        return max(_LONGEST_UNSEEN, 2 * max(map(len, self.categories), default=0))

    @cached_property
    def _zeros_count(self) -> bool:
        """Whether training had both 1.10 and 1.1, so that 2.20 is no 2.2."""
        return len({*map(folded, self.categories)}) > len(self._alike)

    def validator(self, max_text: int) -> CoreSchema:
        usual, read = self._usual, self.read

        def code(raw: Any) -> Value | Remark:
            # The type is checked because True equals 1 as a key.
            if (type(raw) is str or type(raw) is int) and raw in usual:
                return usual[raw]
            return read(raw)

        return core_schema.no_info_plain_validator_function(code)

    def read_usual(self, cells: Flat, max_text: int) -> tuple[Values, Values] | None:
        if not isinstance(cells, Sequence) or not {*map(type, cells)} <= _KEY_TYPES:
            return None
        codes = np.fromiter(map(self._usual.get, cells, itertools.repeat(-1)), np.intp, len(cells))
        return codes, codes >= 0

    def counted(self, values: Values) -> Self:
        """The column, knowing from these rows which of its categories may be named."""
        return self.model_copy(update={"public": public_codes(self._counts(values).tolist())})

    def fitted_on(self, values: Values, rows: Values) -> tuple[Self, Values]:
        kept = np.flatnonzero(self._counts(values[rows]))
        if self.declared or len(kept) in (0, len(self.categories)):
            return self._trained_on(values[rows]), values
        categories = [self.categories[code] for code in kept]
        column = self.model_copy(update={"categories": categories, "closed": False})
        codes = np.full(self.missing_code + 1, column.unseen_code)
        codes[kept], codes[self.missing_code] = range(len(kept)), column.missing_code
        return column._trained_on(codes[values[rows]]), codes[values]

    def _trained_on(self, values: Values) -> Self:
        common = None if self.closed else shared_codes(self._counts(values).tolist())
        return self.counted(values).model_copy(update={"common": common})

    def knows(self, text: str) -> bool:
        read = self.read(text)
        return not isinstance(read, Remark) or read.value in self._rare

    def public_value(self, raw: Any) -> Any:
        code = self.read(raw)
        if not self.knows(raw) or (isinstance(code, int) and self._is_public(code)):
            return raw
        if self.public_choices:
            return self.public_choices[0]
        if self.closed and self.nullable:
            return None
        return made_up_label(self._are_integers, self.knows)

    def show(self, value: Any) -> str | int | None:
        return self.choices[value] if value < len(self.categories) else None

    def show_given(self, value: Any, raw: Any) -> Any:
        return str(raw) if value == self.unseen_code or value in self._rare else self.show(value)

    def describe(self) -> Json:
        return super().describe() | {
            "closed": self.closed,
            "categories": list(self.public_choices),
            "category_count": len(self.categories),
        }

    def typical(self, values: Values) -> Iterator[int]:
        yield from np.argsort(-self._counts(values), kind="stable")[:5].tolist()

    def middle(self, values: Values) -> Any:
        return np.bincount(values[values < self.unseen_code], minlength=1).argmax()

    def levels(self, values: Values) -> dict[int, str]:
        if len(self.categories) > MOST_COMPARED:
            return {}
        return {code: self.categories[code] for code in public_codes(self._counts(values).tolist())}

    @property
    def _are_integers(self) -> bool:
        return type(next(iter(self.choices), "")) is int

    def _counts(self, values: Values) -> Values:
        return np.bincount(values, minlength=self.unseen_code)[: self.unseen_code]

    def _spells_missing(self, text: str) -> bool:
        # A blank is a value only to an imported pipeline that was fitted on one.
        if not (bare := text.strip()):
            return text not in self._exact and "" not in self._exact
        return bare.casefold() in self.gaps

    def _read(self, raw: Any) -> Value | Remark:
        if isinstance(label := label_in(raw, "category"), Remark):
            return label
        if refusal := too_long(text := str(label), self._longest) or not_unicode(text):
            return refusal
        read = self._matched(composed(text), is_written=isinstance(label, str))
        return _unseen(text, read) if isinstance(read, int) and read in self._rare else read

    def _matched(self, text: str, *, is_written: bool) -> Value | Remark:
        codes = self._alike.get(key := category_key(text), [])
        # As a number, 1.10 arrives as 1.1.
        if text in self._exact and (is_written or "." not in text or len(codes) == 1):
            return self._exact[text]
        if is_written and text.strip() in self._exact:
            return self._respelt(text, self._exact[text.strip()])
        if self.padded and re.fullmatch("0[0-9]{1,15}", text) and int(text) in self._exact:
            return self._exact[int(text)]
        if len(codes) > 1:
            options = listed(self.categories[code] for code in codes)
            meant = f"any of {options}" if all(map(self._is_public, codes)) else "several values"
            message = f"{quoted(text)} could be {meant}. Spell it as one, in a string."
            return Remark("category", message)
        if not codes:
            return self._unknown(text)
        if not is_written:
            return codes[0]
        if "." in key and self._zeros_count and folded(text) != folded(self.categories[codes[0]]):
            return self._unknown(text)
        return self._respelt(text, codes[0])

    def _unknown(self, text: str) -> Remark:
        if not self.closed:
            return _unseen(text, self.unseen_code)
        known = listed(map(str, self.public_choices))
        if len(self.public_choices) < len(self.categories):
            known = f"the {len(self.categories):,} known values" + (known and f", such as {known}")
        return Remark("category", f"{quoted(text)} is not one of {known}.")

    def _respelt(self, text: str, code: int) -> Value | Remark:
        if not self.exact:
            return code
        meant = quoted(self.categories[code]) if self._is_public(code) else "a value spelt like it"
        return Remark("respelt", f"{quoted(text)} was taken for {meant}.", code)

    def _is_public(self, code: int) -> bool:
        return self.choices[code] in self.public_choices

    def _summary(self) -> list[str]:
        shown, count = listed(self.categories, limit=10), len(self.categories)
        return [shown if len(shown) <= 60 else f"{count:,} value{'s' * (count != 1)}"]

    def _json_schema(self, max_text: int) -> Json:
        field: Json = {"type": "integer" if self._are_integers else "string"}
        if self.closed and self.public_choices == self.choices:
            return field | {"enum": [*self.choices, *([None] if self.nullable else [])]}
        return field | ({"examples": self.public_choices} if self.public_choices else {})

    def _probe_values(self) -> list[Any]:
        count = len(self.categories)
        unseen = [] if self.closed else [self.unseen_code]
        return [*range(0, count, count // _MOST_TRIED + 1), *unseen]

    def _breaking_changes(self, old: Self) -> Iterator[str]:
        # A short list was open only until more rows showed it to be whole.
        was_short = old.public is not None and len(old.categories) <= MOST_CLOSED
        if self.closed and not old.closed and (self.declared or not was_short):
            yield "no longer takes values unseen in training"

    def _words(self) -> tuple[str, ...]:
        return self.categories


def _unseen(text: str, code: int) -> Remark:
    return Remark("unseen", f"{quoted(text)} was not seen in training, or only rarely.", code)
