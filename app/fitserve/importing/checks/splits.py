"""Do the data's rows fall through the trees as the training rows did?

Each split keeps the share of the training rows that went left. Later rows and weighted ones have
other shares too, so a difference alone shows nothing. An import is held back where another reading
of the data removes most of it.
"""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import quoted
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
        steps, self.trees, self._schema = imported.steps, trees, imported.rows.schema
        self.sample = slice(None, None, len(imported.rows.positions) // LIMITS.rows + 1)
        slots = [
            slot
            for slot in trees.sources
            if all(isinstance(steps[at], Feature) for at in needed(steps, [slot]) if at in steps)
        ]
        slots = slots if slots == [*trees.sources[: len(slots)]] else []
        self.matrix = Batch(steps, [own[self.sample] for own in imported.rows.columns]).matrix(
            slots
        )
        self.columns = [self._schema.columns[columns_behind(steps, at)[0]] for at in slots]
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
        low, high = trees.missing or (np.inf, np.inf)
        while len(nodes):
            reached += np.bincount(nodes, (np.ones(len(matrix)) * weights)[rows], size)
            going = (trees.input[nodes] >= 0) & (trees.input[nodes] < matrix.shape[1])
            nodes, rows = nodes[going], rows[going]
            x = matrix[rows, trees.input[nodes]]
            left = x <= trees.threshold[nodes]
            left |= np.isin(nodes * 2.0**31 + np.floor(x), trees.members @ [2**31, 1])
            left = np.where(np.isnan(x) | ((low <= x) & (x <= high)), trees.gap_left[nodes], left)
            nodes = np.where(left, trees.left[nodes], trees.right[nodes])
        both = np.where(np.isnan(self._shares), 0, reached[trees.left] + reached[trees.right])
        shares = np.array([reached[trees.left] / both.clip(1e-9), self._shares]).clip(0, 1)
        # The arcsine gives every share the same variance.
        return np.array([both, np.nan_to_num(np.subtract(*2 * np.arcsin(np.sqrt(shares))) ** 2)])

    def is_clearly_closer(self, near: float, nodes: Any) -> bool:
        """Whether a distance is well below the one that the data has at these splits."""
        far, rows = mean(self.plain, nodes), min(self.plain[0, nodes].sum(), len(self.matrix))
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
    rows, each = distances[:, nodes]
    return float(rows @ each / rows.sum()) if rows.any() else np.nan


def other_missing_value(imported: Imported) -> Iterator[Finding]:
    """XGBoost takes the zeros of a sparse matrix for missing, and no file keeps its `missing`."""
    is_xgboost = imported.booster and imported.booster.library == "xgboost"
    if not (is_xgboost and (splits := Splits.of(imported))) or splits.trees.missing:
        return
    known = splits.matrix[np.isfinite(splits.matrix)]
    for value in dict.fromkeys([0, known.min(initial=0), known.max(initial=0)]):
        other = splits.distances(np.where(splits.matrix == value, np.nan, splits.matrix))
        changed = (other[1] != splits.plain[1]) & (
            splits.trees.gap_left != (value <= splits.trees.threshold)
        )
        if splits.is_clearly_closer(mean(other, changed), changed):
            cause = "on a sparse matrix" if value == 0 else f"with missing={value:.9g}"
            message = (
                f"the data's rows fall through its trees as the training rows did only if "
                f"{value:.9g} is a missing value, so it seems to have been fitted {cause}. If so, "
                f"import it with --missing {value:.9g}"
            )
            yield Finding("missing_value", message, action="hold back")
            return


def numbers_as_codes(imported: Imported) -> Iterator[Finding]:
    if not (splits := Splits.of(imported)):
        return
    listed_codes = {
        imported.data.heading(o.partition("=")[0]) for o in imported.options.codes if "=" in o
    }
    for at, values, points in splits.inputs():
        name, nodes, distinct = splits.columns[at].name, splits.trees.input == at, np.unique(values)
        if name in listed_codes or (distinct % 1).any() or len(distinct) > LIMITS.most_codes:
            continue
        fits_codes = points[0] >= -1 and points[-1] <= len(distinct) - 1
        if name in imported.codes or (distinct[0] == 0 and distinct[-1] == len(distinct) - 1):
            # They are codes already. The other columns show how close the right order would be.
            is_category = name in imported.codes or (
                fits_codes and nodes[splits.trees.members[:, 0]].any()
            )
            near = mean(splits.plain, ~nodes) + LIMITS.usual_distance if is_category else np.nan
        elif fits_codes and isinstance(splits.columns[at], NumberColumn):
            ranked = splits.matrix.copy()
            ranked[np.isfinite(ranked[:, at]), at] = distinct.searchsorted(values)
            near = mean(splits.distances(ranked), nodes) + LIMITS.usual_distance
        else:
            continue
        if splits.is_clearly_closer(near, nodes):
            sign = f"its splits on {quoted(name)} part the data's rows unlike the training rows"
            yield as_codes(name, sign)


def other_scale(imported: Imported) -> Iterator[Finding]:
    """Later rows may lie beyond every threshold too, but they are of the same size."""
    splits = Splits.of(imported)
    for at, values, points in splits.inputs() if splits else ():
        distinct, column = np.unique(values), splits.columns[at]
        below = distinct.searchsorted(points, side="right")
        beyond = max(below[0], len(distinct) - below[-1]) >= LIMITS.beyond * len(distinct)
        idle = len({*below.tolist()} - {0, len(distinct)}) <= len(points) / 3
        if (
            beyond
            and idle
            and len(values) >= LIMITS.scale_rows
            and isinstance(column, NumberColumn)
        ):
            size, sizes = np.median(abs(values)), abs(points)
            is_far = not sizes.min() / LIMITS.other_size < size < sizes.max() * LIMITS.other_size
            if is_far and len(distinct) > 1 < len(points):
                yield Finding(
                    "other_scale",
                    f"its trees split {quoted(column.name)} on another scale than the data's. If "
                    "you scaled or encoded that before fitting, make it a step of the pipeline, or "
                    "give --data and send requests with the values that it was fitted on",
                    column.name,
                    action="hold back",
                )
