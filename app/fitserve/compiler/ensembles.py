"""Compiles the estimators that combine the answers of others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from fitserve.compiler.builder import Block, Builder, Prediction
from fitserve.compiler.dispatch import predict
from fitserve.compiler.linear_models import side_by_side
from fitserve.compiler.refusals import refusal
from fitserve.scoring.links import Link
from fitserve.scoring.outputs import Affine


def _against_the_rest(builder: Builder, step: Any, block: Block) -> Prediction:
    if step.multilabel_:
        raise refusal(step, "with several labels a row")
    members = [predict(builder, each, block) for each in step.estimators_]
    if len(members) == 1:
        return members[0]
    links = [link for m in members if isinstance(link := builder.steps[m.answers], Link)]
    if [link.function for link in links] == ["logistic"] * len(members):
        return builder.linked(
            side_by_side(builder, [link.sources[0] for link in links]), "logistic"
        )
    return builder.linked(_seconds(builder, [member.answers for member in members]), "share")


def _seconds(builder: Builder, pairs: Sequence[int]) -> int:
    """The vector of each pair's second number."""
    weights = np.eye(2 * len(pairs))[1::2]
    return builder.add(Affine(sources=pairs, weights=weights, bias=np.zeros(len(pairs))))


ESTIMATORS = {OneVsRestClassifier: _against_the_rest}
