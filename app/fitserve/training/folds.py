"""Deals rows into folds, so that no row is scored by a model that saw a copy of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

FOLDS = 5

Positions = NDArray[np.intp]

_FEW_VALUES = 20


@dataclass(frozen=True)
class Folds:
    """Some rows of the data, and the fold of each."""

    rows: Positions
    fold: Positions
    grouped: bool

    def inside(self, *folds: int) -> Positions:
        return self.rows[np.isin(self.fold, folds)]

    def outside(self, *folds: int) -> Positions:
        return self.rows[~np.isin(self.fold, folds)]

    def sample(self, size: int, strata: Positions) -> tuple[Positions, "Folds"]:
        """About so many of the rows, and their folds by position among them.

        A small class keeps up to 100 rows.
        """
        classes = strata[self.rows]
        sizes = np.bincount(classes)
        floor = min(100, size // len(sizes))
        shares = np.maximum(size / len(self.rows), floor / np.maximum(sizes, 1))
        taken = np.random.default_rng(0).random(len(self.rows)) < shares[classes]
        return self.rows[taken], Folds(np.arange(taken.sum()), self.fold[taken], self.grouped)


def deal(columns: list[NDArray[Any]], strata: Positions, rows: Positions) -> Folds:
    """Spread each class evenly over the folds, with equal rows together."""
    random = np.random.default_rng(0)
    codes = [value_codes(column[rows]) for column in columns]
    groups = _equal_rows(codes)
    has_text = any(column.dtype == object for column in columns)
    if groups.max() < 2 * FOLDS or (not has_text and _is_coarse(codes, groups, random)):
        groups = np.arange(len(rows))
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    order = np.lexsort((random.random(len(first)), -sizes, strata[rows][first]))
    fold = np.empty(len(first), dtype=np.intp)
    fold[order] = np.arange(len(first)) % FOLDS
    return Folds(rows, fold[groups], grouped=len(first) < len(rows))


def value_codes(values: NDArray[Any]) -> Positions:
    """Equal values, gaps too, get equal numbers, counted from 0 in order of appearance."""
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0], dtype=np.intp)


def _equal_rows(codes: list[Positions]) -> Positions:
    groups = codes[0]
    for column in codes[1:]:
        groups = value_codes(groups * (column.max() + 1) + column)
    return groups


def _is_coarse(codes: list[Positions], groups: Positions, random: np.random.Generator) -> bool:
    """Whether most rows repeat because the columns have few values, and not by being copied."""
    if groups.max() >= len(groups) / 2:
        return False
    if all(column.max() < _FEW_VALUES for column in codes):
        return True
    by_chance = _equal_rows([random.permutation(column) for column in codes])
    return bool(by_chance.max() < len(groups) / 2)
