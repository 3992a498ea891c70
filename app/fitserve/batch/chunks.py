"""Takes a model's columns out of a file's chunks, in the spellings that its validator reads."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fitserve.batch.matching import find_columns
from fitserve.checks import Finding
from fitserve.errors import BadTable, Problem, quoted
from fitserve.schema.columns import CategoryColumn, Column, DateColumn, NumberColumn, Schema
from fitserve.schema.spellings import PERCENT
from fitserve.schema.validator import Batch, Cells, Validator
from fitserve.store.manifest import Manifest
from fitserve.tables.cells import as_text
from fitserve.tables.dates import DateSurvey, fits, swapped
from fitserve.tables.numbers import NumberReader, sign_of
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Chunk, Source

_LARGEST_SHARE = 2
"""Numbers that go past this may be percentages without their sign."""


class ChunkValidator:
    """Checks the chunks of one file. Raises `BadTable` if the file does not suit the model."""

    def __init__(self, source: Source, manifest: Manifest, options: ReadOptions) -> None:
        self._source = source
        self._positions = find_columns(source, manifest)
        for position in self._positions.values():
            if reason := source.unreadable.get(source.names[position]):
                raise BadTable(reason)
        self._numbers = NumberReader(source.decimal, source.separator, source.named_cells)
        self._columns = self._with_date_formats(manifest.inputs.columns, options.date_format)
        self._validator = Validator(Schema(columns=tuple(self._columns)))

    def check(self, chunk: Chunk, fill: bool) -> Batch:
        """The chunk's values, with every problem listed."""
        doubts: list[Problem] = []
        cells = {
            column.name: self._cells(column, chunk.columns[self._positions[column.name]], doubts)
            for column in self._columns
        }
        batch = self._validator.columns(cells, fill, keep_going=True)
        batch.problems.extend(doubts)
        return batch

    def _cells(self, column: Column, cells: Sequence[Any], doubts: list[Problem]) -> Cells:
        typed = self._source.separator is None
        name = self._source.names[self._positions[column.name]]
        is_number = isinstance(column, NumberColumn)
        if is_number and not typed and self._numbers.are_plain(name, cells):
            with suppress(ValueError):
                return np.array([cell or "nan" for cell in cells], dtype=np.float64)
        if typed and column.type in ("text", "category", "date"):
            # As in training: a workbook stores the text 42 as a number, and 09:30 as a time.
            cells = [cell if isinstance(cell, str) else as_text(cell) or None for cell in cells]
        texts = {cell for cell in cells if isinstance(cell, str)} if typed else set(cells)
        changes: dict[str, Any] = {}
        if isinstance(column, NumberColumn):
            respelt = self._numbers.respell(name, texts).items()
            changes.update((text, _in_unit(column, text, plain)) for text, plain in respelt)
        elif isinstance(column, CategoryColumn):
            changes.update(self._numbered_categories(column, name, texts))
        if column.type != "text" or not typed:
            blanks = (text for text in texts if not text or text.isspace())
            changes.update((text, None) for text in blanks if not column.knows(text))
        if unclear := {t: doubt for t, doubt in changes.items() if isinstance(doubt, BadTable)}:
            changes.update(dict.fromkeys(unclear))
            doubts.extend(
                Problem(str(unclear[cell]), "ambiguous", row, column.name)
                for row, cell in enumerate(cells)
                if isinstance(cell, str) and cell in unclear
            )
        if typed:
            return [changes.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
        return list(map(changes.get, cells, cells) if changes else cells)

    def _numbered_categories(
        self, column: CategoryColumn, name: str, texts: set[str]
    ) -> dict[str, str]:
        """Training respells a column of numbers before it is made a category, so 1,5 is 1.5."""
        unknown = [text for text in texts if not column.knows(text)]
        return {
            text: plain
            for text, plain in self._numbers.respell(name, unknown).items()
            if isinstance(plain, str) and column.knows(plain)
        }

    def _with_date_formats(self, columns: Sequence[Column], given: str | None) -> list[Column]:
        """The columns, with the formats of this file's dates. It takes one pass over the file."""
        surveys = {column.name: DateSurvey() for column in columns if column.type == "date"}
        for chunk in self._source.chunks() if surveys else ():
            for name, survey in surveys.items():
                cells = chunk.columns[self._positions[name]]
                survey.add(cell.strip() for cell in cells if isinstance(cell, str))
        return [
            column.model_copy(
                update={"formats": self._formats(column, surveys[column.name], given)}
            )
            if isinstance(column, DateColumn)
            else column
            for column in columns
        ]

    def _formats(
        self, column: DateColumn, survey: DateSurvey, given: str | None
    ) -> tuple[str, ...]:
        """The user's word settles the order of day and month; then the model's; then the file's."""
        formats = tuple(dict.fromkeys(column.formats + survey.formats))
        one_way = tuple(form for form in formats if form == swapped(form))
        if given:
            return (given, *one_way)
        for form in column.formats:
            if text := survey.contradiction(form):
                raise BadTable(
                    f"{self._place(column, text)}: {quoted(text)} has day and month the other way "
                    f"round from the model's dates, {quoted(form)}, so others may be misread. Give "
                    f"--date-format {quoted(swapped(form))} or --date-format {quoted(form)}."
                )
        if not survey.doubt:
            return formats
        text, doubt = survey.doubt
        if not any(fits(form, text) for form in column.formats):
            place = self._place(column, text)
            message = f"{place}: the order of day, month and year is unclear. Give --date-format."
            note = Finding("date_order", message, column.name, text, f"{place}: {doubt}")
            self._source.notes.append(note)
        return tuple(dict.fromkeys(column.formats + one_way))

    def _place(self, column: Column, text: str) -> str:
        lines = (
            line
            for chunk in self._source.chunks()
            for line, cell in zip(
                chunk.lines, chunk.columns[self._positions[column.name]], strict=True
            )
            if isinstance(cell, str) and cell.strip() == text
        )
        return f"Column {quoted(column.name)}, {self._source.unit} {next(lines)}"


def _in_unit(column: NumberColumn, text: str, plain: str | BadTable) -> str | BadTable:
    """A number's plain spelling, with any currency left on for the column to check."""
    if isinstance(plain, BadTable) or plain == text or (sign := sign_of(text)) in ("", column.unit):
        return plain
    if sign != PERCENT:
        return f"{sign} {plain}"
    if column.unit:
        return text
    if max(column.high, -column.low) > _LARGEST_SHARE:
        return BadTable(
            f"{quoted(text)} could be {plain} or {100 * float(plain):.12g}, as training's numbers "
            "had no percent sign. Write it as they were."
        )
    return plain
