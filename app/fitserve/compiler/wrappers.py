"""Compiles the estimators that change another's answers: calibration, thresholds and targets."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, Prediction
from fitserve.compiler.dispatch import invert, predict
from fitserve.compiler.ensembles import averaged
from fitserve.compiler.refusals import refusal
from fitserve.compiler.responses import at_least, ranked, response, response_method
from fitserve.scoring.curves import Bounds, Interpolation
from fitserve.scoring.decision import Decision
from fitserve.scoring.functions import Apply

_EPSILON = float(np.finfo(np.float64).eps)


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
    answers = averaged(builder, [fold.answers for fold in folds])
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
    CalibratedClassifierCV: _calibrated,
    FixedThresholdClassifier: _fixed_threshold,
    TunedThresholdClassifierCV: _tuned_threshold,
    TransformedTargetRegressor: _transformed_target,
}
