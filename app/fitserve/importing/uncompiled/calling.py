"""Finds an uncompiled model's calling convention: the form, types and columns that it answers.

Where the data has types and the model answers it as it is, those answers are the ones to match.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.compiler.frames import Form
from fitserve.compiler.proof import differences
from fitserve.errors import CannotCompile, UsageError, listed
from fitserve.importing.data import Data
from fitserve.importing.exporting import Facts
from fitserve.importing.rebuilding import packed
from fitserve.importing.uncompiled.readings import InputColumn, as_integers, readings
from fitserve.pickles.calls import Rows, Series, Tripwire, call, call_each
from fitserve.pickles.process import ModelError, ModelProcess
from fitserve.pickles.scorer import CHUNK_ROWS, TOLERANCE, Calling, timeout_for
from fitserve.schema.columns import Schema
from fitserve.schema.columns.category import MOST_CLOSED
from fitserve.schema.spellings import find_column
from fitserve.schema.validator import Batch, Validator
from fitserve.tables.columns import TableColumn

_ROWS = 2_000
MOST_TRIED = 100
"""Each column is tried by itself, unless there are more than this."""
UNSTEADY = (
    "The model gives other answers when it is asked again, so no load of it could be checked. "
    "Fix its random seed in `predict`, and save it again."
)


Answers = list[list[Any]]
"""What `predict` gave for each row, and then what `predict_proba` did if that was a table."""


@dataclass(frozen=True)
class Caller:
    process: ModelProcess
    has_probabilities: bool

    def answers(self, rows: Rows) -> Answers:
        """Raises ModelError if `predict` does."""
        ask = partial(self.process.ask, call, timeout=timeout_for(rows.size))
        labels = ask("predict", rows)
        with suppress(ModelError):
            if self.has_probabilities and isinstance(
                (table := ask("predict_proba", rows))[0], list
            ):
                return [labels, table]
        return [labels]

    def quietly(self, rows: Rows) -> Answers:
        """Empty if `predict` raises."""
        with suppress(ModelError):
            return self.answers(rows)
        return []

    def differing(self, expected: Rows, found: Rows, methods: list[str]) -> list[int]:
        """The rows that are answered in both forms, and differently."""
        odd = set[int]()
        for start in range(0, expected.size, CHUNK_ROWS):
            part, timeout = range(start, start + CHUNK_ROWS), timeout_for(CHUNK_ROWS)
            with suppress(ModelError):
                first, second = (
                    self.process.ask(call_each, methods, rows.part(part), timeout=timeout)
                    for rows in (expected, found)
                )
                for one, other in zip(first, second, strict=True):
                    pairs = enumerate(zip(one, other, strict=True))
                    both = [at for at, (a, b) in pairs if a is not None and b is not None]
                    apart = _apart([one[at] for at in both], [other[at] for at in both])
                    odd.update(start + both[at] for at in np.flatnonzero(apart))
        return sorted(odd)


def agree(expected: Answers, found: Answers, tolerance: float = TOLERANCE) -> bool:
    pairs = zip(expected, found, strict=False)
    return len(found) >= len(expected) and not any(_apart(*own, tolerance).any() for own in pairs)


def _apart(
    expected: list[Any], found: list[Any], tolerance: float = TOLERANCE
) -> NDArray[np.bool_]:
    """By row. Labels must be equal, and fractions nearly so."""
    with suppress(ValueError):
        one, other = np.array(expected), np.array(found)
        if one.size and one.shape == other.shape and one.dtype.kind + other.dtype.kind == "ff":
            sizes = np.abs(one[np.isfinite(one) & (one != 0)])
            unit = float(np.median(sizes)) if one.ndim == 1 and sizes.size else 1.0
            errors = differences(other.reshape(len(one), -1), one.reshape(len(one), -1), unit)
            return errors > tolerance
    pairs = zip(expected, found, strict=True)
    return np.array([(a == b) is not True and repr(a) != repr(b) for a, b in pairs])


@dataclass(frozen=True)
class Convention:
    """How the model is called. `data` has all the columns that it was offered."""

    form: Form
    data: Data
    columns: list[InputColumn]

    @property
    def schema(self) -> Schema:
        return Schema(columns=tuple(own.column for own in self.columns))

    @property
    def calling(self) -> Calling:
        return Calling(form=self.form, inputs=tuple(own.input for own in self.columns))

    @property
    def cells(self) -> dict[str, TableColumn]:
        return {own.column.name: own.cells for own in self.columns}

    def with_integers(self) -> "Convention":
        return replace(self, columns=[as_integers(own, self.data) for own in self.columns])

    def valid(self, positions: Sequence[int]) -> list[int]:
        """These rows, without those that a request could not hold unless that is all of them."""
        refused = {problem.row for problem in self._checked(positions).problems}
        return [row for at, row in enumerate(positions) if at not in refused] or [*positions]

    def rows(self, positions: Sequence[int]) -> Rows:
        return self.calling.rows(self.schema, self._checked(positions).columns)

    def own_rows(self, positions: Sequence[int]) -> Rows:
        """The rows as the data's frame holds them."""
        assert self.data.frame is not None
        return packed(self.data.frame.iloc[list(positions)])._replace(form=self.form)

    def _checked(self, positions: Sequence[int]) -> Batch:
        rows = np.array(positions, np.intp)
        some = {own.column.name: own.cells.take(rows).cells(own.column) for own in self.columns}
        return Validator(self.schema).columns(some, True, keep_going=True)


@dataclass(frozen=True)
class Attempt:
    """A convention that works, and its answers. It is `proven` on the data's own frame."""

    convention: Convention
    positions: list[int]
    answers: Answers
    proven: bool


def first_answered(caller: Caller, known: Facts, data: Data, target: str | None) -> Attempt:
    """A convention is sought on a sample, which rows that then show it to be wrong join."""
    everything = range(len(data.table))
    sample = _some(everything)
    while True:
        whole, loose = _first(caller, known, data, target, sample)
        attempt = replace(whole, convention=_simplified(caller, whole, loose))
        if attempt.convention == whole.convention and not whole.proven:
            return attempt
        rows = attempt.convention.valid(everything)
        expected = whole.convention.own_rows(rows) if whole.proven else whole.convention.rows(rows)
        methods = ["predict", "predict_proba"][: len(attempt.answers)]
        if not (odd := caller.differing(expected, attempt.convention.rows(rows), methods)):
            return attempt
        if not (fresh := sorted({rows[at] for at in odd}.difference(sample))):
            raise CannotCompile(UNSTEADY)
        sample = sorted([*sample, *_some(fresh)])


def _some(rows: Sequence[int]) -> list[int]:
    return [*rows[:: len(rows) // _ROWS + 1]]


def _first(
    caller: Caller, known: Facts, data: Data, target: str | None, sample: list[int]
) -> tuple[Attempt, Convention]:
    """The first that works, and the same with floats for its integers.

    Raises UsageError, with the model's own complaint, if it never answers.
    """
    errors = []
    for form, own in _forms(known, data, target):
        tried = [Convention(form, own, columns) for columns in readings(own, known.categories)]
        rows = tried[0].valid(sample)
        expected = [] if own.frame is None else caller.quietly(tried[0].own_rows(rows))
        for loose in tried:
            strict = loose.with_integers()
            for convention in [loose] if strict == loose else [strict, loose]:
                try:
                    if agree(expected, found := caller.answers(convention.rows(rows))):
                        return Attempt(convention, rows, found, proven=bool(expected)), loose
                except ModelError as error:
                    errors.append(f"{error}".removesuffix("."))
        if expected:
            raise _unmatched(caller, tried[0].with_integers(), rows, expected)
    typed = ", as Parquet, which keeps the columns' types" if data.frame is None else ""
    raise UsageError(
        f"The model's `predict` fails on the data ({errors[0]}). Give --data just as the model "
        f"takes it{typed}, and name any column of answers with --target. The model is given "
        "a pandas frame or a NumPy array, so a step that needs Polars must convert that itself."
    )


def _unmatched(
    caller: Caller, convention: Convention, positions: list[int], expected: Answers
) -> CannotCompile:
    """Names each column whose reading, put in the data's own frame, changes an answer."""
    own = convention.own_rows(positions)
    if not agree(expected, caller.quietly(own)):
        return CannotCompile(UNSTEADY)
    read = convention.rows(positions).columns
    odd = [one.name for one in read if not agree(expected, caller.quietly(own.replacing([one])))]
    return CannotCompile(
        f"The model answers the data's own {listed(odd or convention.schema.names)} otherwise "
        "than the same values in a request. A request can give it float64, float32, int64, "
        "booleans, strings, unordered categoricals of those, whole seconds with no zone or in UTC, "
        "and NaN for a missing value. Give such columns one of these types, make the rest of the "
        "work, such as `pd.cut`, a step of the pipeline, and fit it again."
    )


def _simplified(caller: Caller, attempt: Attempt, loose: Convention) -> Convention:
    """With floats for integers, and without columns, where the model is indifferent."""

    def same(rows: Rows) -> bool:
        return agree(attempt.answers, caller.quietly(rows), tolerance=0)

    convention = attempt.convention
    # Floats take missing values and fractions.
    if loose != convention and same(loose.rows(attempt.positions)):
        convention = loose
    if convention.form != "frame" or len(convention.columns) > MOST_TRIED:
        return convention
    rows = convention.rows(attempt.positions)
    for own in rows.columns:
        fewer = rows._replace(columns=[other for other in rows.columns if other is not own])
        if not (fewer.columns and same(fewer)):
            continue
        # A flag that the data never raises, or raises to no effect, may yet be read.
        trap = Series(own.name, "object", [Tripwire()] * rows.size)
        is_flag = len({*convention.cells[own.name]}) <= MOST_CLOSED
        if not is_flag or same(rows.replacing([trap])):
            rows = fewer
    kept = {own.name for own in rows.columns}
    columns = [own for own in convention.columns if own.column.name in kept]
    return replace(convention, columns=columns)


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
