"""Finds a model's columns in a file, and takes them out in the spellings that it reads."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import BadTable, Problem, listed, nearest, quoted
from fitserve.schema.columns import CategoryColumn, Column, DateColumn, NumberColumn, Schema
from fitserve.schema.spellings import PERCENT, match_columns
from fitserve.schema.validator import Batch, Cells, Validator
from fitserve.store.manifest import Manifest
from fitserve.tables.cells import as_text
from fitserve.tables.dates import DateSurvey, fits, swapped
from fitserve.tables.numbers import NumberReader, sign_of
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Chunk, Source

_LARGEST_SHARE = 2
"""Numbers that go past this may be percentages without their sign."""


def number_reader(source: Source, manifest: Manifest) -> NumberReader:
    """One for the source, which knows the decimal mark that the model was trained with."""
    marks = (c.decimal for c in manifest.inputs.columns if isinstance(c, NumberColumn))
    return NumberReader(source.decimal, source.separator, source.named_cells, next(marks, None))


class ChunkValidator:
    """Checks the chunks of one file. Raises `BadTable` if the file does not suit the model."""

    def __init__(self, source: Source, manifest: Manifest, options: ReadOptions) -> None:
        self._source = source
        self._positions = find_columns(source, manifest)
        for position in self._positions.values():
            if reason := source.unreadable.get(source.names[position]):
                raise BadTable(reason)
        self._numbers = number_reader(source, manifest)
        self._columns = self._with_date_formats(manifest.inputs.columns, options.date_format)
        self._validator = Validator(Schema(columns=tuple(self._columns)))

    def check(self, chunk: Chunk, fill: bool) -> Batch:
        """The chunk's values, with every problem listed."""
        doubts: list[Problem] = []
        cells = {column.name: self._cells(column, chunk, doubts) for column in self._columns}
        while self._numbers.assumed:
            name, text = self._numbers.assumed.popitem()
            message = f"Column {quoted(name)}: took training's decimal mark. See --decimal."
            self._source.note(Finding("decimal", message, name, text))
        batch = self._validator.columns(cells, fill, keep_going=True)
        batch.problems.extend(doubts)
        return batch

    def _cells(self, column: Column, chunk: Chunk, doubts: list[Problem]) -> Cells:
        cells = chunk.columns[self._positions[column.name]]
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
            plain = [changes.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
            prices = self._source.prices(name, chunk.lines, cells) if is_number else {}
            # One currency says nothing to a model that knows none.
            if getattr(column, "unit", None) or len({*prices.values()}) > 1:
                for row, sign in prices.items():
                    plain[row] = f"{plain[row]} {sign}"
            return plain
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
                survey.add(chunk.columns[self._positions[name]])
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
        if damage := survey.damage:
            raise BadTable(f"{self._place(column, damage[0])}: {damage[1]}")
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
            self._source.note(note)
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


def find_columns(source: Source, manifest: Manifest) -> dict[str, int]:
    """The position in the file of each column that the model takes."""
    if not source.has_header:
        return _by_position(source, manifest)
    schema = manifest.inputs
    known = {*schema.names, *schema.ignored}
    # A repeated heading is told apart by its number only if training did the same.
    pairs = zip(source.names, source.headings, strict=True)
    headings = [name if name in known else heading for name, heading in pairs]
    found = match_columns(schema.names, headings, schema.ignored)
    for name, positions in found.items():
        if len(positions) > 1:
            raise BadTable(
                f"{source.title} has {len(positions)} columns named {quoted(name)}. "
                "Rename those that the model should not read."
            )
    if missing := [name for name in schema.names if not found[name]]:
        meant = nearest(missing[0], (name for name in source.names if name not in known))
        hint = f"Did you mean {quoted(meant)}?" if meant else f"It has {listed(source.names)}."
        raise BadTable(
            f"{source.title} lacks {listed(missing)}, which the model needs. {hint} "
            "Add or rename the columns."
        )
    return {name: position for name, (position,) in found.items()}


def _by_position(source: Source, manifest: Manifest) -> dict[str, int]:
    """Without a header, a file must be laid out as the training file was."""
    schema, width = manifest.inputs, len(source.names)
    trained = [*schema.names, *schema.ignored]
    if not all(re.fullmatch("column_[0-9]+", name) for name in trained):
        raise BadTable(
            f"{source.title} has no header, so its columns cannot be told apart. Add a first "
            f"row that names them: the model needs {listed(schema.names)}."
        )
    trained.sort(key=lambda name: (len(name), name))
    unlabelled = [name for name in trained if name != manifest.target]
    for layout in (trained, unlabelled):
        if len(layout) == width:
            return {name: layout.index(name) for name in schema.names}
    raise BadTable(
        f"{source.title} has no header and {width} columns, but the training file had "
        f"{len(trained)}. Give the same columns, with or without the target, or add a first row "
        f"that names them: the model needs {listed(schema.names)}."
    )
