"""Finds a model's columns in a file, and takes them out in the spellings that it reads."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import BadTable, listed, nearest, quoted
from fitserve.schema.cells import Cells, Coded
from fitserve.schema.columns import CategoryColumn, Column, DateColumn, NumberColumn, Remark
from fitserve.schema.remarks import Note, Remarks
from fitserve.schema.spellings import PERCENT, match_columns
from fitserve.schema.validator import Batch, Validator
from fitserve.store.manifest import Manifest
from fitserve.tables import arrays
from fitserve.tables.arrays import RawColumn
from fitserve.tables.cells import as_text
from fitserve.tables.columns import are_missing, plain_dates
from fitserve.tables.dates import DateSurvey, fits, swapped
from fitserve.tables.decimals import NumberReader, PlainNumbers
from fitserve.tables.numbers import readings, sign_of
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Chunk, Source
from fitserve.tables.timestamps import one_of_each_day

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
        self._date_format, self._is_surveyed = options.date_format, False
        self._validator = Validator(manifest.inputs.model_copy(update={"ignored": ()}))

    def check(self, chunk: Chunk, fill: bool) -> Batch:
        """The chunk's values, with every problem listed."""
        columns = self._validator.schema.columns
        cells = {column.name: self._cells(column, chunk) for column in columns}
        while self._numbers.assumed:
            name, text = self._numbers.assumed.popitem()
            message = f"Column {quoted(name)}: took training's decimal mark. See --decimal."
            self._source.note(Finding("decimal", message, name, text))
        batch = self._validator.columns(cells, fill, keep_going=True)
        return _with_faults(batch, chunk.faults) if chunk.faults else batch

    def _cells(self, column: Column, chunk: Chunk) -> Cells:
        position = self._positions[column.name]
        cells, name = chunk.columns[position], self._source.names[position]
        if isinstance(column, NumberColumn):
            return self._in_currency(column, name, chunk, self._plain_numbers(column, name, cells))
        dates = self._plain_dates(column, cells) if isinstance(column, DateColumn) else None
        if dates is not None:
            return dates
        distinct = arrays.distinct(cells)
        values = list(distinct.values)
        if column.type != "boolean" and not arrays.is_text(cells):
            # As in training: a workbook stores the text 42 as a number, and 09:30 as a time.
            values = [cell if isinstance(cell, str) else as_text(cell) or None for cell in values]
        texts = [value for value in values if isinstance(value, str)]
        changes: dict[str, Any] = {}
        if isinstance(column, CategoryColumn):
            changes.update(self._numbered_categories(column, name, texts))
        if column.type != "text" or self._source.separator:
            blanks = (text for text in texts if not text or text.isspace())
            changes.update((text, None) for text in blanks if not column.knows(text))
        return Coded(distinct.codes, _changed(values, changes))

    def _plain_numbers(self, column: NumberColumn, name: str, cells: RawColumn) -> Cells:
        if arrays.is_numeric(cells):
            return np.asarray(cells.to_numpy(zero_copy_only=False), np.float64)
        if arrays.is_decimal(cells):
            return arrays.numbers_in(cells)
        if (bare := PlainNumbers.of(cells)) and self._numbers.agrees(name, bare):
            if are_missing(column, bare.words):
                return bare.numbers
            mixed, is_word = bare.numbers.astype(object), np.isnan(bare.numbers)
            mixed[is_word] = arrays.where(cells, is_word).to_pylist()
            return [*mixed]
        distinct = arrays.distinct(cells)
        texts = (value for value in distinct.values if isinstance(value, str))
        respelt = self._numbers.respell(name, texts).items()
        changes = {text: _in_unit(column, text, plain) for text, plain in respelt}
        return Coded(distinct.codes, _changed(list(distinct.values), changes))

    def _in_currency(self, column: NumberColumn, name: str, chunk: Chunk, numbers: Cells) -> Cells:
        """With the signs that a workbook shows. One says nothing to a model that knows none."""
        written = chunk.columns[self._positions[column.name]]
        prices = self._source.prices(name, chunk.lines, written)
        if not prices or not (column.unit or len({*prices.values()}) > 1):
            return numbers
        pairs = enumerate(zip(arrays.values_of(written), numbers, strict=True))
        return [f"{cell} {prices[row]}" if row in prices else own for row, (cell, own) in pairs]

    def _plain_dates(self, column: DateColumn, cells: RawColumn) -> Cells | None:
        """Stored dates and ISO 8601 leave no doubt. Any other spelling has the file surveyed."""
        if not self._is_surveyed:
            formats = (*filter(None, [self._date_format]), *column.formats)
            is_iso = column.model_copy(update={"formats": formats}).reads_iso_first
            bare = column.model_copy(update={"formats": ()})
            found = plain_dates(bare, cells) if is_iso and not isinstance(cells, list) else None
            if found is not None:
                return found
            self._survey_dates()
        schema = self._validator.schema
        surveyed: Any = schema.columns[schema.names.index(column.name)]
        return None if isinstance(cells, list) else plain_dates(surveyed, cells)

    def _numbered_categories(
        self, column: CategoryColumn, name: str, texts: list[str]
    ) -> dict[str, str]:
        """Training respells a column of numbers before it is made a category, so 1,5 is 1.5."""
        numbers = (text for text in texts if readings(text.strip()))
        unknown = [text for text in numbers if not column.knows(text)]
        return {
            text: plain
            for text, plain in self._numbers.respell(name, unknown).items()
            if isinstance(plain, str) and column.knows(plain)
        }

    def _survey_dates(self) -> None:
        """Give the columns the formats of this file's dates. It takes one pass over the file."""
        columns = self._validator.schema.columns
        surveys = {column.name: DateSurvey() for column in columns if column.type == "date"}
        for chunk in self._source.chunks():
            for name, survey in surveys.items():
                survey.add(one_of_each_day(chunk.columns[self._positions[name]]))
        surveyed = (
            column.model_copy(update={"formats": self._formats(column, surveys[column.name])})
            if isinstance(column, DateColumn)
            else column
            for column in columns
        )
        schema = self._validator.schema.with_columns(surveyed)
        self._validator, self._is_surveyed = Validator(schema), True

    def _formats(self, column: DateColumn, survey: DateSurvey) -> tuple[str, ...]:
        """The user's word settles the order of day and month; then the model's; then the file's."""
        if corruption := survey.corruption:
            raise BadTable(f"{self._place(column, corruption[0])}: {corruption[1]}")
        formats = tuple(dict.fromkeys(column.formats + survey.formats))
        one_way = tuple(form for form in formats if form == swapped(form))
        if given := self._date_format:
            return (given, *one_way)
        for form in column.formats:
            if text := survey.contradiction(form):
                raise BadTable(
                    f"{self._place(column, text)}: {quoted(text)} has day and month the other way "
                    f"round from the model's dates, {quoted(form)}, so others may be misread. Give "
                    f"--date-format {quoted(swapped(form))} or --date-format {quoted(form)}."
                )
        if not survey.ambiguity:
            return formats
        text, ambiguity = survey.ambiguity
        if not any(fits(form, text) for form in column.formats):
            place = self._place(column, text)
            message = f"{place}: the order of day, month and year is unclear. Give --date-format."
            note = Finding("date_order", message, column.name, text, f"{place}: {ambiguity}")
            self._source.note(note)
        return tuple(dict.fromkeys(column.formats + one_way))

    def _place(self, column: Column, text: str) -> str:
        at = self._positions[column.name]
        lines = (
            line
            for chunk in self._source.chunks()
            for line, cell in zip(chunk.lines, arrays.values_of(chunk.columns[at]), strict=True)
            if isinstance(cell, str) and cell.strip() == text
        )
        return f"Column {quoted(column.name)}, {self._source.unit} {next(lines)}"


def _with_faults(batch: Batch, faults: dict[int, str]) -> Batch:
    """A row whose cells do not fit the columns is refused for that alone."""
    rows = np.array(sorted(faults))
    remarks = [Remark("column_count", faults[row]) for row in rows.tolist()]
    others = (note[~np.isin(note.rows, rows)] for note in batch.refusals.notes)
    refusals = Remarks(len(batch), [*others, Note(None, rows, np.arange(len(rows)), remarks)])
    return replace(batch, refusals=refusals)


def _changed(values: list[Any], changes: dict[str, Any]) -> list[Any]:
    return [changes.get(v, v) if isinstance(v, str) else v for v in values] if changes else values


def _in_unit(column: NumberColumn, text: str, plain: str | BadTable) -> float | str | Remark:
    """The number or, for the column to judge, its plain spelling with a sign that it lacks."""
    if isinstance(plain, BadTable):
        return Remark("ambiguous", str(plain))
    if plain == text or (sign := sign_of(text)) in ("", column.unit):
        return float(plain)
    if sign != PERCENT:
        return f"{sign} {plain}"
    if column.unit:
        return text
    if max(column.high, -column.low) > _LARGEST_SHARE:
        message = (
            f"{quoted(text)} could be {plain} or {100 * float(plain):.12g}, as training's numbers "
            "had no percent sign. Write it as they were."
        )
        return Remark("ambiguous", message)
    return float(plain)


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
