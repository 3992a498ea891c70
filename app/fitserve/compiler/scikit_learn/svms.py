"""Compiles the support vector machines that LIBSVM fits."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, Prediction, at_least, ranked, refusal
from fitserve.compiler.scikit_learn.linear_models import linear_head
from fitserve.scoring.functions import Apply, Bounds
from fitserve.scoring.support_vectors import SupportVectors
from fitserve.scoring.votes import Coupling, Wins

_LEAST_PROBABILITY = 1e-7


def _head(builder: Builder, step: Any, block: Block, groups: Any) -> int:
    if callable(step.kernel) or step.kernel == "precomputed":
        raise refusal(step, "with a function or 'precomputed' as its kernel")
    if step.kernel == "linear":
        return linear_head(builder, step, block, step.coef_, step.intercept_)
    entries = sparse.coo_array(step.support_vectors_)
    head = SupportVectors(
        kernel=step.kernel,
        gamma=internals.kernel_gamma(step),
        offset=step.coef0,
        degree=step.degree,
        groups=np.array(groups),
        weights=sparse.coo_array(step.dual_coef_).toarray(),
        bias=step.intercept_,
        vector=entries.row,
        input=entries.col,
        value=entries.data,
        read=np.ones(entries.shape[1], dtype=np.bool_),
        means=np.zeros(0),
    )
    return builder.head(step, head, block)


def _regressor(builder: Builder, step: Any, block: Block) -> Prediction:
    return builder.linked(_head(builder, step, block, [len(step.support_), 0]), "identity")


def _classifier(builder: Builder, step: Any, block: Block) -> Prediction:
    """It predicts by the votes of its pairs of classes, whatever its probabilities say."""
    pairs, classes = _head(builder, step, block, step.n_support_), len(step.classes_)
    if classes == 2:
        # scikit-learn turns this one pair round, so that it speaks for the second class.
        margins = score = pairs
        ranking, pairs = at_least(builder, margins, 0.0), builder.affine([margins], [[-1]])
    else:
        first, second = (np.eye(classes)[:, own] for own in np.triu_indices(classes, 1))
        score = builder.affine([pairs], first - second)
        graded = builder.add(Wins(sources=(pairs,), graded=True))
        margins = graded if step.decision_function_shape == "ovr" else pairs
        ranking = graded if step.break_ties else builder.add(Wins(sources=(pairs,)))
    labels = ranked(builder, Prediction("label", ranking, score, margins=margins), ranking)
    if not hasattr(step, "predict_proba"):
        return labels
    slopes, shifts = internals.platt_scaling(step)
    slot = builder.affine([pairs], np.diag(-slopes), -shifts)
    slot = builder.add(Apply(sources=(slot,), name="sigmoid"))
    slot = builder.add(Bounds(sources=(slot,), low=_LEAST_PROBABILITY, high=1 - _LEAST_PROBABILITY))
    return replace(labels, kind="probabilities", answers=builder.add(Coupling(sources=(slot,))))


ESTIMATORS = {
    svm.SVC: _classifier,
    svm.NuSVC: _classifier,
    svm.SVR: _regressor,
    svm.NuSVR: _regressor,
}
