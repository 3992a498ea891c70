"""Checks rows against a schema. Every route, protocol, file and Python call comes through here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import SchemaValidator, core_schema

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, listed, shortened, suggestion
from fitserve.schema.columns import (
    MISSING,
    Column,
    Remark,
    Schema,
    Value,
)
from fitserve.schema.columns.base import Cells as Cells

MAX_TEXT = 100_000
MAX_WARNINGS = 10

# How many column names one refusal may search for what was meant.
_SUGGESTION_WORK = 2000
_NO_ROWS = np.empty(0, dtype=np.intp)
_EMPTY_ROW = "Every field is missing, so there is nothing to predict from."
_NOT_A_ROW = "Expected an object keyed by column name."


@dataclass(frozen=True, slots=True)
class Batch:
    """Checked rows, as one array for each column of the schema.

    A refused value is held as a missing value, and its row must not be answered.
    """

    columns: list[NDArray[Any]]
    warnings: dict[int, list[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    out_of_range: dict[str, int] = field(default_factory=dict)
    given: list[Cells] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0])

    def shown(self, position: int, column: Column, rows: slice) -> list[Any]:
        """A column's values as JSON carries them. An unseen category is as the user gave it."""
        values = self.columns[position][rows].tolist()
        return list(map(column.show_given, values, self.given[position][rows]))


class Validator:
    """Reads one row with a pydantic validator, and many rows a column at a time.

    `fill` lets through a missing value that the schema would refuse. The methods raise
    `InvalidInput`, but `columns(..., keep_going=True)` lists every problem in the batch instead.
    """

    def __init__(self, schema: Schema, max_text: int = MAX_TEXT) -> None:
        self.schema = schema
        self.known = frozenset(schema.names + schema.ignored)
        self._features = frozenset(schema.names)
        self._max_text = max_text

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
            return values, {}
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
        return values, remarks

    def records(self, records: Sequence[Any], fill: bool = False) -> Batch:
        """Rows that are each keyed by column name."""
        present = set().union(*records) if {*map(type, records)} <= {dict} else None
        if present is None or not present <= self.known:
            if problems := self._misnamed(enumerate(records)):
                raise InvalidInput(problems)
            present = set().union(*records)
        # The records' own strings are found in them by identity, with no text compared.
        names = [name for name in present if name in self._features] or self.schema.names[:1]
        return self.columns({name: [*map(dict.get, records, repeat(name))] for name in names}, fill)

    def positional(self, rows: Cells, fill: bool = False) -> Batch:
        """Rows that each hold one value for each column, in training order."""
        names = self.schema.names
        if isinstance(rows, np.ndarray) and rows.shape[1:] == (len(names),):
            return self.columns(dict(zip(names, rows.T, strict=True)), fill)
        for number, row in enumerate(rows):
            if not isinstance(row, list | tuple) or len(row) != len(names):
                message = f"Expected {len(names)} values, in this order: {listed(names)}."
                raise InvalidInput([Problem(message, "column_count", number)])
        columns = zip(*rows, strict=True) if len(rows) else repeat(())
        return self.columns(dict(zip(names, columns, strict=False)), fill)

    def columns(
        self, cells: Mapping[str, Cells], fill: bool = False, *, keep_going: bool = False
    ) -> Batch:
        """Columns by name, as lists or flat arrays. An absent column is all missing."""
        if not self.known.issuperset(cells):
            raise InvalidInput(self._misnamed([(None, dict(cells))]))
        sizes = {*map(len, cells.values())}
        if len(sizes) != 1:
            message = "Columns must all have the same length." if sizes else _EMPTY_ROW
            raise InvalidInput([Problem(message, "column_length")])
        size = sizes.pop()
        batch = Batch([])
        remarker = None
        absent = [None] * size
        values: NDArray[Any]
        remarks: dict[int, Remark]
        for column in self.schema.columns:
            given = cells.get(column.name, absent)
            values, missing, remarks = (
                (np.empty(size, column.dtype), np.arange(size), {})
                if given is absent
                else _read_column(column, given, self._max_text)
            )
            batch.given.append(given)
            batch.columns.append(values)
            if remarks or len(missing):
                remarker = remarker or _Remarker(batch, size, fill, keep_going)
                remarker.note(column, values, missing, remarks)
                if len(batch.problems) >= MAX_PROBLEMS and not keep_going:
                    break
        if remarker is None:
            return batch
        if empty := set((remarker.missing == len(self.schema.columns)).nonzero()[0].tolist()):
            refused = {problem.row for problem in batch.problems}
            batch.problems.extend(Problem(_EMPTY_ROW, "empty_row", row) for row in empty - refused)
        batch.problems.sort(key=lambda problem: problem.row or 0)
        if batch.problems and not keep_going:
            raise InvalidInput(batch.problems)
        return batch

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


def _read_column(
    column: Column, cells: Cells, max_text: int
) -> tuple[NDArray[Any], NDArray[np.intp], dict[int, Remark]]:
    """A column's values, its missing rows, and the other remarks by row.

    The value of a row with a missing value or a remark is yet to be set.
    """
    found = column.read_usual(cells, max_text)
    if found is None and isinstance(cells, np.ndarray):
        return _read_column(column, cells.tolist(), max_text)
    values, usual = found or (np.empty(len(cells), column.dtype), np.zeros(len(cells), dtype=bool))
    if np.count_nonzero(usual) == len(usual):
        return values, _NO_ROWS, {}
    missing, remarks = [], {}
    seen: dict[tuple[type, Any], Value | Remark] = {}
    for row in np.flatnonzero(~usual).tolist():
        raw = cells[row]
        if raw is None:
            value: Value | Remark = MISSING
        elif not isinstance(raw, str | int):
            value = column.read_limited(raw, max_text)
        elif (key := (type(raw), raw)) in seen:
            value = seen[key]
        else:
            value = seen[key] = column.read_limited(raw, max_text)
        if value is MISSING:
            missing.append(row)
        elif isinstance(value, Remark):
            remarks[row] = value
        else:
            values[row] = value
    return values, np.array(missing, dtype=np.intp), remarks


def _settled(column: Column, remark: Remark, fill: bool) -> Remark:
    """A missing value as this column's warning or refusal. Other remarks stand."""
    if remark is not MISSING:
        return remark
    if column.fillable and (column.nullable or fill):
        return Remark(MISSING.kind, "Missing, so it was filled in.", column.missing_value)
    return MISSING


class _Remarker:
    """Turns each column's missing values and remarks into a batch's warnings and problems."""

    def __init__(self, batch: Batch, size: int, fill: bool, keep_going: bool) -> None:
        self._batch, self._fill = batch, fill
        self._most_problems = None if keep_going else MAX_PROBLEMS
        self._warned = np.zeros(size, dtype=np.intp)
        self.missing = np.zeros(size, dtype=np.intp)

    def note(
        self,
        column: Column,
        values: NDArray[Any],
        missing: NDArray[np.intp],
        remarks: dict[int, Remark],
    ) -> None:
        batch = self._batch
        if len(missing):
            self._note_missing(column, values, missing)
        for row, remark in remarks.items():
            if remark.value is None:
                values[row] = column.missing_value
                batch.problems.append(Problem(remark.message, remark.kind, row, column.name))
                continue
            values[row] = remark.value
            if self._warned[row] < MAX_WARNINGS and remark.kind not in column.quiet:
                self._warned[row] += 1
                batch.warnings.setdefault(row, []).append(warning(column.name, remark))
            if remark.kind == "out_of_range":
                batch.out_of_range[column.name] = batch.out_of_range.get(column.name, 0) + 1

    def _note_missing(self, column: Column, values: NDArray[Any], rows: NDArray[np.intp]) -> None:
        """A small request can leave out millions of cells, so these are taken all at once."""
        values[rows] = column.missing_value
        self.missing[rows] += 1
        if (remark := _settled(column, MISSING, self._fill)) is MISSING:
            refused = rows[: self._most_problems].tolist()
            self._batch.problems.extend(
                Problem(MISSING.message, MISSING.kind, row, column.name) for row in refused
            )
            return
        if remark.kind in column.quiet:
            return
        rows = rows[self._warned[rows] < MAX_WARNINGS]
        self._warned[rows] += 1
        text = warning(column.name, remark)
        for row in rows.tolist():
            self._batch.warnings.setdefault(row, []).append(text)


def warning(name: str, remark: Remark) -> str:
    """A remark as a result's `warnings` list gives it: the field, a colon and a sentence."""
    return f"{name}: {remark.message}"
