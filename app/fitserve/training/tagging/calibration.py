"""Turns several models' margins for each label into one probability, and finds the thresholds."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from fitserve.tasks.metrics import Floats, Integers, Scored, share
from fitserve.training.dataset import Target
from fitserve.training.recipe.sections import Threshold
from fitserve.training.validation.thresholds import Ranking, counts_at, threshold_for

_MOST_STEPS, _SETTLED = 30, 1e-2
_MOST_ROWS = 2_000
_PRIOR = 1.0
"""The precision with which a label's own numbers are drawn to those of all labels together."""
_KNOTS, _BINS = np.array([-40, -6, -3, -1.5, 0, 1.5, 3, 40]), 800
_STIFFNESS, _LEAST_SLOPE = 5, 0.02
"""How much more firmly the curve is drawn to a line. It always rises, to keep the scores' order."""
_LEVELS = np.arange(1, 100) / 100
_PLAINLY_NO = 0.001
_MACRO = 0.2
"""What macro F1 counts for in the choice of thresholds, where micro F1 counts for 1."""


class Calibration(NamedTuple):
    """A label's score is its shift plus each margin times its slope. A curve makes it log-odds."""

    slopes: Floats
    """(members, labels)"""
    shifts: Floats
    curve: Floats
    """(2, points), for all labels."""

    def answers(self, margins: Floats) -> Floats:
        """From (members, rows, labels) to (rows, labels)."""
        scores = np.einsum("ml,mrl->rl", self.slopes, margins) + self.shifts
        return np.asarray(expit(np.interp(scores, *self.curve)))


def calibrate(margins: Floats, target: Target) -> Calibration:
    """Platt's scaling on held-out margins. A rare label has few rows, so it leans on the others."""
    (rows, weights), members = _thinned(margins, target), len(margins)
    labels = np.arange(len(rows))[:, None]
    truth, inputs = target.truth[rows, labels], np.ones((*rows.shape, members + 2))
    usual = logit((target.counts @ target.truth + 0.5) / (len(target.truth) + 1))
    inputs[..., :members], inputs[..., members] = margins.T[labels, rows], usual[:, None]
    every = inputs.reshape(1, -1, members + 2), truth.reshape(1, -1), weights.ravel()
    [shared] = _logistic(*every, prior=np.eye(members + 2)[members])
    # Within one label, its usual log-odds are a constant like the last input.
    priors = np.tile(np.delete(shared, members), labels.shape)
    priors[:, -1] += shared[members] * usual
    inputs = np.delete(inputs, members, axis=2)
    own = _without_negative_slopes(inputs, truth, weights, priors)
    return Calibration(own[:, :-1].T, own[:, -1], _curve(np.matvec(inputs, own), truth, weights))


def _without_negative_slopes(inputs: Floats, truth: Any, weights: Floats, priors: Floats) -> Floats:
    """A member that errs by luck on held-out rows is left out, and not turned upside down.

    Or the model would be far worse than chance on its own rows, which look to a retrain as swapped.
    """
    found, is_used = _logistic(inputs, truth, weights, priors), np.ones(priors.shape, bool)
    while (is_negative := found[:, :-1] < 0).any():
        is_used[:, :-1] &= ~is_negative
        found = _logistic(inputs * is_used[:, None], truth, weights, priors * is_used)
    return found


def _thinned(margins: Floats, target: Target) -> tuple[Integers, Floats]:
    """For each label, the rows to fit on and their weights, as (labels, rows).

    In order of truth and margin, neighbours are alike. So one stands for a run of them, and the
    runs grow towards the many rows that plainly lack the label.
    """
    order = np.lexsort((-margins.sum(axis=0).T, ~target.truth.T))
    size = order.shape[1]
    edges = np.unique(np.geomspace(1, size + 1, _MOST_ROWS).round().astype(np.intp)) - 1
    weights = np.add.reduceat(target.counts[order], edges[:-1], axis=1)
    return order[:, (edges[:-1] + edges[1:]) // 2], weights


def _curve(scores: Floats, truth: Any, weights: Floats) -> Floats:
    """Log-odds are seldom a line: where taggers overlook a label, no score makes it certain."""
    grid = np.linspace(_KNOTS[0], _KNOTS[-1], _BINS + 1)
    bins = np.rint(np.interp(scores, grid[[0, -1]], [0, _BINS])).astype(np.intp).ravel()
    cases, hits = (
        np.bincount(bins, (weights * own).ravel(), _BINS + 1) / _STIFFNESS
        for own in (np.ones_like(truth), truth)
    )

    def stretches(x: Floats) -> Floats:
        low, high = _KNOTS[:-1], _KNOTS[1:]
        return np.column_stack([x[:, None].clip(low, high) - np.clip(0, low, high), x**0])

    line = np.append(np.ones(len(_KNOTS) - 1), 0)
    [found] = _logistic(stretches(grid)[None], hits / cases.clip(1e-300), cases, line)
    found[:-1] = found[:-1].clip(_LEAST_SLOPE)
    return np.array([_KNOTS, stretches(_KNOTS) @ found])


def _logistic(inputs: Floats, truth: Any, weights: Floats, prior: Floats) -> Floats:
    """Newton's method for many small regressions at once: `inputs` is (fits, rows, columns)."""
    found = prior + np.zeros(inputs.shape[::2])
    for _ in range(_MOST_STEPS):
        chances = expit(np.matvec(inputs, found))
        slopes = np.vecmat(weights * (chances - truth), inputs) + _PRIOR * (found - prior)
        curves = (inputs * (weights * chances * (1 - chances))[..., None]).mT @ inputs
        steps = np.linalg.solve(curves + _PRIOR * np.eye(found.shape[1]), slopes[..., None])[..., 0]
        found -= steps / np.maximum(1, np.abs(steps).max(axis=1, keepdims=True) / 2)
        if np.abs(steps).max() < _SETTLED:
            break
    return found


def ranking(scored: Scored) -> Ranking:
    """Of the answers for all labels together.

    The many that rightly and plainly say no count as one, and so do the labels too rare to learn.
    """
    is_kept = scored.truth | (scored.answers >= _PLAINLY_NO)
    rows, labels = is_kept.nonzero()
    missed = 0 if scored.unlearnt is None else scored.counts @ scored.unlearnt
    return Ranking(
        np.append(scored.truth[rows, labels], [False, True]),
        np.append(scored.answers[rows, labels], [_PLAINLY_NO, 0]),
        np.append(scored.counts[rows], [scored.counts @ (~is_kept).sum(axis=1), missed]),
    )


@np.errstate(all="ignore")
def thresholds(rule: Threshold, scored: Scored) -> Floats:
    """The one that was asked for, or else the best for micro F1, moved a little for each label.

    A label's own best is mostly luck. But F1 is best at about half its value, so the threshold of
    a hard label is lowered in proportion, and the more so the less it weighs in micro F1.
    """
    every, sizes = ranking(scored), scored.counts @ scored.truth
    if rule.given():
        return np.full(len(sizes), threshold_for(rule, every))
    called, right = counts_at(every, _LEVELS)
    # Smoothed, since the curve is nearly level at its top.
    micro = np.convolve(share(2 * right, called + sizes.sum()), np.ones(5) / 5, "same")
    said = scored.answers >= (best := _LEVELS[micro.argmax()])
    totals = sizes + scored.counts @ said
    own = share(2 * scored.counts @ (said & scored.truth), totals)
    pull = _MACRO / (_MACRO + totals / (totals.mean() or 1))
    return np.asarray(np.round(best * (1 - pull * (1 - share(own, micro.max())).clip(0, 0.5)), 3))
