"""The arithmetic that the tasks' metrics share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.privacy import FEWEST_ROWS

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

LOSSES = frozenset({"log_loss", "rmse", "mae", "mase", "deviance", "cost"})
"""The metrics of which less is better."""
RATIO = "actual_to_expected"
"""The targets' total over the predictions'. It is best at 1."""
OF_POSITIVE = frozenset({"precision", "recall", "f1", "average_precision"})
"""The metrics that, of two classes, are the positive one's."""
SHARES = frozenset(
    {"selection_rate", "actual_rate", "error_rate", "false_positive_rate", "false_negative_rate"}
    | {"precision", "recall"}
)
"""Those of a task's `rates` that lie between 0 and 1."""

EPSILON = float(np.finfo(np.float64).eps)
"""The least probability that a loss takes, since that of 0 is infinite."""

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
    weights: Floats | None = field(default=None, kw_only=True)
    """How many times each row counts, if not once."""
    exposures: Floats | None = field(default=None, kw_only=True)
    """The time or volume that each row's truth is over, to which a baseline is proportional."""
    naive_errors: Floats | None = field(default=None, kw_only=True)
    """Of a forecast: what MASE divides each row's error by, or NaN."""
    seasonal_naive: Floats | None = field(default=None, kw_only=True)
    """Of a forecast: its baseline's answer for each row."""
    unlearnt: Floats | None = field(default=None, kw_only=True)
    """Of several labels: how many of each row's the task lacks. They count as missed."""

    @property
    def counts(self) -> Floats:
        """The weights, or 1 for each row."""
        return np.ones(len(self.truth)) if self.weights is None else self.weights

    def take(self, rows: NDArray[Any]) -> "Scored":
        return Scored(**{name: values[rows] for name, values in self._arrays().items()})

    @staticmethod
    def joined(parts: Sequence["Scored"]) -> "Scored":
        arrays = [part._arrays() for part in parts]
        return Scored(**{name: np.concatenate([own[name] for own in arrays]) for name in arrays[0]})

    def _arrays(self) -> dict[str, Any]:
        found = {each.name: getattr(self, each.name) for each in fields(Scored)}
        return {name: values for name, values in found.items() if values is not None}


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


def log_losses(given: Floats) -> Floats:
    """Of the probabilities that were given to what happened."""
    return np.asarray(-np.log(np.maximum(given, EPSILON)))


def summed(
    terms: Sequence[tuple[Integers, Any]], units: int, width: int, weights: Floats | None = None
) -> Floats:
    """Each term's values added up in its bins, as (unit, term, class). None counts the rows."""
    if weights is not None:
        terms = [(bins, weights if term is None else weights * term) for bins, term in terms]
    totals = [np.bincount(bins, term, units * width).reshape(-1, width) for bins, term in terms]
    return np.stack(totals, axis=1, dtype=np.float64)


def quantiles(values: Floats, levels: Any, weights: Floats | None = None) -> Any:
    """For each level, the least value at or below which that share of the weight lies."""
    return np.quantile(values, levels, method="inverted_cdf", weights=weights)


def auc(hits: NDArray[np.bool_], scores: Floats, weights: Any = 1.0) -> tuple[float, Floats]:
    """The chance that a hit outscores a miss, and what each row adds to that (DeLong's terms)."""
    levels = np.unique(scores, return_inverse=True)[1]
    of_hits, of_misses = np.bincount(levels, weights * hits), np.bincount(levels, weights * ~hits)
    hit_count, miss_count = of_hits.sum(), of_misses.sum()
    misses_below = (of_misses.cumsum() - of_misses / 2) / miss_count
    hits_above = 1 - (of_hits.cumsum() - of_hits / 2) / hit_count
    area = float((of_hits * misses_below).sum() / hit_count)
    as_hit, as_miss = (misses_below - area) / hit_count, (hits_above - area) / miss_count
    return area, weights * np.where(hits, as_hit[levels], as_miss[levels])


def average_precision(
    hits: NDArray[np.bool_], scores: Floats, weights: Floats
) -> tuple[float, Floats]:
    """The mean of the precisions at the hits' scores, and its slope by each row's weight."""
    levels, called, right = _from_the_top(hits, scores, weights)
    gained, precision = np.diff(right, prepend=0) / right[-1], right / called
    value = float(gained @ precision)
    # A row is called at its own level and at each lower one.
    as_miss = -(gained * precision / called)[::-1].cumsum()[::-1]
    as_hit = as_miss + (gained / called)[::-1].cumsum()[::-1] + (precision - value) / right[-1]
    return value, weights * np.where(hits, as_hit[levels], as_miss[levels])


def top_scored(hits: NDArray[np.bool_], scores: Floats, weights: Floats) -> tuple[TopScored, ...]:
    """For each share that has enough rows. Rows that tie at its edge count in proportion."""
    if not hits.any() or np.isnan(scores).any():
        return ()
    _, called, right = _from_the_top(hits, scores, weights)
    parts = [part for part in _TOP_SHARES if round(part * len(hits)) >= FEWEST_ROWS]
    # Whole rows, unless a weight is less than one.
    sizes = {part: round(part * called[-1], 0 if weights.min() >= 1 else 300) for part in parts}
    found = np.interp([*sizes.values()], np.append(0, called), np.append(0, right)).tolist()
    return tuple(
        TopScored(part, float(count / size), float(count / right[-1]))
        for (part, size), count in zip(sizes.items(), found, strict=True)
    )


def _from_the_top(
    hits: NDArray[np.bool_], scores: Floats, weights: Floats
) -> tuple[Integers, Any, Any]:
    """Each row's level, from the highest score down, and the rows and hits that reach each."""
    levels = np.unique(-scores, return_inverse=True)[1]
    return (
        levels,
        np.bincount(levels, weights).cumsum(),
        np.bincount(levels, weights * hits).cumsum(),
    )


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
