"""Do the data's rows fall through the trees as the training rows did?

Each split keeps the share of the training rows that went left. Later rows and weighted ones have
other shares too, so a difference alone shows nothing. An import is held back where another reading
of the data removes most of it.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, Self

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import listed, quoted
from fitserve.importing.checks.inputs import as_codes
from fitserve.importing.checks.thresholds import LIMITS
from fitserve.importing.imported import Imported
from fitserve.schema.columns import NumberColumn
from fitserve.scoring.features import Feature
from fitserve.scoring.steps import Batch, Floats, columns_behind, needed
from fitserve.scoring.trees import Trees


class Splits:
    """A model's first trees, and a sample of the numbers that they are given, as `matrix`."""

    def __init__(self, imported: Imported, trees: Trees) -> None:
        steps, rows, self.trees = imported.steps, imported.rows, trees

        def is_number(slot: int) -> bool:
            return all(
                isinstance(steps[at], Feature) for at in needed(steps, [slot]) if at in steps
            )

        slots = [*takewhile(is_number, trees.sources)]
        self.sample = slice(None, None, len(rows.positions) // LIMITS.rows + 1)
        self.matrix = Batch(steps, [own[self.sample] for own in rows.columns]).matrix(slots)
        self.columns = [rows.schema.columns[columns_behind(steps, at)[0]] for at in slots]
        # A split's value is the mean of its children's, weighted by their training rows.
        right = trees.value[trees.right]
        apart = trees.value[trees.left] - right
        with np.errstate(all="ignore"):
            share = np.vecdot(trees.value - right, apart) / np.vecdot(apart, apart)
        self._shares = np.where(trees.input >= 0, share.clip(0, 1), np.nan)
        self.plain = self.distances(self.matrix)

    @classmethod
    def of(cls, imported: Imported) -> Self | None:
        heads = (step for step in imported.steps.values() if isinstance(step, Trees))
        return next((cls(imported, trees) for trees in heads), None)

    def distances(self, matrix: Floats, weights: Any = 1.0, count: int = LIMITS.trees) -> Floats:
        """For each split, the rows that reach it, and how far their share is from training's."""
        trees, size = self.trees, len(self.trees.input)
        nodes = trees.roots[:count].repeat(len(matrix))
        rows, reached = np.arange(len(nodes)) % len(matrix), np.zeros(size)
        weights, members = np.ones(len(matrix)) * weights, trees.members @ [2**31, 1]
        low, high = trees.missing or (np.inf, np.inf)
        while len(nodes):
            reached += np.bincount(nodes, weights[rows], size)
            going = (trees.input[nodes] >= 0) & (trees.input[nodes] < matrix.shape[1])
            nodes, rows = nodes[going], rows[going]
            x = matrix[rows, trees.input[nodes]]
            left = x <= trees.threshold[nodes]
            left |= np.isin(nodes * 2.0**31 + np.floor(x), members)
            left = np.where(np.isnan(x) | ((low <= x) & (x <= high)), trees.gap_left[nodes], left)
            nodes = np.where(left, trees.left[nodes], trees.right[nodes])
        both = np.where(np.isnan(self._shares), 0, reached[trees.left] + reached[trees.right])
        shares = np.array([reached[trees.left] / both.clip(1e-9), self._shares]).clip(0, 1)
        # The arcsine gives every share the same variance.
        return np.array([both, np.nan_to_num(np.subtract(*2 * np.arcsin(np.sqrt(shares))) ** 2)])

    def is_clearly_farther(self, nodes: Any, near: float) -> bool:
        """Whether the data's distance at these splits is well above another."""
        far, rows = mean(self.plain, nodes), min(self.plain[0, nodes].sum(), len(self.matrix))
        near += LIMITS.usual_distance
        return bool(far > LIMITS.closer * near and rows * (far - near) > LIMITS.evidence)

    def inputs(self) -> Iterator[tuple[int, Floats, Floats]]:
        """Each input that is split: its position, its values, and the thresholds or categories."""
        trees = self.trees
        for at, values in enumerate(self.matrix.T):
            points = trees.threshold[(trees.input == at) & (abs(trees.threshold) < 1e30)]
            points = np.union1d(points, trees.members[trees.input[trees.members[:, 0]] == at, 1])
            if len(points) and len(values := values[np.isfinite(values)]):
                yield at, values, points


def mean(distances: Floats, nodes: Any = slice(None)) -> float:
    """The distance of a row at these splits, less what chance would give."""
    rows, each = distances[:, nodes]
    return (
        max(float(rows @ each - np.count_nonzero(rows)) / rows.sum(), 0) if rows.any() else np.nan
    )


def other_missing_value(imported: Imported) -> Iterator[Finding]:
    """XGBoost takes the zeros of a sparse matrix for missing, and no file keeps its `missing`."""
    is_xgboost = imported.booster and imported.booster.library == "xgboost"
    if not (is_xgboost and (splits := Splits.of(imported))) or splits.trees.missing:
        return
    trees, known = splits.trees, splits.matrix[np.isfinite(splits.matrix)]
    for value in dict.fromkeys([0, known.min(initial=0), known.max(initial=0)]):
        marked = splits.matrix == value
        other = splits.distances(np.where(marked, np.nan, splits.matrix))
        # Only these splits send the value and a missing one different ways.
        nodes = np.isin(trees.input, np.flatnonzero(marked.sum(axis=0) >= LIMITS.sentinel_rows))
        nodes &= (trees.gap_left != (value <= trees.threshold)) & (other[1] != splits.plain[1])
        if splits.is_clearly_farther(nodes, mean(other, nodes)):
            cause = f"with missing={value:.9g}" if value else "on a sparse matrix"
            message = (
                "the data's rows fall through its trees as the training rows did only if "
                f"{value:.9g} is a missing value, so it seems to have been fitted {cause}. If so, "
                f"import it with --missing {value:.9g}"
            )
            yield Finding("missing_value", message, action="hold back")


def numbers_as_codes(imported: Imported) -> Iterator[Finding]:
    if not (splits := Splits.of(imported)):
        return
    unlisted = {imported.data.heading(own) for own in imported.options.codes if "=" not in own}
    for at, values, points in splits.inputs():
        column, nodes, distinct = splits.columns[at], splits.trees.input == at, np.unique(values)
        if len(distinct) > LIMITS.codes or not splits.is_clearly_farther(nodes, 0):
            continue
        is_whole = isinstance(column, NumberColumn) and not (distinct % 1).any()
        takes_codes = is_whole and points[0] >= -1 and points[-1] <= len(distinct) - 1
        if takes_codes and not np.array_equal(distinct, range(len(distinct))):
            ranked = splits.matrix.copy()
            ranked[np.isfinite(ranked[:, at]), at] = distinct.searchsorted(values)
            near = mean(splits.distances(ranked), nodes)
        elif column.name in unlisted or (takes_codes and nodes[splits.trees.members[:, 0]].any()):
            # They are codes already. The other columns show how close the right order would be.
            near = mean(splits.plain, ~nodes)
        else:
            continue
        if near < LIMITS.fitting_distance and splits.is_clearly_farther(nodes, near):
            sign = f"its splits on {quoted(column.name)} part the data unlike the training rows"
            yield as_codes(column.name, sign)


def other_scale(imported: Imported) -> Iterator[Finding]:
    """Later rows may lie beyond every threshold too, but they are of the same size."""
    if not (splits := Splits.of(imported)):
        return
    beyond, far = [], False
    for at, values, points in splits.inputs():
        if isinstance(splits.columns[at], NumberColumn) and _misses(points, values):
            beyond.append(splits.columns[at].name)
            low, high = abs(points).min() / LIMITS.other_size, abs(points).max() * LIMITS.other_size
            far |= len(points) > 1 and not low < np.median(abs(values)) < high
    message = (
        f"{'its' if far else 'The'} trees split {listed(beyond)} on another scale than the data's. "
        "If you scaled or encoded that before fitting, make it a step of the pipeline, or give "
        "--data and send requests with the values that it was fitted on."
    )
    if beyond:
        yield Finding("other_scale", message, action="hold back" if far else "note")


def _misses(points: Floats, values: Floats) -> bool:
    """Whether nearly all values lie beyond the thresholds, and most of those part no two."""
    distinct = np.unique(values)
    below = distinct.searchsorted(points, side="right")
    beyond = max(below[0], len(distinct) - below[-1]) / len(distinct)
    is_idle = len({*below.tolist()} - {0, len(distinct)}) <= len(points) / 3
    is_shown = len(values) >= LIMITS.scale_rows and len(distinct) > 1
    return bool(is_shown and is_idle and beyond >= LIMITS.beyond)
