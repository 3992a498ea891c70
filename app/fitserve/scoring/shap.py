"""Exact SHAP values, for the plans that have them.

SHAP values add up as models do. So they are exact for a weighted sum of trees and linear heads. A
plan's margin is the last such sum, before the link that makes it an answer.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations
from typing import Any

from fitserve.scoring.explanations import Explainer
from fitserve.scoring.features import Element, Product, Scale
from fitserve.scoring.heads import Head
from fitserve.scoring.linear import Linear
from fitserve.scoring.outputs import OutputStep
from fitserve.scoring.steps import (
    Batch,
    Context,
    Credits,
    Floats,
    Runner,
    Step,
    columns_behind,
    needed,
)
from fitserve.scoring.trees import Trees, TreesRunner

_NOT_A_SUM = (
    "They exist for trees, linear models and sums of those, and not for a network, a kernel, a "
    "stack or a blend that averages after its link. `fitserve train --effort quick` fits a single "
    "model, which has them."
)
_MIXES_COLUMNS = (
    "It has features that mix several columns, as principal components do, and their credit cannot "
    "be divided exactly. `fitserve train --effort quick` fits a model without those."
)
_NO_COVERS = (
    "Its trees lack each node's share of the training rows, which formats 1 and 2 did not keep. "
    "Train or import it again."
)

Factors = tuple[int, ...]


class NoShap(Exception):
    """Says why a plan has no exact SHAP values, and what to do."""


def shap_explainer(context: Context, score: int, classes: int) -> Explainer:
    """Explains the margin behind a plan's score, or raises NoShap."""
    if context.schema.horizon:
        raise NoShap("A forecast is a table, and explain with no method gives each input's effect.")
    steps, margin = context.steps, score
    while not _is_sum(context, margin):
        if not isinstance(step := steps[margin], OutputStep) or not step.is_link:
            raise NoShap(_NOT_A_SUM)
        margin = step.sources[0]
    behind = {slot: steps[slot] for slot in needed(steps, [margin]) if slot in steps}
    if any(isinstance(step, Element) for step in behind.values()):
        raise NoShap(_NOT_A_SUM)
    heads = {
        slot: _exact(steps, step, context.runners[slot])
        for slot, step in behind.items()
        if isinstance(step, Head)
    }
    return Explainer(steps, context.runners, margin, classes, heads)


def _is_sum(context: Context, slot: int) -> bool:
    if not isinstance(step := context.steps[slot], OutputStep):
        return isinstance(step, Trees | Linear)
    is_linear = step.is_linear(sum(context.shapes[source].size for source in step.sources))
    return is_linear and all(_is_sum(context, source) for source in step.sources)


def _exact(steps: Mapping[int, Step], head: Head, runner: Runner) -> "_TreeShap | _LinearShap":
    mixing = {slot for slot in head.sources if columns_behind(steps, slot)[1:]}
    if isinstance(head, Linear):
        return _LinearShap(steps, head, runner, mixing)
    assert isinstance(runner, TreesRunner)
    if mixing:
        raise NoShap(_MIXES_COLUMNS)
    if runner.shap_work is None:
        raise NoShap(_NO_COVERS)
    return _TreeShap(runner, runner.shap_work)


class _TreeShap:
    def __init__(self, runner: TreesRunner, work: float) -> None:
        self._runner, self.work = runner, work

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        return self._runner.shap(batch, credit)


class _LinearShap:
    """A linear head's usual credits are exact, but for its products of several columns.

    There, the factors of the columns that are not yet known count as the mean of their product. A
    polynomial has that lower term among its inputs, and so has its mean.
    """

    def __init__(
        self, steps: Mapping[int, Step], head: Linear, runner: Runner, mixing: set[int]
    ) -> None:
        self._head, self._runner, self._mixing = head, runner, mixing
        self._means: dict[Factors, float] = {(): 1.0}
        self._products: dict[int, dict[int, Factors]] = {}
        """By its position, each product's factors for each column."""
        for position, (slot, mean) in enumerate(zip(head.sources, head.means, strict=False)):
            factors = step.sources if isinstance(step := steps.get(slot), Product) else (slot,)
            self._means[_joined([factors])] = mean
            if isinstance(step, Scale) and math.isnan(step.gap) and step.multiply:
                # A scaler after the polynomial stands between it and its factors.
                unscaled = (mean - step.add) / step.multiply * step.divide + step.subtract
                self._means.setdefault(step.sources, unscaled)
            if slot in mixing:
                self._products[position] = _by_column(steps, factors)
        for parts in self._products.values():
            if any(_joined(some) not in self._means for some in _subsets([*parts.values()])):
                raise NoShap(_MIXES_COLUMNS)
        self.work = runner.work + sum(0.01 * 3 ** len(own) for own in self._products.values())

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        usual = self._runner.explain(batch, baselines, credit)
        yield from ((slot, own) for slot, own in usual if slot not in self._mixing)
        for position, parts in self._products.items():
            slopes = credit @ self._head.weights[:, position]
            for column, own in parts.items():
                others = [factors for other, factors in parts.items() if other != column]
                yield column, slopes * sum(self._gains(batch, own, others))

    def _gains(self, batch: Batch, own: Factors, others: list[Factors]) -> Iterator[Any]:
        """What a column adds to a product after each set of the others, by Shapley's weights."""
        for known in _subsets(others):
            unknown = [factors for factors in others if factors not in known]
            before = self._means[_joined([own, *unknown])]
            after = self._means[_joined(unknown)] * math.prod(batch[slot] for slot in own)
            weight = 1 / (len(others) + 1) / math.comb(len(others), len(known))
            yield weight * (after - before) * math.prod(batch[at] for at in _joined(known))


def _by_column(steps: Mapping[int, Step], factors: Factors) -> dict[int, Factors]:
    parts: dict[int, Factors] = {}
    for slot in factors:
        column, *others = columns_behind(steps, slot)
        if others:
            raise NoShap(_MIXES_COLUMNS)
        parts[column] = (*parts.get(column, ()), slot)
    return parts


def _joined(parts: Sequence[Factors]) -> Factors:
    return tuple(sorted(chain(*parts)))


def _subsets(parts: Sequence[Factors]) -> Iterator[tuple[Factors, ...]]:
    return chain.from_iterable(combinations(parts, size) for size in range(len(parts) + 1))
