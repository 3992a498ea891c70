"""Finds the form, the types and the columns in which an uncompiled model answers the data.

Where the data has types and the model answers it as it is, those answers are the ones to match.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from fitserve.compiler.frames import Form
from fitserve.errors import CannotCompile, UsageError, listed
from fitserve.importing.asking import Answers, Asker
from fitserve.importing.data import Data
from fitserve.importing.exporting import Facts
from fitserve.importing.readings import Reading, as_integers, readings
from fitserve.pickles.calls import Rows, Series, Untouchable
from fitserve.pickles.process import ModelError
from fitserve.pickles.scorer import Calling
from fitserve.schema.columns import Schema
from fitserve.schema.columns.category import MOST_CLOSED
from fitserve.schema.names import find_column
from fitserve.schema.validator import Batch, Validator

_ROWS = 2_000
MOST_TRIED = 100
"""Each column is tried by itself, unless there are more than this."""
UNSTEADY = (
    "The model gives other answers when it is asked again, so no load of it could be checked. "
    "Fix its random seed in `predict`, and save it again."
)


@dataclass(frozen=True)
class Way:
    """A way to call the model. `data` has all the columns that it was offered."""

    form: Form
    data: Data
    columns: list[Reading]

    @property
    def schema(self) -> Schema:
        return Schema(columns=tuple(own.column for own in self.columns))

    @property
    def calling(self) -> Calling:
        return Calling(form=self.form, inputs=tuple(own.input for own in self.columns))

    @property
    def cells(self) -> dict[str, Sequence[str | None]]:
        return {own.column.name: own.cells for own in self.columns}

    def valid(self, positions: Sequence[int]) -> list[int]:
        """These rows, without those that a request could not hold unless that is all of them."""
        refused = {problem.row for problem in self._checked(positions).problems}
        return [row for at, row in enumerate(positions) if at not in refused] or [*positions]

    def rows(self, positions: Sequence[int]) -> Rows:
        return self.calling.rows(self.schema, self._checked(positions).columns)

    def own_rows(self, positions: Sequence[int]) -> Rows:
        """The rows as the data's frame holds them."""
        assert self.data.frame is not None
        columns = self.data.frame.iloc[list(positions)].items()
        return Rows(self.form, [_held(str(name), column) for name, column in columns])

    def _checked(self, positions: Sequence[int]) -> Batch:
        some = {name: [own[row] for row in positions] for name, own in self.cells.items()}
        return Validator(self.schema).columns(some, True, keep_going=True)


@dataclass(frozen=True)
class Trial:
    """A way that works, and what it gave for some rows. It is `proven` on the data's own frame."""

    way: Way
    positions: list[int]
    answers: Answers
    proven: bool


def first_answered(asker: Asker, known: Facts, data: Data, target: str | None) -> Trial:
    """A way is sought on a sample. Rows that then show it to be wrong join the sample."""
    everything = range(len(data.table))
    sample = _some(everything)
    while True:
        whole = _first(asker, known, data, target, sample)
        trial = _simplified(asker, whole)
        if trial.way == whole.way and not whole.proven:
            return trial
        rows = trial.way.valid(everything)
        expected = whole.way.own_rows(rows) if whole.proven else whole.way.rows(rows)
        odd = asker.differing(expected, trial.way.rows(rows), trial.answers.chances is not None)
        if not odd:
            return trial
        if not (fresh := sorted({rows[at] for at in odd}.difference(sample))):
            raise CannotCompile(UNSTEADY)
        sample = sorted([*sample, *_some(fresh)])


def _some(rows: Sequence[int]) -> list[int]:
    return [*rows[:: len(rows) // _ROWS + 1]]


def _first(asker: Asker, known: Facts, data: Data, target: str | None, sample: list[int]) -> Trial:
    """Raises UsageError, with the model's own complaint, if it answers in no way."""
    errors = []
    for form, own in _forms(known, data, target):
        loose = [Way(form, own, columns) for columns in readings(own, known.categories)]
        rows = loose[0].valid(sample)
        expected = None if own.frame is None else asker.quietly(loose[0].own_rows(rows))
        for way in _with_integers_first(loose):
            try:
                found = asker.answers(way.rows(rows))
            except ModelError as error:
                errors.append(f"{error}".removesuffix("."))
                continue
            if expected is None or expected.near(found):
                return Trial(way, rows, found, proven=expected is not None)
        if expected is not None:
            raise _unmatched(asker, loose[0], rows, expected)
    typed = ", as Parquet, which keeps the columns' types" if data.frame is None else ""
    raise UsageError(
        f"The model's `predict` fails on the data ({errors[0]}). Give --data just as the model "
        f"takes it{typed}, and name any column of answers with --target. The model is given "
        "a pandas frame or a NumPy array, so a step that needs Polars must convert that itself."
    )


def _with_integers_first(ways: list[Way]) -> Iterator[Way]:
    for way in ways:
        if (columns := [as_integers(own, way.data) for own in way.columns]) != way.columns:
            yield replace(way, columns=columns)
        yield way


def _unmatched(asker: Asker, way: Way, positions: list[int], expected: Answers) -> CannotCompile:
    """Names each column whose reading, put in the data's own frame, changes an answer."""
    own = way.own_rows(positions)
    if not expected.near(asker.quietly(own)):
        return CannotCompile(UNSTEADY)
    read = next(_with_integers_first([way])).rows(positions).columns
    odd = [each.name for each in read if not expected.near(asker.quietly(own.replacing([each])))]
    return CannotCompile(
        f"The model answers the data's own {listed(odd or way.schema.names)} otherwise than the "
        "same values in a request. A request can give it float64, float32, int64, booleans, "
        "strings, unordered categoricals of those, whole seconds with no zone or in UTC, and NaN "
        "for a gap. Give such columns one of these types, make the rest of the work, such as "
        "`pd.cut`, a step of the pipeline, and fit it again."
    )


def _simplified(asker: Asker, trial: Trial) -> Trial:
    """The trial with floats for integers, and without columns, where the model is indifferent."""
    way, same = trial.way, trial.answers.equal
    # Floats take gaps and fractions.
    loose = replace(way, columns=[own.loose or own for own in way.columns])
    if loose != way and same(asker.quietly(loose.rows(trial.positions))):
        way = loose
    if way.form != "frame" or len(way.columns) > MOST_TRIED:
        return replace(trial, way=way)
    rows = way.rows(trial.positions)
    for own in rows.columns:
        fewer = rows._replace(columns=[other for other in rows.columns if other is not own])
        if not (fewer.columns and same(asker.quietly(fewer))):
            continue
        # A flag that the data never raises, or raises to no effect, may yet be read.
        trap = Series(own.name, "object", [Untouchable()] * rows.size)
        is_flag = len({*way.cells[own.name]}) <= MOST_CLOSED
        if not is_flag or same(asker.quietly(rows.replacing([trap]))):
            rows = fewer
    kept = {own.name for own in rows.columns}
    columns = [own for own in way.columns if own.column.name in kept]
    return replace(trial, way=replace(way, columns=columns))


def _held(name: str, column: "pd.Series[Any]") -> Series:
    """In values that another release of pandas can take."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories.tolist()
        return Series(name, "category", column.tolist(), categories, bool(dtype.ordered), held=True)
    return Series(name, "text" if str(dtype) == "str" else str(dtype), column.tolist(), held=True)


def _forms(known: Facts, data: Data, target: str | None) -> Iterator[tuple[Form, Data]]:
    """What the model may take, each with the data's columns for it."""
    if known.names is not None:
        names = data.names_for(known.names, None, target)
        # A column that its pipeline drops need not be there.
        present = [name for name in names if find_column(name, data.table.columns)]
        yield "frame", data.under(data.headings(present or names, target))
        return
    offered = [name for name in data.table.columns if name not in (target, data.table.index)]
    names = data.names_for(None, known.width, target) if known.width else offered
    own = data.under(data.headings(names, target))
    forms: tuple[Form, Form] = ("array", "frame") if known.width else ("frame", "array")
    yield from ((form, own) for form in forms)
    with suppress(UsageError):
        yield "texts", data.under(data.headings(data.names_for(None, None, target), target))
