"""Compiles the estimators that combine the answers of several others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn import ensemble
from sklearn.multiclass import OneVsRestClassifier

from fitserve.compiler.builder import Block, Builder, Prediction
from fitserve.compiler.dispatch import predict
from fitserve.compiler.linear_models import side_by_side
from fitserve.compiler.refusals import refusal
from fitserve.compiler.responses import by_margins, ranked, response, vote
from fitserve.scoring.links import Link
from fitserve.scoring.outputs import Average


def averaged(builder: Builder, slots: Sequence[int], weights: Any = None) -> int:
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
        answers = averaged(builder, [member.answers for member in members], weights)
        return Prediction(members[0].kind, answers, answers)
    votes = averaged(builder, [vote(builder, member) for member in members], weights)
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


ESTIMATORS = {
    OneVsRestClassifier: _against_the_rest,
    ensemble.VotingClassifier: _voting,
    ensemble.VotingRegressor: _voting,
    ensemble.StackingClassifier: _stacking,
    ensemble.StackingRegressor: _stacking,
}
