"""The vectors that an estimator's `predict`, `predict_proba` and `decision_function` give."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitserve.compiler.builder import Builder, Prediction, refusal
from fitserve.scoring.votes import Vote


def response_method(estimator: Any, methods: Sequence[str]) -> str:
    """The first of the methods that the estimator has."""
    return next(method for method in methods if hasattr(estimator, method))


def response(builder: Builder, estimator: Any, prediction: Prediction, method: str) -> int:
    """The slot of what a method gives. Of two classes' probabilities, it holds the second alone."""
    if method == "decision_function":
        if prediction.margins is None:
            raise refusal(estimator, "inside an estimator that calls its decision_function")
        return prediction.margins
    if method == "predict" and prediction.kind != "value":
        return builder.affine([vote(builder, prediction)], [estimator.classes_])
    if builder.size(prediction.answers) == 2:
        return builder.affine([prediction.answers], [[0, 1]])
    return prediction.answers


def vote(builder: Builder, prediction: Prediction) -> int:
    """The slot of a 1 for the predicted class, and a 0 for the others."""
    ranking, decision = prediction.ranking, prediction.decision
    if ranking is None and decision and decision.threshold is not None and not decision.strict:
        own = builder.affine([prediction.answers], np.eye(2)[[decision.positive]])
        ranking = at_least(builder, own, decision.threshold, decision.positive)
    return builder.add(Vote(sources=(prediction.answers if ranking is None else ranking,)))


def at_least(builder: Builder, score: int, threshold: float, positive: int = 1) -> int:
    """The ranking of two classes in which the positive one wins from the threshold up."""
    if positive == 0:
        return builder.affine([score], [[1], [0]], [0, threshold])
    return builder.affine([score], [[0], [1]], [np.nextafter(threshold, -np.inf), 0])


def by_margins(builder: Builder, margins: int) -> Prediction:
    """Labels only: the class of the largest margin or, of two, the second from above 0."""
    ranking = margins if builder.size(margins) > 1 else builder.affine([margins], [[0], [1]])
    return ranked(builder, Prediction("label", margins, margins, margins=margins), ranking)


def ranked(builder: Builder, prediction: Prediction, ranking: int) -> Prediction:
    """The prediction, with its class taken from a ranking. Any probabilities stay as they are."""
    answers = prediction.answers
    if prediction.kind == "label":
        answers = builder.add(Vote(sources=(ranking,)))
    return replace(prediction, answers=answers, ranking=ranking, decision=None)
