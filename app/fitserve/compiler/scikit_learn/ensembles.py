"""Compiles the estimators that combine or change others' answers, as calibration does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier

from fitserve.compiler import internals
from fitserve.compiler.builder import (
    Block,
    Builder,
    Prediction,
    at_least,
    by_margins,
    ranked,
    refusal,
    response,
    response_method,
    vote,
)
from fitserve.compiler.dispatch import invert, predict
from fitserve.compiler.scikit_learn.linear_models import side_by_side
from fitserve.scoring.decision import Decision
from fitserve.scoring.functions import Apply, Bounds, Interpolation
from fitserve.scoring.links import Link
from fitserve.scoring.outputs import Average

_EPSILON = float(np.finfo(np.float64).eps)


def _averaged(builder: Builder, slots: Sequence[int], weights: Any = None) -> int:
    weights = [1.0] * len(slots) if weights is None else weights
    return slots[0] if len(slots) == 1 else builder.add(Average(sources=slots, weights=weights))


def _against_the_rest(builder: Builder, step: Any, block: Block) -> Prediction:
    if step.multilabel_:
        raise refusal(step, "with several labels a row")
    members = [predict(builder, each, block) for each in step.estimators_]
    if any(member.kind == "value" for member in members):
        raise refusal(step, "around a regressor")

    def responses(method: str) -> int:
        pairs = zip(step.estimators_, members, strict=True)
        return side_by_side(builder, [response(builder, *pair, method) for pair in pairs])

    links = [link for m in members if isinstance(link := builder.steps[m.answers], Link)]
    if [link.function for link in links] == ["logistic"] * len(members):
        whole = builder.linked(side_by_side(builder, [own.sources[0] for own in links]), "logistic")
        has_margins = all(hasattr(each, "decision_function") for each in step.estimators_)
        return replace(whole, margins=responses("decision_function") if has_margins else None)
    if not all(hasattr(each, "decision_function") for each in step.estimators_):
        return builder.linked(responses("predict_proba"), "share")
    # It predicts by its members' margins, even where they have probabilities.
    labels = by_margins(builder, responses("decision_function"))
    if not hasattr(step, "predict_proba"):
        return labels
    chances = builder.linked(responses("predict_proba"), "share")
    return replace(labels, kind=chances.kind, answers=chances.answers)


def _voting(builder: Builder, step: Any, block: Block) -> Prediction:
    members = [predict(builder, each, block) for each in step.estimators_]
    weights = step.weights
    if weights is not None:
        named = zip(step.estimators, weights, strict=True)
        weights = [float(weight) for (_, each), weight in named if each != "drop"]
    if getattr(step, "voting", "soft") == "soft":
        answers = _averaged(builder, [member.answers for member in members], weights)
        return Prediction(members[0].kind, answers, answers)
    votes = _averaged(builder, [vote(builder, member) for member in members], weights)
    return ranked(builder, Prediction("label", votes, None), votes)


def _stacking(builder: Builder, step: Any, block: Block) -> Prediction:
    members = [predict(builder, each, block) for each in step.estimators_]
    wires = [
        element
        for called in zip(step.estimators_, members, step.stack_method_, strict=True)
        for element in builder.elements(response(builder, *called))
    ]
    passed = block if step.passthrough else Block([])
    stacked = Block([*wires, *passed.wires], passed.sparse, (*block.path, step))
    return predict(builder, step.final_estimator_, stacked)


def _calibrated(builder: Builder, step: Any, block: Block) -> Prediction:
    folds, methods = [], ["decision_function", "predict_proba"]
    # The releases that calibrate logits also prefer probabilities, where an estimator has both.
    if internals.calibrates_logits(step):
        methods.reverse()
    for estimator, calibrators in internals.calibrated_folds(step):
        if len(estimator.classes_) != len(step.classes_):
            raise refusal(step, "with a fold that lacks a class")
        prediction = predict(builder, estimator, block)
        method = response_method(estimator, methods)
        if step.method == "temperature":
            logits = _logits(builder, step, estimator, prediction, method)
            raw = builder.affine([logits], calibrators[0].beta_ * np.eye(len(step.classes_)))
            folds.append(builder.linked(raw, "softmax"))
            continue
        scores = response(builder, estimator, prediction, method)
        if step.method == "isotonic":
            points = [np.array([c.X_thresholds_, c.y_thresholds_]) for c in calibrators]
            chances = builder.add(Interpolation(sources=(scores,), points=points))
            folds.append(builder.linked(chances, "share"))
            continue
        if method == "predict_proba" and internals.calibrates_logits(step):
            scores = builder.add(Apply(sources=(_short_of_sure(builder, scores),), name="logit"))
        slopes, shifts = -np.array([(each.a_, each.b_) for each in calibrators]).T
        folds.append(builder.linked(builder.affine([scores], np.diag(slopes), shifts), "logistic"))
    answers = _averaged(builder, [fold.answers for fold in folds])
    return Prediction("probabilities", answers, answers)


def _logits(
    builder: Builder, step: Any, estimator: Any, prediction: Prediction, method: str
) -> int:
    """One for each class, as temperature scaling takes them."""
    if method == "decision_function":
        margins = response(builder, estimator, prediction, method)
        return margins if builder.size(margins) > 1 else builder.affine([margins], [[-1], [1]])
    if internals.calibrates_logits(step):
        chances = _short_of_sure(builder, prediction.answers)
    else:
        chances = builder.affine([prediction.answers], np.eye(len(estimator.classes_)), 1e-12)
    return builder.add(Apply(sources=(chances,), name="log"))


def _short_of_sure(builder: Builder, chances: int) -> int:
    return builder.add(Bounds(sources=(chances,), low=_EPSILON, high=1 - _EPSILON))


def _fixed_threshold(builder: Builder, step: Any, block: Block) -> Prediction:
    threshold = None if step.threshold == "auto" else step.threshold
    return _thresholded(builder, step, block, threshold, step.pos_label)


def _tuned_threshold(builder: Builder, step: Any, block: Block) -> Prediction:
    return _thresholded(builder, step, block, step.best_threshold_, internals.tuned_label(step))


def _thresholded(
    builder: Builder, step: Any, block: Block, threshold: float | None, label: Any
) -> Prediction:
    estimator = getattr(step, "estimator_", step.estimator)
    prediction = predict(builder, estimator, block)
    positive = 1 if label is None else step.classes_.tolist().index(label)
    methods = ["predict_proba", "decision_function"]
    if step.response_method != "auto":
        methods = [step.response_method]
    if response_method(estimator, methods) == "predict_proba":
        decision = Decision(0.5 if threshold is None else float(threshold), positive)
        return replace(prediction, ranking=None, decision=decision)
    margin = response(builder, estimator, prediction, "decision_function")
    margin = margin if positive else builder.affine([margin], [[-1]])
    return ranked(builder, prediction, at_least(builder, margin, threshold or 0.0, positive))


def _transformed_target(builder: Builder, step: Any, block: Block) -> Prediction:
    transformed = predict(builder, step.regressor_, block).answers
    return builder.linked(invert(builder, step.transformer_, transformed), "identity")


ESTIMATORS = {
    OneVsRestClassifier: _against_the_rest,
    ensemble.VotingClassifier: _voting,
    ensemble.VotingRegressor: _voting,
    ensemble.StackingClassifier: _stacking,
    ensemble.StackingRegressor: _stacking,
    CalibratedClassifierCV: _calibrated,
    FixedThresholdClassifier: _fixed_threshold,
    TunedThresholdClassifierCV: _tuned_threshold,
    TransformedTargetRegressor: _transformed_target,
}
