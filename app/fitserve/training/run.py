"""A training run, from a recipe to a saved version."""

import warnings

from threadpoolctl import threadpool_limits

from fitserve.errors import CannotTrain, InvalidInput, UsageError, shortened
from fitserve.progress import Progress
from fitserve.publishing.saving import Fitted, Saved, already_saved, fingerprint_of, save_version
from fitserve.schema.validator import Validator
from fitserve.store.folder import ModelFolder, check_name
from fitserve.store.manifest import Dropped
from fitserve.training.estimators import estimator_name
from fitserve.training.experiment import Experiment
from fitserve.training.preparing import Prepared, prepare
from fitserve.training.recipe import Recipe
from fitserve.training.recording import recorded
from fitserve.training.sources import load, title


def train(
    recipe: Recipe, folder: ModelFolder, progress: Progress, *, promote: bool = True
) -> Saved:
    """Train and save a version, unless the same recipe and data have given one already."""
    check_name(recipe.name)
    # One thread gives the same sums on every machine, and OpenMP's threads spin against each
    # other under a CPU quota. The warnings that matter to a user are given as notes.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        prepared, digest = _prepared(recipe, progress)
        settings = prepared.recipe.model_dump(mode="json", exclude_defaults=True, exclude={"data"})
        reading = prepared.recipe.data.model_dump(
            mode="json", exclude_defaults=True, exclude={"path"}
        )
        fingerprint = fingerprint_of(settings, reading, digest)
        if earlier := already_saved(folder, recipe.name, fingerprint):
            return earlier
        fitted = _fitted(prepared, digest, fingerprint, progress)
        progress("Compiling the model, proving it equal to scikit-learn and writing the report")
        return save_version(folder, fitted, promote=promote)


def _prepared(recipe: Recipe, progress: Progress) -> tuple[Prepared, str]:
    progress(f"Reading {title(recipe.data)}")
    by_position = recipe.target in ("first", "last") or recipe.target.isdecimal()
    table, digest = load(recipe.data, [] if by_position else [recipe.target], progress)
    prepared = prepare(table, recipe)
    if recipe.example is not None:
        try:
            Validator(prepared.data.schema).row(recipe.example)
        except InvalidInput as error:
            raise UsageError(f"The recipe's [example] is not a valid request: {error}") from None
    return prepared, digest


def _fitted(prepared: Prepared, digest: str, fingerprint: str, progress: Progress) -> Fitted:
    data, recipe = prepared.data, prepared.recipe
    try:
        outcome = Experiment(data, recipe, progress).run()
    except ValueError as error:
        cause = shortened(str(error).partition("\n")[0], 300)
        raise CannotTrain(
            f"scikit-learn cannot fit these settings to this data: {cause} "
            "Check the columns' types, and the recipe's [features] and [model]."
        ) from error
    classes = data.target.classes
    return Fitted(
        name=recipe.name,
        pipeline=outcome.pipeline,
        schema=data.schema,
        columns=data.columns,
        task=data.target.task,
        target=data.target.name,
        estimator=estimator_name(outcome.candidate.model, data),
        scores=outcome.scores,
        data_sha256=digest,
        fingerprint=fingerprint,
        dropped=tuple(Dropped(name=name, reason=reason) for name, reason in recipe.drop.items()),
        classes=classes,
        positive_class=classes[outcome.positive]
        if classes and outcome.positive is not None
        else None,
        threshold=outcome.threshold,
        operating_points=outcome.operating_points,
        credit=recipe.data.credit,
        example=recipe.given().get("example"),
        truth=data.target.truth,
        held_out=outcome.held_out,
        trials=outcome.trials,
        epoch_losses=outcome.epoch_losses,
        notes=prepared.notes + outcome.notes,
        recipe=recorded(recipe, outcome.candidate if outcome.trials else None),
    )
