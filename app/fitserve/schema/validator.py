"""Checks rows against a schema. Every route, protocol, file and Python call comes through here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from operator import countOf, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import SchemaValidator, core_schema

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, listed, shortened, suggestion
from fitserve.schema.cells import NULL, Cells, Coded, coded, plain, taken
from fitserve.schema.columns import MISSING, Column, Remark, Schema, Value
from fitserve.schema.columns.base import Values
from fitserve.schema.columns.horizon import NEW_SERIES, NO_STEP
from fitserve.schema.remarks import Note, Remarks

MAX_TEXT = 100_000
MAX_WARNINGS = 10

# How many column names one refusal may search for what was meant.
_SUGGESTION_WORK = 2000
_EMPTY_ROW = "Every field is missing, so there is nothing to predict from."
_NOT_A_ROW = "Expected an object keyed by column name."
# Microseconds: for a column that is not all usual, and for each of its cells that is not.
_NOTE_WORK, _NOTED_ROW_WORK = 80, 1.5

Spend = Callable[[float], None]
"""Is told of the microseconds that odd cells are about to take, and may raise to stop them."""


def unmetered(work: float) -> None:
    """The `Spend` of a caller that has no budget."""


@dataclass(frozen=True)
class Batch:
    """Checked rows, as one array for each column of the schema.

    A refused value is held as a missing value, and its row must not be answered.
    """

    columns: list[NDArray[Any]]
    given: list[Cells]
    warnings: Remarks
    refusals: Remarks
    out_of_range: dict[str, int]

    @cached_property
    def problems(self) -> list[Problem]:
        return self.refusals.problems()

    def __len__(self) -> int:
        return len(self.columns[0])

    def shown(self, position: int, column: Column, rows: slice) -> Coded:
        """A column's values as JSON carries them. An unseen category is as the user gave it."""
        given = coded(self.given[position][rows]).trimmed()
        raws = [*plain(given.values), None]
        values: Values = np.full(len(raws), column.missing_value, column.dtype)
        values[given.codes] = self.columns[position][rows]
        shown = [*map(column.show_given, values.tolist(), raws)]
        return Coded(given.codes.astype(np.intp) % len(raws), shown)


class Validator:
    """Reads one row with a pydantic validator, and many rows a column at a time.

    `fill` lets through a missing value that the schema would refuse. The methods raise
    `InvalidInput`, but `columns(..., keep_going=True)` lists every problem in the batch instead.
    """

    def __init__(self, schema: Schema, max_text: int = MAX_TEXT) -> None:
        self.schema = schema
        self.known = frozenset(schema.names + schema.ignored)
        self._features = frozenset(schema.names)
        self._max_text, self._horizon = max_text, schema.horizon

    @cached_property
    def _record(self) -> Callable[[Any], dict[str, Any]]:
        fields = {
            column.name: core_schema.typed_dict_field(
                core_schema.with_default_schema(column.validator(self._max_text), default=MISSING),
                required=False,
            )
            for column in self.schema.columns
        }
        return SchemaValidator(core_schema.typed_dict_schema(fields)).validate_python

    def row(self, record: Any, fill: bool = False) -> tuple[list[Value], dict[str, Remark]]:
        """One record's values in column order, and the remarks on them by field."""
        if not (isinstance(record, dict) and self.known.issuperset(record)):
            raise InvalidInput(self._misnamed([(None, record)]))
        values = [*self._record(record).values()]
        if Remark not in map(type, values):
            return values, self._within_horizon(values, {}) if self._horizon else {}
        if values[0] is MISSING and all(value is MISSING for value in values):
            raise InvalidInput(self._empty_row(fill))
        remarks, problems = {}, []
        for position in [at for at, value in enumerate(values) if type(value) is Remark]:
            column = self.schema.columns[position]
            remark = _settled(column, values[position], fill)
            values[position] = remark.value
            if remark.value is None:
                problems.append(Problem(remark.message, remark.kind, None, column.name))
            elif remark.kind not in column.quiet:
                remarks[column.name] = remark
        if problems:
            raise InvalidInput(problems)
        return values, self._within_horizon(values, remarks) if self._horizon else remarks

    def _within_horizon(self, values: list[Any], remarks: dict[str, Remark]) -> dict[str, Remark]:
        """Refuses a period that is not forecast, and adds a remark on a new series."""
        horizon, names = self._horizon, self.schema.names
        assert horizon
        if horizon.step_of(values[horizon.time]) == NO_STEP:
            why = horizon.refusal
            raise InvalidInput([Problem(why.message, why.kind, None, names[horizon.time])])
        if horizon.series_of(values) == len(horizon.keys):
            remarks[names[horizon.series[0]]] = NEW_SERIES
        return remarks

    def records(
        self, records: Sequence[Any], fill: bool = False, spend: Spend = unmetered
    ) -> Batch:
        """Rows that are each keyed by column name."""
        are_dicts = countOf(map(type, records), dict) == len(records)
        if are_dicts and records and (cells := _transposed(records, self.known)):
            return self.columns(cells, fill, spend)
        present = set().union(*records) if are_dicts else None
        if present is None or not present <= self.known:
            if problems := self._misnamed(enumerate(records)):
                raise InvalidInput(problems)
            present = set().union(*records)
        # The records' own strings are found in them by identity, with no text compared.
        names = [name for name in present if name in self._features] or self.schema.names[:1]
        cells = {name: [*map(dict.get, records, repeat(name))] for name in names}
        return self.columns(cells, fill, spend)

    def positional(
        self, rows: Sequence[Any] | Values, fill: bool = False, spend: Spend = unmetered
    ) -> Batch:
        """Rows that each hold one value for each column, in training order."""
        names = self.schema.names
        if isinstance(rows, np.ndarray) and rows.shape[1:] == (len(names),):
            return self.columns(dict(zip(names, rows.T, strict=True)), fill, spend)
        for number, row in enumerate(rows):
            if not isinstance(row, list | tuple) or len(row) != len(names):
                message = f"Expected {len(names)} values, in this order: {listed(names)}."
                raise InvalidInput([Problem(message, "column_count", number)])
        columns = zip(*rows, strict=True) if len(rows) else repeat(())
        return self.columns(dict(zip(names, columns, strict=False)), fill, spend)

    def columns(
        self,
        cells: Mapping[str, Cells],
        fill: bool = False,
        spend: Spend = unmetered,
        *,
        keep_going: bool = False,
    ) -> Batch:
        """Columns by name. An absent one is all missing.

        A reader may refuse an ambiguous cell by putting a `Remark` with no value in its place.
        """
        if not self.known.issuperset(cells):
            raise InvalidInput(self._misnamed([(None, dict(cells))]))
        sizes = {*map(len, cells.values())}
        if len(sizes) != 1:
            message = "Columns must all have the same length." if sizes else _EMPTY_ROW
            raise InvalidInput([Problem(message, "column_length")])
        size = sizes.pop()
        absent = Coded(np.broadcast_to(NULL, size), ())
        given = [cells.get(name, absent) for name in self.schema.names]
        columns, collector = [], _RemarkCollector(size)
        for column, own in zip(self.schema.columns, given, strict=True):
            values, notes = _ColumnReader(column, self._max_text, spend).read(own)
            columns.append(values)
            for note in filter(None, notes):
                collector.add(column, note, fill)
            if collector.refused >= MAX_PROBLEMS and not keep_going:
                break
        if self._horizon and len(columns) == len(given):
            collector.place(self.schema, columns)
        refusals = collector.refusals(len(given))
        if refusals and not keep_going:
            raise InvalidInput(refusals.problems(MAX_PROBLEMS))
        warnings = Remarks(size, collector.warnings)
        return Batch(columns, given, warnings, refusals, collector.out_of_range)

    def _misnamed(self, records: Iterable[tuple[int | None, Any]]) -> list[Problem]:
        hints: dict[str, str] = {}

        def problems() -> Iterator[Problem]:
            for row, record in records:
                if not isinstance(record, dict):
                    yield Problem(_NOT_A_ROW, "dict_type", row)
                    continue
                for name in (str(name) for name in record if name not in self.known):
                    if name not in hints and len(hints) * len(self.schema.names) < _SUGGESTION_WORK:
                        hints[name] = f" {suggestion(name, self.schema.names)}"
                    message = f"The model has no such field.{hints.get(name, '')}"
                    yield Problem(message, "extra_forbidden", row, shortened(name))

        return list(islice(problems(), MAX_PROBLEMS))

    def _empty_row(self, fill: bool) -> list[Problem]:
        required = [c.name for c in self.schema.columns if _settled(c, MISSING, fill).value is None]
        problems = [Problem(MISSING.message, MISSING.kind, None, name) for name in required]
        return problems or [Problem(_EMPTY_ROW, "empty_row")]


def _transposed(records: Sequence[dict[str, Any]], known: frozenset[str]) -> dict[str, Cells]:
    """The columns of records that all have the same known fields, as most do. Else none."""
    names = records[0].keys()
    if names <= known and sum(map(len, records)) == len(names) * len(records):
        with suppress(KeyError):
            return {name: [*map(itemgetter(name), records)] for name in names}
    return {}


@dataclass(frozen=True, slots=True)
class _ColumnReader:
    """Gives a column's values, and notes on them of which no two share a row."""

    column: Column
    max_text: int
    spend: Spend

    def read(self, cells: Cells) -> tuple[Values, list[Note]]:
        """The usual cells all at once, and each other distinct value by the rule for one row."""
        column = self.column
        if isinstance(cells, Coded):
            cells = cells.trimmed()
            return self._spread(cells, *self.read(cells.values))
        found = column.read_usual(cells, self.max_text)
        if found is None:
            return self._distinct(cells)
        values, usual = found
        if np.count_nonzero(usual) == len(usual):
            return values, []
        rows, notes = np.flatnonzero(~usual), []
        self.spend(_NOTE_WORK + len(rows) * _NOTED_ROW_WORK)
        if (far := column.only_out_of_range(values[rows])) and far[1]:
            places, warnings, codes = far
            notes.append(Note(column.name, rows[places], codes, warnings))
            rows = np.delete(rows, places)
        if len(rows):
            values[rows], others = self._distinct(taken(cells, rows))
            notes += [Note(column.name, rows[n.rows], n.codes, n.remarks) for n in others]
        return values, notes

    def _distinct(self, cells: Cells) -> tuple[Values, list[Note]]:
        column, distinct = self.column, coded(cells)
        self.spend(len(distinct.values) * column.reading_work)
        read, limit = column.read_limited, self.max_text
        values = [
            raw if type(raw) is Remark else read(raw, limit) for raw in plain(distinct.values)
        ]
        places = [place for place, value in enumerate(values) if type(value) is Remark]
        remarks: list[Any] = [values[place] for place in places]
        for place, remark in zip(places, remarks, strict=True):
            values[place] = column.missing_value if remark.value is None else remark.value
        note = Note(column.name, np.array(places, np.intp), np.arange(len(places)), remarks)
        return self._spread(distinct, np.fromiter(values, column.dtype, len(values)), [note])

    def _spread(self, cells: Coded, values: Values, notes: list[Note]) -> tuple[Values, list[Note]]:
        """From what was read of each distinct value, that of each row."""
        column, codes = self.column, cells.codes.astype(np.intp, copy=False)
        notes = [note.spread(codes, len(values)) for note in notes if note]
        if codes.min(initial=0) == NULL:
            notes.append(Note.on(column.name, np.flatnonzero(codes == NULL), MISSING))
        missing: Values = np.array([column.missing_value], column.dtype)
        return np.concatenate([values, missing]).take(codes), notes


def _settled(column: Column, remark: Remark, fill: bool) -> Remark:
    """A missing value as this column's warning or refusal. Other remarks stand."""
    if remark is not MISSING:
        return remark
    if column.fillable and (column.nullable or fill):
        return Remark(MISSING.kind, "Missing, so it was filled in.", column.missing_value)
    return MISSING


class _RemarkCollector:
    """Sorts each column's remarks into a batch's warnings and refusals."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._refusals: list[Note] = []
        self.warnings: list[Note] = []
        self.refused = 0
        self.out_of_range: dict[str, int] = {}
        self._columns_missed: set[str] = set()
        self._warned, self._missing = np.zeros(size, np.int8), np.zeros(size, np.int32)

    def add(self, column: Column, note: Note, fill: bool) -> None:
        if missing := note.where(lambda remark: remark is MISSING):
            self._missing[missing.rows] += 1
            self._columns_missed.add(column.name)
            settled = [_settled(column, remark, fill) for remark in note.remarks]
            note = Note(column.name, note.rows, note.codes, settled)
        if beyond := note.where(lambda remark: remark.kind == "out_of_range"):
            self.out_of_range[column.name] = self.out_of_range.get(column.name, 0) + len(beyond)
        if refused := note.where(lambda remark: remark.value is None):
            self._refusals.append(refused)
            self.refused += len(refused)
        if warned := note.where(lambda r: r.value is not None and r.kind not in column.quiet):
            if len(self.warnings) >= MAX_WARNINGS:
                warned = warned[self._warned[warned.rows] < MAX_WARNINGS]
            self._warned[warned.rows] += 1
            self.warnings.append(warned)

    def place(self, schema: Schema, columns: Sequence[Values]) -> None:
        """What `Validator._placed` says, of the rows that are not refused already."""
        horizon, is_read = schema.horizon, ~Remarks(self._size, self._refusals).rows
        assert horizon
        is_outside = horizon.each_step(columns[horizon.time]) == NO_STEP
        is_new = horizon.each_series(columns) == len(horizon.keys)
        for faulty, positions, remark in (
            (is_outside, (horizon.time,), horizon.refusal),
            (is_new, horizon.series, NEW_SERIES),
        ):
            if len(rows := np.flatnonzero(faulty & is_read)):
                column = schema.columns[positions[0]]
                self.add(column, Note.on(column.name, rows, remark), fill=False)

    def refusals(self, columns: int) -> Remarks:
        """With the rows that miss all of so many columns, unless they are refused already."""
        refusals = Remarks(self._size, self._refusals)
        if len(self._columns_missed) < columns:
            return refusals
        empty = np.flatnonzero((self._missing == columns) & ~refusals.rows)
        return refusals + Note.on(None, empty, Remark("empty_row", _EMPTY_ROW))
