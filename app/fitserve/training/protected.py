"""Describes a model's protected columns: their bands, and the inputs that stand in for them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.evaluation.fairness import band_edges, groups_of
from fitserve.publishing.saving import TrainedModel
from fitserve.report.evidence import shuffled
from fitserve.schema.spellings import category_key
from fitserve.store.manifest import Protected
from fitserve.tasks.metrics import Floats, Integers
from fitserve.training.dataset import Dataset, value_codes

_MOST_ROWS = 50_000
_MOST_LEVELS = 50
_MOST_PROXIES = 5
_LEAST_TIE = 0.05
_BY_LUCK = 4
"""The standard errors by which chi-squared must pass what unrelated columns give."""


def with_protected(model: TrainedModel, data: Dataset, names: tuple[str, ...]) -> TrainedModel:
    """A retrain's table may lack one, which then stays protected and has no results."""
    protected = tuple(_described(name, data) for name in names)
    card = model.card.model_copy(update={"protected": protected})
    return replace(model, card=card, evidence=replace(model.evidence, protected=data.protected))


def _described(name: str, data: Dataset) -> Protected:
    if name not in data.protected:
        return Protected(name=name)
    rows = shuffled(len(data))[:_MOST_ROWS]
    edges = band_edges(cells := data.protected[name][rows])
    places, values = groups_of(cells, edges)
    groups = _levels(value_codes(np.array([*map(category_key, values)], object))[places])
    weights = np.ones(len(rows)) if data.target.weights is None else data.target.weights[rows]
    ties = {
        column.name: round(_cramers_v(groups, _levels(own[rows]), weights), 3)
        for column, own in zip(data.schema.columns, data.columns, strict=True)
        if column.type != "text"
    }
    strongest = sorted(ties, key=lambda each: -ties[each])[:_MOST_PROXIES]
    proxies = {each: ties[each] for each in strongest if ties[each] >= _LEAST_TIE}
    return Protected(name=name, edges=edges, proxies=proxies)


def _levels(values: NDArray[Any]) -> Integers:
    """Many numbers become their deciles, and the rarest of many categories one level."""
    if values.dtype.kind == "f" and len(np.unique(known := values[np.isfinite(values)])) > 10:
        deciles = np.searchsorted(np.quantile(known, np.arange(1, 10) / 10), values)
        values = np.where(np.isnan(values), -1, deciles)
    codes = value_codes(values)
    return np.minimum(np.argsort(np.argsort(-np.bincount(codes)))[codes], _MOST_LEVELS)


def _cramers_v(one: Integers, other: Integers, weights: Floats) -> float:
    """From 0 to 1, less what luck gives. It is 0 unless the tie is statistically significant."""
    table = np.zeros((one.max() + 1, other.max() + 1))
    np.add.at(table, (one, other), weights / weights.sum())
    expected = np.outer(table.sum(axis=1), table.sum(axis=0))
    rows = weights.sum() ** 2 / (weights**2).sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    excess = rows * ((table - expected) ** 2 / expected).sum() - freedom
    if not freedom or excess < _BY_LUCK * np.sqrt(2 * freedom):
        return 0
    return float(np.sqrt(excess / rows / (min(table.shape) - 1)))
