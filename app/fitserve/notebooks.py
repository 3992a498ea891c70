"""`fitserve.train` and `fitserve.import_model`: the two commands, for what is in memory."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fitserve.cli.options import DEFAULT_MODELS, say
from fitserve.cli.summary import print_summary
from fitserve.frames import is_frame
from fitserve.importing.run import import_pipeline
from fitserve.options import ImportOptions, TrainOptions
from fitserve.progress import silent
from fitserve.publishing.saving import Saved
from fitserve.serving.local import LocalModel
from fitserve.serving.model import Model
from fitserve.store.folder import ModelFolder
from fitserve.tables.locations import STANDARD_INPUT, Location
from fitserve.training.recipe.options import recipe_for
from fitserve.training.run import run_recipe


class SavedModel(LocalModel):
    """A version that was just saved. If it is not `live`, `held_back` has the reasons' codes."""

    def __init__(self, saved: Saved, folder: ModelFolder) -> None:
        super().__init__(Model(folder.open(saved.name, saved.version)))
        self.live, self.held_back = saved.live, saved.held_back

    @property
    def description(self) -> dict[str, Any]:
        return super().description | {"live": self.live, "held_back": self.held_back}


def train(
    data: Location,
    target: str | int | None = None,
    *,
    models: str | os.PathLike[str] = DEFAULT_MODELS,
    no_promote: bool = False,
    progress: bool = True,
    **options: Any,
) -> SavedModel:
    """Train a model, save it as a new version, and give that version.

    `data` is a pandas or Polars frame, an Arrow table, or whatever `fitserve train` takes as FILE.
    Any option of that command is a keyword, such as `name="churn"` or `drop=["notes"]`.
    `test` may be a frame too, and so may a table in `lookup={"shop": shops}`.
    Where the command would ask what the model is for, this raises `ChoiceRequired`.
    """
    test_frame, lookup_frames = _test_frame(options), _lookup_frames(options)
    saved = run_recipe(
        recipe_for(data, TrainOptions.of(options | {"target": target})),
        ModelFolder(models),
        say if progress else silent,
        promote=not no_promote,
        frame=data if is_frame(data) else None,
        test_frame=test_frame,
        lookup_frames=lookup_frames,
    )
    return _opened(saved, models)


def import_model(
    model: Any,
    data: Location,
    *,
    models: str | os.PathLike[str] = DEFAULT_MODELS,
    no_promote: bool = False,
    progress: bool = True,
    **options: Any,
) -> SavedModel:
    """Compile a fitted model, prove it equal on `data`, save it as a new version, and give that.

    `model` may also be the path of a saved one. Any option of `fitserve import` is a keyword, and
    `name` is required.
    """
    test_frame = _test_frame(options)
    asked = ImportOptions.of(options)
    saved = import_pipeline(
        Path(model) if isinstance(model, str | os.PathLike) else model,
        data,
        asked,
        ModelFolder(models),
        say if progress else silent,
        promote=not no_promote,
        test_frame=test_frame,
    )
    # An uncompiled version's pickle is the caller's own model.
    return _opened(saved, models, trust_pickles=asked.uncompiled)


def _lookup_frames(options: dict[str, Any]) -> dict[str, Any]:
    """They are taken out of the options, where each is then named as a pipe is."""
    if not isinstance(tables := options.get("lookup"), Mapping):
        return {}
    frames = {str(key): table for key, table in tables.items() if is_frame(table)}
    options["lookup"] = {str(k): t for k, t in tables.items()} | dict.fromkeys(
        frames, STANDARD_INPUT
    )
    return frames


def _test_frame(options: dict[str, Any]) -> Any:
    """Takes a frame out of the keywords, and puts "no file" in its place."""
    if not is_frame(frame := options.get("test")):
        return None
    options["test"] = ""
    return frame


def _opened(
    saved: Saved, models: str | os.PathLike[str], trust_pickles: bool = False
) -> SavedModel:
    print_summary(saved, messages_only=True)
    return SavedModel(saved, ModelFolder(models, trust_pickles))
