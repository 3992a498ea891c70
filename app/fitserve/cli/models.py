"""`fitserve models`."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from fitserve.cli.options import DEFAULT_MODELS, Models, say
from fitserve.errors import DamagedModel, FitserveError, NotFound

if TYPE_CHECKING:
    from fitserve.store.folder import ModelFolder
    from fitserve.store.manifest import Manifest

_HEADLINE = ("accuracy", "mcc", "roc_auc", "r2", "rmse")


def models(
    name: Annotated[str | None, typer.Argument(help="List this model's versions.")] = None,
    models: Models = DEFAULT_MODELS,
    as_json: Annotated[bool, typer.Option("--json", help="Print their descriptions.")] = False,
) -> None:
    """List the models, or one model's versions and scores."""
    from fitserve.store.description import describe
    from fitserve.store.folder import ModelFolder, no_such_model

    folder = ModelFolder(models)
    names = folder.names()
    if name is not None and name not in names:
        raise no_such_model(name, names)
    if name is None:
        listing = [(model, _live(folder, model) or folder.versions(model)[-1]) for model in names]
    else:
        listing = [(name, version) for version in folder.versions(name)]
    rows, descriptions, damage = [], [], []
    for model, version in listing:
        state = ["live" if version == _live(folder, model) else "not live"]
        state += ["default"] if name is None and model == folder.default() else []
        try:
            manifest = folder.open(model, version).manifest
        except (DamagedModel, NotFound) as error:
            rows.append([model, str(version), ", ".join([*state, "damaged"]), "", "", "", ""])
            damage.append(str(error))
            continue
        rows.append([model, str(version), ", ".join(state), *_facts(manifest)])
        descriptions.append(describe(model, version, manifest) | {"live": "live" in state})
    if as_json:
        print(json.dumps({"models": descriptions}, indent=2))
    elif rows:
        _print_table([["model", "version", "state", "trained", "rows", "kind", "scores"], *rows])
    else:
        say(f"There are no models in {models}. Train one: fitserve train FILE --target COLUMN")
    if damage:
        raise FitserveError(" ".join(damage))


def _live(folder: "ModelFolder", name: str) -> int | None:
    with suppress(DamagedModel):
        return folder.live(name)
    return None


def _facts(manifest: "Manifest") -> list[str]:
    metrics = manifest.scores.metrics
    scores = ", ".join(f"{key} {metrics[key]:.3f}" for key in _HEADLINE if key in metrics)
    trained = manifest.created[:16].replace("T", " ")
    return [trained, f"{manifest.rows:,}", manifest.estimator, scores or "not measured"]


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
