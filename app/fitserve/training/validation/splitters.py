"""Splitters say which rows to fit on and which to hold out. Nothing else knows how they chose."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from fitserve.errors import CannotTrain, quoted
from fitserve.training.dataset import MIN_ROWS, Dataset, Positions, Structure, Target, value_codes
from fitserve.training.recipe.sections import Split

FOLDS = 5
FEWEST_PARTS = 3
"""With fewer groups or times, none would be left to choose a model on within a fold."""

_FEW_VALUES = 20


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows to fit on, in the order that gradient descent takes them, and the rows to test."""

    train: Positions
    test: Positions

    @property
    def as_split(self) -> str:
        """The method of scores that it alone gave."""
        sizes = f"{len(self.train):,} rows to fit and {len(self.test):,} to test"
        return f"a fixed split, with {sizes}"

    def among(self, rows: Positions) -> "Fold":
        """What is left of the fold in a sample, by position in that sample."""
        return Fold(*(np.flatnonzero(np.isin(rows, part)) for part in (self.train, self.test)))


class Splitter(Protocol):
    """A kind of cross-validation. No row is tested in two folds, and some may be tested in none."""

    @property
    def method(self) -> str:
        """Such as '5-fold cross-validation'."""

    def folds(self) -> list[Fold]: ...

    def inner_folds(self, outer: int | None, *, few: bool) -> list[Fold]:
        """Folds to choose a model by, within one fold's training rows or, for None, all rows.

        With `few`, rows are plenty, and fewer fits are enough.
        """


@dataclass(frozen=True)
class KFold:
    """Each row is in one part, and each part is held out once.

    Nested cross-validation over five folds would take 25 fits for each candidate. Here the inner
    parts are the outer ones, so the fit that leaves out parts 1 and 2 serves the choice for both,
    and 15 fits do the same work. With plenty of rows a part's two neighbours are enough, and 5 do.
    """

    rows: Positions
    part: Positions
    method: str

    def folds(self) -> list[Fold]:
        return [self._fold(part, part) for part in range(self._count)]

    def inner_folds(self, outer: int | None, *, few: bool) -> list[Fold]:
        count = self._count
        if outer is None:
            return [self._fold(part, (part + few) % count) for part in range(count)]
        distances = (1, -1) if few else range(1, count)
        return [self._fold((outer + distance) % count, outer) for distance in distances]

    @property
    def _count(self) -> int:
        return int(self.part.max()) + 1

    def _fold(self, tested: int, unused: int) -> Fold:
        train = self.rows[(self.part != tested) & (self.part != unused)]
        return Fold(train, self.rows[self.part == tested])


@dataclass(frozen=True)
class ForwardFolds:
    """The parts follow each other in time. Each of the later half is tested on all before it."""

    rows: Positions
    part: Positions

    @property
    def method(self) -> str:
        return f"{len(self._tested)}-fold cross-validation, forward in time"

    def folds(self) -> list[Fold]:
        return [self._fold(part) for part in self._tested]

    def inner_folds(self, outer: int | None, *, few: bool) -> list[Fold]:
        if outer is None:
            return self.folds()
        part = self._tested[outer]
        earlier = range(max(1, part - (2 if few else 4)), part)
        return [self._fold(each) for each in earlier] or [_halved(self.rows[self.part == 0])]

    @property
    def _tested(self) -> range:
        count = int(self.part.max()) + 1
        return range(count // 2, count)

    def _fold(self, part: int) -> Fold:
        return Fold(self.rows[self.part < part], self.rows[self.part == part])


@dataclass(frozen=True)
class PanelFolds:
    """Each part's groups are tested in the last periods, on other groups' rows from before them."""

    rows: Positions
    part: Positions
    period: Positions

    @classmethod
    def of(cls, rows: Positions, groups: Positions, times: Positions) -> "PanelFolds":
        period = time_parts(times)
        is_tested = np.isin(groups, groups[period >= _late(period)])
        part = assign_parts(groups, is_tested.astype(np.intp), np.random.default_rng(0))
        return cls(rows, part, period)

    @property
    def method(self) -> str:
        return f"{len(self.folds())}-fold cross-validation, by whole groups and forward in time"

    def folds(self) -> list[Fold]:
        late = self.period >= _late(self.period)
        owns = (self.part == part for part in range(FOLDS))
        folds = (Fold(self.rows[~own & ~late], self.rows[own & late]) for own in owns)
        return [fold for fold in folds if len(fold.train) > 1 and len(fold.test)]

    def inner_folds(self, outer: int | None, *, few: bool) -> list[Fold]:
        if outer is None:
            return self.folds()
        rows = self.folds()[outer].train
        kept = np.isin(self.rows, rows)
        return PanelFolds(rows, self.part[kept], self.period[kept]).folds() or [_halved(rows)]


def _late(period: Positions) -> int:
    """Where the last quarter of the periods, or a little more, begins."""
    return (int(period.max()) + 1) * 3 // 4


def _halved(rows: Positions) -> Fold:
    """The last resort, where the rows' own groups or times give no fold."""
    return Fold(rows[::2], rows[1::2])


def splitter_for(data: Dataset, structure: Structure, rows: Positions | None = None) -> Splitter:
    """The folds of these rows, or of all, that the structure calls for."""
    rows = np.arange(len(data)) if rows is None else rows
    if structure.keys is None:
        return random_folds(data.columns, data.target.strata, rows)
    if structure.validation.kind == "time":
        return ForwardFolds(rows, time_parts(structure.keys[rows]))
    groups = value_codes(structure.keys[rows])
    if structure.times is not None:
        return PanelFolds.of(rows, groups, structure.times[rows])
    part = assign_parts(groups, data.target.strata[rows], np.random.default_rng(0))
    return KFold(rows, part, f"{part.max() + 1}-fold cross-validation, with whole groups held out")


def random_folds(columns: list[NDArray[Any]], strata: Positions, rows: Positions) -> KFold:
    """No row is scored by a model that saw a copy of it."""
    random = np.random.default_rng(0)
    groups = row_groups(columns, rows, random)
    method = f"{FOLDS}-fold cross-validation"
    method += ", with equal rows in one fold" if groups.max() + 1 < len(rows) else ""
    return KFold(rows, assign_parts(groups, strata[rows], random), method)


def row_groups(
    columns: list[NDArray[Any]], rows: Positions, random: np.random.Generator
) -> Positions:
    """Each row's group: the copies of it, or itself alone."""
    groups = _equal_rows(value_codes(column[rows]) for column in columns)
    has_text = any(column.dtype == object for column in columns)
    if groups.max() < 2 * FOLDS or (not has_text and _is_coarse(columns, rows, groups, random)):
        return np.arange(len(rows))
    return groups


def assign_parts(groups: Positions, strata: Positions, random: np.random.Generator) -> Positions:
    """Each row's part. Groups stay whole, and each class and size of them is spread evenly."""
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    order = np.lexsort((random.random(len(first)), -sizes, strata[first]))
    part = np.empty(len(first), dtype=np.intp)
    part[order] = np.arange(len(first)) % FOLDS
    return part[groups]


def outsized(groups: Positions) -> NDArray[np.bool_]:
    """The rows of a group that is more than a fold, and dwarfs the usual one."""
    sizes = np.bincount(groups)
    is_outsized = (sizes > len(groups) / FOLDS) & (sizes > 10 * np.median(sizes))
    return np.asarray(is_outsized[groups])


def time_parts(times: Positions) -> Positions:
    """Each row's tenth of the table, in time. Rows of one time stay together, so some merge."""
    earlier = np.searchsorted(np.sort(times), times)
    return np.unique(earlier * 2 * FOLDS // len(times), return_inverse=True)[1]


def sample_rows(rows: Positions, size: int, strata: Positions) -> Positions:
    """About so many of the rows. A small class keeps up to 100."""
    classes = strata[rows]
    sizes = np.bincount(classes)
    floor = min(100, size // len(sizes))
    shares = np.maximum(size / len(rows), floor / np.maximum(sizes, 1))
    return rows[np.random.default_rng(0).random(len(rows)) < shares[classes]]


def _equal_rows(codes: Iterator[Positions]) -> Positions:
    groups = next(codes)
    while groups.max() + 1 < len(groups) and (column := next(codes, None)) is not None:
        groups = value_codes(groups * (column.max() + 1) + column)
    return groups


def _is_coarse(
    columns: list[NDArray[Any]], rows: Positions, groups: Positions, random: np.random.Generator
) -> bool:
    """Whether most rows repeat because the columns have few values, and not by being copied."""
    if groups.max() >= len(groups) / 2:
        return False
    codes = [value_codes(column[rows]) for column in columns]
    if all(column.max() < _FEW_VALUES for column in codes):
        return True
    by_chance = _equal_rows(random.permutation(column) for column in codes)
    return bool(by_chance.max() < len(groups) / 2)


def fixed_split(target: Target, split: Split) -> Fold:
    """A recipe's `[split]`: one fold, whose training part is all that the served model sees."""
    rows = np.arange(len(target.truth))
    if split.first:
        train, test = rows[: split.first], rows[split.first :]
    else:
        strata = target.strata if split.stratify else None
        try:
            train, test = train_test_split(
                rows, test_size=split.test, random_state=split.seed, stratify=strata
            )
        except ValueError as error:
            raise CannotTrain(f"The [split] cannot be made. {error}") from None
    if len(train) < MIN_ROWS or len(test) < 2:
        raise CannotTrain(
            f"The [split] leaves {len(train):,} rows to fit and {len(test):,} to test, and they "
            f"must be at least {MIN_ROWS} and 2. Change its size."
        )
    fitted = zip(target.task.classes, target.task.measures(target.truth[train]), strict=False)
    if absent := [str(label) for label, rows in fitted if not rows.any()]:
        raise CannotTrain(
            f"The [split] leaves no row of the class {quoted(absent[0])} to fit on. "
            "Give 'test' with stratify = true."
        )
    return Fold(train, test)
