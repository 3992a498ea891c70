"""All that fitserve reads of scikit-learn's private names. A new release can break only these."""

from typing import Any

import numpy as np
from sklearn import calibration
from sklearn._loss import AbsoluteError, HalfTweedieLoss
from sklearn.model_selection._search_successive_halving import (
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)

from fitserve.scoring.steps import Floats

# Their public names exist only after an import that switches them on for the whole process.
HALVING_SEARCHES = (HalvingGridSearchCV, HalvingRandomSearchCV)
# Histogram boosting takes it, but has no name for it.
TweedieLoss = HalfTweedieLoss
# From 1.10, a sigmoid is fitted to the logits of an estimator's probabilities, not to themselves.
CALIBRATES_LOGITS = hasattr(calibration, "_ensure_logits")


def chosen_columns(column_transformer: Any, name: str) -> list[int]:
    """The positions of the columns that a part reads, however they were selected."""
    return list(column_transformer._transformer_to_input_indices[name])


def fill_dtype(imputer: Any) -> Any:
    return imputer._fill_dtype


def one_hot_widths(encoder: Any) -> list[int]:
    return list(encoder._n_features_outs)


def has_log_link(generalised_linear_model: Any) -> bool:
    return type(generalised_linear_model._base_loss.link).__name__ == "LogLink"


def power_scaler(power_transformer: Any) -> Any:
    return power_transformer._scaler if power_transformer.standardize else None


def is_multilabel(classifier: Any) -> bool:
    """Or has classes for each of several outputs, as a forest that was given an indicator has."""
    binarizers = (getattr(classifier, n, None) for n in ("_label_binarizer", "label_binarizer_"))
    kinds = [str(getattr(each, "y_type_", "")) for each in binarizers]
    classes = getattr(classifier, "classes_", None)
    return "multilabel-indicator" in kinds or (classes is not None and any(map(np.ndim, classes)))


def kernel_gamma(svm: Any) -> float:
    return float(svm._gamma)


def platt_scaling(svm: Any) -> tuple[Floats, Floats]:
    """For each pair of classes, a and b of its probability `1 / (1 + exp(a * margin + b))`."""
    return svm._probA, svm._probB


def calibrated_folds(calibrated: Any) -> list[tuple[Any, list[Any]]]:
    """Each fitted estimator, with its calibrators."""
    return [(fold.estimator, fold.calibrators) for fold in calibrated.calibrated_classifiers_]


def calibrates_logits(calibrated: Any) -> bool:
    """An import marks a model that another release saved."""
    return bool(getattr(calibrated, "_calibrates_logits", CALIBRATES_LOGITS))


def set_sharpness(calibrated: Any, sharpness: float) -> None:
    """Give a classifier that is calibrated by temperature the inverse of another one."""
    ((_, (scaling,)),) = calibrated_folds(calibrated)
    scaling.beta_ = np.float64(sharpness)


def tuned_label(tuned_threshold: Any) -> Any:
    """The class that the threshold is for, or None for the second."""
    return tuned_threshold._curve_scorer._get_pos_label()


def boosting_start(boosting: Any) -> Floats:
    """Gradient boosting's raw outputs before its first tree."""
    start: Floats = boosting._raw_predict_init(np.zeros((1, boosting.n_features_in_)))[0]
    return start


def histogram_start(boosting: Any) -> Floats:
    start: Floats = boosting._baseline_prediction[0]
    return start


def absolute_error_by_gradient() -> Any:
    """The loss, for histogram boosting that leaves each leaf as the gradients set it."""
    loss = AbsoluteError()
    loss.differentiable, loss.constant_hessian = True, False
    return loss


def histogram_trees(boosting: Any) -> list[list[tuple[Any, Any]]]:
    """For each output, its trees: the records of the nodes, and the categories that go left."""
    return [
        [(tree.nodes, tree.raw_left_cat_bitsets) for tree in stages]
        for stages in zip(*boosting._predictors, strict=True)
    ]


def category_encoding(estimator: Any) -> tuple[Any, Any] | None:
    """The step by which an estimator prepares its own categorical features, and its encoder."""
    step = getattr(estimator, "_preprocessor", None)
    return None if step is None else (step, step.named_transformers_["encoder"])
