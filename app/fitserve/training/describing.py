"""What a trainer hands on, whichever it is: the model with its card, evidence and caveats."""

from collections.abc import Mapping
from typing import Any, Literal

from fitserve.checks import run_checks
from fitserve.compiler.compile import Compiled, compile_pipeline
from fitserve.publishing.saving import TrainedModel
from fitserve.report.evidence import Evidence, HeldOut, importances
from fitserve.store.manifest import Dropped, ModelCard, Scores
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset
from fitserve.training.recipe.reading import recorded
from fitserve.training.recipe.sections import FeatureSettings, ModelSettings, Recipe, Threshold
from fitserve.training.validation.caveats import CAVEATS, Run


def model_card(
    data: Dataset, recipe: Recipe, estimator: str, scores: Scores, own: Mapping[str, Any]
) -> ModelCard:
    """`own` holds a trainer's own fields, such as its thresholds. They replace the usual ones."""
    usual: dict[str, Any] = {
        "task_name": data.task.name,
        "target": data.target.name,
        "target_unit": data.target.unit,
        "target_gaps": data.target.sentinels,
        "loss": data.target.loss,
        "weight": recipe.weight,
        "exposure": data.exposure,
        "rows": len(data),
        "estimator": estimator,
        "inputs": data.schema,
        "key": recipe.id,
        "dropped": tuple(Dropped(name=name, reason=why) for name, why in recipe.drop.items()),
        "increasing": recipe.increasing,
        "decreasing": recipe.decreasing,
        "classes": data.target.classes,
        "positive_class": recipe.threshold.positive,
        "miss_cost": recipe.threshold.miss_cost,
        "scores": scores,
        "example": recipe.given().get("example", {}),
        "credit": recipe.data.credit,
    }
    return ModelCard(**(usual | dict(own)))


def trained_model(
    data: Dataset,
    recipe: Recipe,
    pipeline: Any,
    card: ModelCard,
    held_out: HeldOut,
    *,
    converged: bool = True,
    compiled: Compiled | None = None,
    settings: tuple[FeatureSettings, ModelSettings] | None = None,
    **shown: Any,
) -> TrainedModel:
    """`settings` are those that cross-validation chose, and `shown` more of the `Evidence`."""

    def influence() -> Floats:
        nonlocal compiled
        compiled = compiled or compile_pipeline(pipeline, data.schema, data.columns)
        return importances(compiled.scorer, card, data.columns)

    run = Run(card, recipe.threshold, len(held_out.rows), converged, influence)
    evidence = Evidence(
        columns=data.columns,
        truth=data.target.truth,
        weights=data.target.weights,
        held_out=held_out,
        groups=data.structure.cells,
        tuned_for=_tuned_for(recipe.threshold),
        notes=(*data.notes, *run_checks(CAVEATS, run)),
        **shown,
    )
    return TrainedModel(pipeline, card, evidence, recorded(recipe, settings), compiled)


def _tuned_for(rule: Threshold) -> tuple[Literal["precision", "recall"], float] | None:
    if rule.min_precision:
        return "precision", rule.min_precision
    return ("recall", rule.min_recall) if rule.min_recall else None
