"""Measures answers against the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn import metrics

Floats = NDArray[np.float64]

_CHANCE = 3
"""How many standard errors from zero a correlation must be, not to be taken for luck."""


def row_losses(truth: NDArray[Any], answers: Floats) -> Floats:
    """Each row's log loss, or its squared error in a regression."""
    if answers.shape[1] == 1:
        return np.asarray((answers[:, 0] - truth) ** 2)
    given = answers[np.arange(len(truth)), truth]
    return np.asarray(-np.log(np.maximum(given, np.finfo(np.float64).eps)))


def clearly_lower(losses: Floats, others: Floats, errors: float) -> bool:
    """Whether the mean loss on the same rows is lower by more than so many standard errors."""
    gains = others - losses
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


def measure(
    truth: NDArray[Any],
    answers: Floats,
    predicted: NDArray[Any],
    positive: int | None,
    unscored: Sequence[int] = (),
) -> dict[str, float]:
    """The scores that these rows allow. F1 and AUC are means over the classes but `unscored`."""
    if answers.shape[1] == 1:
        scores = {
            "r2": metrics.r2_score(truth, predicted),
            "rmse": metrics.root_mean_squared_error(truth, predicted),
            "mae": metrics.mean_absolute_error(truth, predicted),
        }
    else:
        present = np.unique(truth)
        judged = np.setdiff1d(present, unscored) if positive is None else np.array([positive])
        judged = judged if len(judged) else present
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth, predicted, labels=judged, average="macro", zero_division=0
        )
        scores = {
            "accuracy": np.mean(truth == predicted),
            "log_loss": row_losses(truth, answers).mean(),
            "f1": f1,
            "mcc": metrics.matthews_corrcoef(truth, predicted),
        }
        if len(present) > 1:
            areas = [metrics.roc_auc_score(truth == index, answers[:, index]) for index in judged]
            scores["roc_auc"] = np.mean(areas)
        if positive is not None:
            scores |= {"precision": precision, "recall": recall}
    return {name: float(score) for name, score in scores.items() if np.isfinite(score)}


def baseline_answers(known: NDArray[Any], width: int, rows: int) -> Floats:
    """What can be said with no column at all: the share of each class, or the mean."""
    answer = [known.mean()] if width == 1 else np.bincount(known, minlength=width) / len(known)
    return np.tile(np.asarray(answer, dtype=np.float64), (rows, 1))


def beats(truth: NDArray[Any], answers: Floats, baseline: Floats) -> bool:
    """Whether the model is better than the baseline by more than luck.

    Accuracy cannot tell, since with skewed classes a useful model may never predict the small one.
    The loss can, unless class weights or a few wild values blur it: then the ranking decides.
    """
    losses, others = row_losses(truth, answers), row_losses(truth, baseline)
    if clearly_lower(losses, others, errors=2):
        return True
    if answers.shape[1] > 1:
        correlation = metrics.matthews_corrcoef(truth, answers.argmax(axis=1))
    else:
        correlation = spearmanr(truth, answers[:, 0])[0] if losses.sum() < others.sum() else 0
    return bool(correlation * np.sqrt(len(truth)) > _CHANCE)
