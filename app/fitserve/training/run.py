"""A training run, from a recipe to a saved version: load, prepare, train and publish."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from fitserve.errors import DamagedModel, NotFound
from fitserve.progress import Progress
from fitserve.publishing.saving import (
    Origin,
    Saved,
    TrainedModel,
    already_saved,
    fingerprint_of,
    publish,
)
from fitserve.publishing.testing import TestSet
from fitserve.scoring.embeddings import SentenceModel, remembering
from fitserve.store.folder import ModelFolder, check_name
from fitserve.store.manifest import Dropped, Manifest, ModelCard
from fitserve.tables.table import Table
from fitserve.training.derived.additions import AddedColumns
from fitserve.training.derived.inputs import with_inputs
from fitserve.training.derived.lookups import load_lookups
from fitserve.training.embeddings import embedded
from fitserve.training.forecasting.series import prepare_series
from fitserve.training.forecasting.trainer import train_forecast
from fitserve.training.preparation.prepare import prepare
from fitserve.training.pretrained import sentence_model
from fitserve.training.protected import with_protected
from fitserve.training.recipe.sections import ON_REQUEST, Recipe
from fitserve.training.sources import load, title
from fitserve.training.trainer import train

_SAVING = "Compiling the model, proving it equal to scikit-learn and writing the report"
_UNUSED_EMBEDDINGS = "Note: Trees did best, and they read no embeddings, so this version has none."


def run_recipe(
    recipe: Recipe,
    folder: ModelFolder,
    progress: Progress,
    *,
    promote: bool = True,
    frame: Any = None,
    test_frame: Any = None,
    lookup_frames: Mapping[str, Any] = {},
) -> Saved:
    """Train and save a version, unless the same recipe and data have given one already."""
    check_name(recipe.name)
    # One thread gives the same sums on every machine, and OpenMP's threads spin against each
    # other under a CPU quota. The warnings that matter to a user are given as notes.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"), remembering():
        pretrained = None
        if recipe.embeddings:
            pretrained = sentence_model(recipe.embeddings, folder, recipe.name, progress)
        progress(f"Reading {title(recipe.data)}")
        by_position = recipe.target in ("first", "last") or recipe.target.isdecimal()
        expected = [] if by_position else [recipe.target]
        table, digest = load(recipe.data, expected, progress, frame, recipe)
        additions, digests, headings = None, [digest], [*table.columns]
        if recipe.derive or recipe.lookup:
            lookups = load_lookups(recipe, progress, lookup_frames)
            additions, table = AddedColumns.to(
                table, recipe, {k: t for k, (t, _) in lookups.items()}
            )
            digests += [own for _, own in lookups.values()]
        digests += [pretrained.digest] if pretrained else []
        live = _live(folder, recipe.name)
        earlier_drops = live.dropped if live and recipe.is_settled else ()
        inherited = {each.name for each in earlier_drops if each.name in recipe.drop}
        fit, recipe = _prepared(table, recipe, live, additions, pretrained)
        del table, additions  # Its cells take more memory than the fits do.
        test = None
        if recipe.test or test_frame is not None:
            place = recipe.test if test_frame is None else test_frame
            test = TestSet.open(place, recipe.data, recipe.target, recipe.data.names or ())
            test.require(name for name in headings if name in recipe.columns)
        origin = Origin(digest, _fingerprint(recipe, digests, test))
        if earlier := already_saved(folder, recipe.name, origin.fingerprint, promote=promote):
            return earlier
        model = fit(progress)
        model = replace(model, card=_without_old_reasons(model.card, inherited))
        progress(_SAVING if model.pipeline is not None else "Writing the report")
        saved = publish(model, folder, recipe.name, origin, promote=promote, test=test)
    if pretrained and not saved.manifest.embeddings:
        return replace(saved, message=f"{_UNUSED_EMBEDDINGS}\n{saved.message}")
    return saved


def _prepared(
    table: Table,
    recipe: Recipe,
    live: Manifest | None,
    additions: AddedColumns | None,
    pretrained: SentenceModel | None,
) -> tuple[Callable[[Progress], TrainedModel], Recipe]:
    """The long work that remains, and the settled recipe."""
    if recipe.horizon:
        series, recipe = prepare_series(table, recipe, live)
        return partial(train_forecast, series, recipe), recipe
    data, recipe = prepare(table, recipe, live, additions)

    def fit(progress: Progress) -> TrainedModel:
        model = train(embedded(data, pretrained, progress), recipe, progress)
        model = with_protected(model, data, recipe.protected)
        return with_inputs(data.inputs, model) if data.inputs else model

    return fit, recipe


def _live(folder: ModelFolder, name: str) -> Manifest | None:
    """None too if the live version is damaged, which then holds the new one back."""
    with suppress(DamagedModel, NotFound):
        return folder.manifest(name) if folder.live(name) else None
    return None


def _without_old_reasons(card: ModelCard, inherited: set[str]) -> ModelCard:
    """What an earlier run found in these columns need not be true of this table."""
    dropped = tuple(
        Dropped(name=each.name, reason="the recipe leaves it out")
        if each.name in inherited and each.reason != ON_REQUEST
        else each
        for each in card.dropped
    )
    return card.model_copy(update={"dropped": dropped})


def _fingerprint(recipe: Recipe, digests: Sequence[str], test: TestSet | None) -> str:
    places: Any = {"data": {"path"}, "lookup": {"__all__": {"path"}}, "test": True}
    places["embeddings"] = True
    settings = recipe.model_dump(mode="json", exclude_defaults=True, exclude=places)
    reading = settings.pop("data")
    return fingerprint_of(settings, reading, *digests, *([test.sha256] if test else []))
