"""The ways in which an uncompiled model may take a table's columns, the likeliest first.

Nothing is known of its steps, so a column must reach it as pandas would read it, with nothing lost.
That makes a text of any category that may hold other values than the known ones.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product
from typing import Any

from pandas.api.types import infer_dtype

from fitserve.errors import BadTable
from fitserve.importing.columns import INFINITY, numeric_column
from fitserve.importing.data import Data
from fitserve.pickles.scorer import Input, Value
from fitserve.schema.columns import CategoryColumn, Column, DateColumn, TextColumn
from fitserve.schema.columns.category import MOST_CLOSED
from fitserve.schema.spellings import NO_VALUE, NUMBER
from fitserve.tables.cells import as_text
from fitserve.tables.columns import TableColumn
from fitserve.tables.inference import infer_column

# What `read_csv` takes for a missing value.
_MISSING = frozenset({"", "#N/A", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"})
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S")


@dataclass(frozen=True)
class InputColumn:
    """A column as callers see it, as the model gets it, and as the data has it."""

    column: Column
    input: Input
    cells: TableColumn


def readings(data: Data, fitted: list[list[Any]]) -> Iterator[list[InputColumn]]:
    """`fitted` are the categories of the model's encoders, which do not say of which columns."""
    choices = [_choices(data, name, fitted) for name in data.table.columns]
    tried = []
    for kinds in product(("", "number"), ("", "date"), ("", "categorical"), ("", "text")):
        chosen = [next((kind for kind in kinds if kind and kind in own), "") for own in choices]
        if chosen not in tried:
            tried.append(chosen)
            yield [own[kind] for own, kind in zip(choices, chosen, strict=True)]


def _choices(data: Data, name: str, fitted: list[list[Any]]) -> dict[str, InputColumn]:
    """Under "", the column as pandas reads it. Then what its user may have turned it into."""
    cells = data.written[name]
    seen = {*cells.counts}
    words = seen - _MISSING if data.frame is None else seen
    known = _fitted_among(words, fitted)
    missing = seen - words - known
    are_strings = False
    if data.frame is not None:
        are_strings = infer_dtype(data.categorical.get(name, data.frame[name])) == "string"
        known = known if are_strings else set()
    choices: dict[str, InputColumn] = {}
    with suppress(BadTable):
        choices["number"] = _number(data, name)
        values = {word.strip().casefold() for word in words} - NO_VALUE
        are_numbers = all(NUMBER.fullmatch(own) or INFINITY.fullmatch(own) for own in values)
        if not (known or are_strings) and (are_numbers or values <= {"true", "false"}):
            choices = {"": choices["number"]}
            if name in data.categorical:
                return {"": _categorical(choices[""], data.categorical[name])}
            # Digits behind a zero may have been read as a code, and an empty column as anything.
            if not values or any(word[0] == "0" and word[1:].isdigit() for word in values):
                choices["text"] = _words(name, cells, words, missing)
            return choices
    choices[""] = _words(name, cells, words | known, missing)
    if name in data.categorical:
        return {"": _categorical(choices[""], [*map(as_text, data.categorical[name])])}
    stored = "" if data.frame is None else str(data.frame[name].dtype)
    dtype = stored if re.fullmatch(r"datetime64\[\w+(, UTC)?\]", stored) else "date"
    if (dates := _dates(data, name, in_utc="UTC" in dtype)) is not None:
        plain = data.table.columns[name]
        choices["date"] = InputColumn(dates, Input(dtype=dtype), plain)
        if dtype == stored:
            return {"": choices["date"]}
        if form := _format_of(dates, words):
            choices[""] = InputColumn(dates, Input(dtype="text", date_format=form), plain)
    else:
        choices["categorical"] = _categorical(choices[""], sorted(words | known))
    return choices


def _fitted_among(words: set[str], fitted: list[list[Any]]) -> set[str]:
    """The fitted texts of which these are a good part, if only one set of them is such."""
    sets = {frozenset(filter(lambda c: isinstance(c, str), own)) for own in fitted}
    matching = [own for own in sets if words and words <= own and 2 * len(words) >= len(own)]
    as_numbers = all(map(NUMBER.fullmatch, words)) and {*map(float, words)}
    if len(matching) != 1 or (as_numbers and any(as_numbers <= {*own} for own in fitted)):
        return set()
    return set(matching[0])


def _number(data: Data, name: str) -> InputColumn:
    column, cells = numeric_column(data.table, name), data.table.columns[name]
    if column.type == "boolean":
        dtype = "object" if column.nullable else "bool"
        column = column.model_copy(update={"fillable": column.nullable})
        return InputColumn(column, Input(dtype=dtype, levels=(False, True)), cells)
    return InputColumn(column, Input(dtype="float32" if name in data.narrow else "float64"), cells)


def as_integers(reading: InputColumn, data: Data) -> InputColumn:
    """A column that pandas reads as int64, for a model that minds. That type cannot be missing."""
    column, cells = reading.column, data.written[reading.column.name]
    is_whole = (
        column.type == "integer" and not column.nullable and reading.input.dtype != "category"
    )
    if not (is_whole and all(str(cell).strip().lstrip("+-").isdigit() for cell in cells)):
        return reading
    bounds = {"minimum": -(2.0**53), "maximum": 2.0**53}
    column = column.model_copy(update={"whole": True, "fillable": False, **bounds})
    return InputColumn(column, Input(dtype="int64"), reading.cells)


def _categorical(reading: InputColumn, categories: Sequence[Any]) -> InputColumn:
    """`categories` are in the order of their codes. One that JSON lacks is given as its text."""
    plain = tuple(own if isinstance(own, Value) else as_text(own) for own in categories)
    typed = {"dtype": "category", "categories": plain}
    return replace(reading, input=reading.input.model_copy(update=typed))


def _words(name: str, cells: TableColumn, words: set[str], missing: set[str]) -> InputColumn:
    counts, nullable = cells.counts, bool(missing) or None in cells
    # Values that are seen only once or twice show that more exist.
    if not 0 < len(words) <= MOST_CLOSED or any(0 < counts[word] < 3 for word in words):
        column: Column = TextColumn(name=name, nullable=nullable)
        marks = tuple(sorted(missing | {""})) if nullable else ()
        return InputColumn(column, Input(dtype="text", gaps=marks), cells)
    categories = tuple(sorted(words))
    folded = {own.casefold() for own in _MISSING} - {word.strip().casefold() for word in words}
    column = CategoryColumn(
        name=name,
        categories=categories,
        closed=True,
        exact=True,
        nullable=nullable,
        gaps=tuple(sorted(folded)),
    )
    return InputColumn(column, Input(dtype="text", levels=categories), cells)


def _dates(data: Data, name: str, in_utc: bool) -> DateColumn | None:
    with suppress(BadTable):
        if isinstance(column := infer_column(data.table, name), DateColumn):
            if in_utc:
                return column.model_copy(update={"clock": "utc", "zones": ()})
            return None if column.zones else column
    return None


def _format_of(column: DateColumn, words: set[str]) -> str | None:
    """The format that writes each of these dates just as the data does."""
    for form in (*column.formats, *_ISO_FORMATS):
        with suppress(ValueError):
            if all(datetime.strptime(word, form).strftime(form) == word for word in words):
                return form
    return None
