"""Compiles imbalanced-learn's pipeline, whose samplers act only in fitting, and its forest."""

from typing import Any

from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.pipeline import Pipeline
from sklearn.ensemble import RandomForestClassifier

from fitserve.compiler.dispatch import registered


def _without_samplers(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps if not hasattr(step, "fit_resample")]


SEQUENCES = {Pipeline: _without_samplers}
ESTIMATORS = {BalancedRandomForestClassifier: registered("ESTIMATORS")[RandomForestClassifier]}
