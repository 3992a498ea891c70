"""The arithmetic that the tasks' metrics share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.privacy import FEWEST_ROWS

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

LOSSES = frozenset({"log_loss", "rmse", "mae", "cost"})
"""The metrics of which less is better."""
OF_POSITIVE = frozenset({"precision", "recall", "f1", "average_precision"})
"""The metrics that, of two classes, are the positive one's."""

_TOP_SHARES = (0.01, 0.05, 0.1)


@dataclass(frozen=True)
class Scored:
    """A model's answers for labelled rows."""

    truth: NDArray[Any]
    """Each row's class index, or its value in a regression."""
    answers: Floats
    """For each row, each class's probability (NaN from a model with none), or the one value."""
    predicted: NDArray[Any]
    """Like `truth`, as the model decided."""

    def take(self, rows: NDArray[Any]) -> "Scored":
        return Scored(self.truth[rows], self.answers[rows], self.predicted[rows])


@dataclass(frozen=True)
class TopScored:
    """What is found by acting on only this share of the rows: those likeliest to be positive."""

    share: float
    precision: float
    recall: float


def finite(scores: dict[str, Any]) -> dict[str, float]:
    return {name: float(score) for name, score in scores.items() if np.isfinite(score)}


def share(part: Any, whole: Any) -> Any:
    return np.where(whole > 0, part / whole, 0.0)


def summed(terms: Sequence[tuple[Integers, Any]], units: int, width: int) -> Floats:
    """Each term's values added up in its bins, as (unit, term, class). None counts the rows."""
    totals = [np.bincount(bins, term, units * width).reshape(-1, width) for bins, term in terms]
    return np.stack(totals, axis=1, dtype=np.float64)


def auc(hits: NDArray[np.bool_], scores: Floats) -> tuple[float, Floats]:
    """The chance that a hit outscores a miss, and what each row adds to that (DeLong's terms)."""
    levels = np.unique(scores, return_inverse=True)[1]
    of_hits, of_misses = np.bincount(levels, hits), np.bincount(levels, ~hits)
    hit_count, miss_count = of_hits.sum(), of_misses.sum()
    misses_below = (of_misses.cumsum() - of_misses / 2) / miss_count
    hits_above = 1 - (of_hits.cumsum() - of_hits / 2) / hit_count
    area = float((of_hits * misses_below).sum() / hit_count)
    as_hit, as_miss = (misses_below - area) / hit_count, (hits_above - area) / miss_count
    return area, np.where(hits, as_hit[levels], as_miss[levels])


def average_precision(hits: NDArray[np.bool_], scores: Floats) -> tuple[float, Floats]:
    """The mean of the precisions at the hits' scores, and its slope by each row's weight."""
    levels, called, right = _from_the_top(hits, scores)
    gained, precision = np.diff(right, prepend=0) / right[-1], right / called
    value = float(gained @ precision)
    # A row is called at its own level and at each lower one.
    as_miss = -(gained * precision / called)[::-1].cumsum()[::-1]
    as_hit = as_miss + (gained / called)[::-1].cumsum()[::-1] + (precision - value) / right[-1]
    return value, np.where(hits, as_hit[levels], as_miss[levels])


def top_scored(hits: NDArray[np.bool_], scores: Floats) -> tuple[TopScored, ...]:
    """For each share that has enough rows. Rows that tie at its edge count in proportion."""
    if not hits.any() or np.isnan(scores).any():
        return ()
    _, called, right = _from_the_top(hits, scores)
    sizes = {part: round(part * len(hits)) for part in _TOP_SHARES}
    found = np.interp([*sizes.values()], np.append(0, called), np.append(0, right)).tolist()
    return tuple(
        TopScored(part, count / size, count / int(hits.sum()))
        for (part, size), count in zip(sizes.items(), found, strict=True)
        if size >= FEWEST_ROWS
    )


def _from_the_top(hits: NDArray[np.bool_], scores: Floats) -> tuple[Integers, Any, Any]:
    """Each row's level, from the highest score down, and the rows and hits that reach each."""
    levels = np.unique(-scores, return_inverse=True)[1]
    return levels, np.bincount(levels).cumsum(), np.bincount(levels, hits).cumsum()


def clearly_lower(losses: Floats, others: Floats, errors: float) -> bool:
    """Whether the mean loss on the same rows is lower by more than so many standard errors."""
    gains = others - losses
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


@np.errstate(all="ignore")
def rank_correlation(first: Floats, second: Floats) -> float:
    """Spearman's, or 0 if either is constant."""
    return float(np.nan_to_num(np.corrcoef(_ranks(first), _ranks(second))[0, 1]))


def _ranks(values: Floats) -> Floats:
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[levels])
