"""Checks rows against a schema. Every route, protocol, file and Python call comes through here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import SchemaValidator, core_schema

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, listed, shortened
from fitserve.schema.columns import (
    GAP,
    Column,
    Remark,
    Schema,
    Value,
)

MAX_TEXT = 100_000
MAX_WARNINGS = 10

Cells = Sequence[Any] | NDArray[Any]

_EMPTY_ROW = "Every field is missing, so there is nothing to predict from."
_NOT_A_ROW = "Expected an object keyed by column name."


@dataclass(frozen=True, slots=True)
class Batch:
    """Checked rows, as one array for each column of the schema.

    A refused value is held as a gap, and its row must not be answered.
    """

    columns: list[NDArray[Any]]
    warnings: dict[int, list[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    out_of_range: Counter[str] = field(default_factory=Counter)
    given: list[Cells] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0])

    def shown(self, position: int, column: Column, rows: slice) -> list[Any]:
        """A column's values as JSON carries them. An unseen category is as the user gave it."""
        values = self.columns[position][rows].tolist()
        return list(map(column.show_given, values, self.given[position][rows]))


class Validator:
    """The pydantic validators of one schema, built once.

    `fill` lets through a gap that the schema would refuse. The methods raise `InvalidInput`,
    except that `columns(..., keep_going=True)` lists every problem in the batch instead.
    """

    def __init__(self, schema: Schema, max_text: int = MAX_TEXT) -> None:
        self.schema = schema
        self.known = frozenset(schema.names + schema.ignored)
        cells = {column.name: column.validator(max_text) for column in schema.columns}
        self._lists = [SchemaValidator(core_schema.list_schema(cell)) for cell in cells.values()]
        fields = {
            name: core_schema.typed_dict_field(
                core_schema.with_default_schema(cell, default=GAP), required=False
            )
            for name, cell in cells.items()
        }
        self._record = SchemaValidator(core_schema.typed_dict_schema(fields)).validate_python

    def row(self, record: Any, fill: bool = False) -> tuple[list[Value], dict[str, Remark]]:
        """One record's values in column order, and the remarks on them by field."""
        if not (isinstance(record, dict) and self.known.issuperset(record)):
            raise InvalidInput(self._misnamed(record, None))
        values = [*self._record(record).values()]
        if Remark not in map(type, values):
            return values, {}
        if all(value is GAP for value in values):
            raise InvalidInput(self._empty_row(fill))
        remarks, problems = {}, []
        for position, column in enumerate(self.schema.columns):
            if type(values[position]) is Remark:
                remark = remarks[column.name] = _settled(column, values[position], fill)
                values[position] = remark.value
                if remark.value is None:
                    problems.append(Problem(remark.message, remark.kind, None, column.name))
        if problems:
            raise InvalidInput(problems)
        return values, remarks

    def records(self, records: Sequence[Any], fill: bool = False) -> Batch:
        """Rows that are each keyed by column name."""
        if not (
            {*map(type, records)} <= {dict} and self.known.issuperset(chain.from_iterable(records))
        ):
            found = chain.from_iterable(map(self._misnamed, records, range(len(records))))
            if problems := list(islice(found, MAX_PROBLEMS)):
                raise InvalidInput(problems)
        cells = {name: [*map(dict.get, records, repeat(name))] for name in self.schema.names}
        return self.columns(cells, fill)

    def positional(self, rows: Cells, fill: bool = False) -> Batch:
        """Rows that each hold one value for each column, in training order."""
        names = self.schema.names
        if isinstance(rows, np.ndarray) and rows.shape[1:] == (len(names),):
            return self.columns(dict(zip(names, rows.T, strict=True)), fill)
        for number, row in enumerate(rows):
            if not isinstance(row, list | tuple) or len(row) != len(names):
                message = f"Expected {len(names)} values, in this order: {listed(names)}."
                raise InvalidInput([Problem(message, "column_count", number)])
        return self.columns({name: [row[i] for row in rows] for i, name in enumerate(names)}, fill)

    def columns(
        self, cells: Mapping[str, Cells], fill: bool = False, *, keep_going: bool = False
    ) -> Batch:
        """Columns by name, as lists or flat arrays. An absent column is all gaps."""
        if problems := self._misnamed(dict(cells), None):
            raise InvalidInput(problems)
        sizes = {len(column) for column in cells.values()}
        if len(sizes) != 1:
            message = "Columns must all have the same length." if sizes else _EMPTY_ROW
            raise InvalidInput([Problem(message, "column_length")])
        size = sizes.pop()
        batch = Batch([])
        gaps = np.zeros(size, dtype=np.intp)
        for column, validator in zip(self.schema.columns, self._lists, strict=True):
            given = cells[column.name] if column.name in cells else [None] * size
            values, remarks = _read_column(column, validator, given)
            if remarks:
                gaps[[row for row, remark in remarks.items() if remark is GAP]] += 1
                _note(batch, column, values, remarks, fill)
            batch.given.append(given)
            batch.columns.append(np.asarray(values, dtype=column.dtype))
            if len(batch.problems) >= MAX_PROBLEMS and not keep_going:
                break
        if empty := set(np.flatnonzero(gaps == len(self.schema.columns)).tolist()):
            refused = {problem.row for problem in batch.problems}
            batch.problems.extend(Problem(_EMPTY_ROW, "empty_row", row) for row in empty - refused)
        batch.problems.sort(key=lambda problem: problem.row or 0)
        if batch.problems and not keep_going:
            raise InvalidInput(batch.problems)
        return batch

    def _misnamed(self, record: Any, row: int | None) -> list[Problem]:
        if not isinstance(record, dict):
            return [Problem(_NOT_A_ROW, "dict_type", row)]
        unknown = islice((str(name) for name in record if name not in self.known), MAX_PROBLEMS)
        return [
            Problem(self.schema.unknown(name), "extra_forbidden", row, shortened(name))
            for name in unknown
        ]

    def _empty_row(self, fill: bool) -> list[Problem]:
        required = [c.name for c in self.schema.columns if _settled(c, GAP, fill).value is None]
        problems = [Problem(GAP.message, GAP.kind, None, name) for name in required]
        return problems or [Problem(_EMPTY_ROW, "empty_row")]


def _read_column(
    column: Column, validator: SchemaValidator, cells: Cells
) -> tuple[Any, dict[int, Remark]]:
    """A column's values, and the remarks by row. A remarked row's value is yet to be set."""
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "iuf" and (read := _read_numbers(column, cells)):
            return read
        cells = cells.tolist()
    values = validator.validate_python(cells)
    if Remark not in {*map(type, values)}:
        return values, {}
    return values, {row: value for row, value in enumerate(values) if type(value) is Remark}


def _read_numbers(column: Column, cells: NDArray[Any]) -> tuple[Any, dict[int, Remark]] | None:
    with np.errstate(invalid="ignore"):
        values = cells.astype(np.float64)
        if (usual := column.usual_rows(values)) is None:
            return None
    read = {row: column.read(values[row]) for row in np.flatnonzero(~usual).tolist()}
    return values, {row: remark for row, remark in read.items() if isinstance(remark, Remark)}


def _settled(column: Column, remark: Remark, fill: bool) -> Remark:
    """A gap as the warning or the refusal that it is in this column. Other remarks stand."""
    if remark is not GAP:
        return remark
    if column.fillable and (column.nullable or fill):
        return Remark(GAP.kind, "Missing, so it was filled in.", column.gap_value)
    return GAP


def _note(
    batch: Batch, column: Column, values: Any, remarks: dict[int, Remark], fill: bool
) -> None:
    gap = _settled(column, GAP, fill)
    gap_warning = warning(column.name, gap)
    for row, remark in remarks.items():
        remark = gap if remark is GAP else remark
        if remark.value is None:
            values[row] = column.gap_value
            batch.problems.append(Problem(remark.message, remark.kind, row, column.name))
            continue
        values[row] = remark.value
        warnings = batch.warnings.setdefault(row, [])
        if len(warnings) < MAX_WARNINGS:
            warnings.append(gap_warning if remark is gap else warning(column.name, remark))
        if remark.kind == "out_of_range":
            batch.out_of_range[column.name] += 1


def warning(name: str, remark: Remark) -> str:
    """A remark as a result's `warnings` list gives it: the field, a colon and a sentence."""
    return f"{name}: {remark.message}"
