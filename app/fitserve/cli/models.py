"""`fitserve models`, `copy` and `log`: what a model folder holds, and how it came to."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from fitserve.cli.options import DEFAULT_MODELS, Models, Name, say
from fitserve.errors import DamagedModel, FitserveError, NotFound, UsageError, quoted

if TYPE_CHECKING:
    from fitserve.store.folder import ModelFolder
    from fitserve.store.history import Event
    from fitserve.store.manifest import Manifest

_READERS = 8  # Each version in a bucket takes three round trips.
_FACTS = ("trained", "rows", "kind", "threshold", "validation", "scores")
_HEADLINE = ("accuracy", "mcc", "roc_auc", "f1_micro", "deviance", "mase", "r2", "rmse")


def models(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="List this model's versions.")
    ] = None,
    models: Models = DEFAULT_MODELS,
    as_json: Annotated[bool, typer.Option("--json", help="Print their descriptions.")] = False,
) -> None:
    """List the models, or one model's versions and scores."""
    from fitserve.store.folder import ModelFolder, no_such_model
    from fitserve.store.version import check_version, describe, read_digest, skim_version

    folder = ModelFolder(models)
    names = folder.names()
    if name is not None and name not in names:
        raise no_such_model(name, names)
    lives = {model: _live(folder, model) for model in ([name] if name else names)}
    roles = {model: _trial_role(folder, model) for model in lives}
    default = None if name else folder.default()
    if name is None:
        listing = [(model, live or folder.versions(model)[-1]) for model, live in lives.items()]
    else:
        listing = [(name, version) for version in folder.versions(name)]

    def skimmed(model: str, version: int) -> "tuple[Manifest, str]":
        # Opening every version would take seconds, and `promote` opens the one that it names.
        path = folder.location(model, version)
        if version == lives[model]:
            check_version(path)
        return skim_version(path), read_digest(path)

    with ThreadPoolExecutor(_READERS) as pool:
        readings = [pool.submit(skimmed, *each) for each in listing]
    rows, descriptions, damage = [], [], []
    for (model, version), reading in zip(listing, readings, strict=True):
        is_live = version == lives[model]
        state = ["live" if is_live else roles[model].get(version, "not live")]
        state += ["default"] if model == default else []
        try:
            manifest, digest = reading.result()
        except (DamagedModel, NotFound) as error:
            rows.append([model, str(version), ", ".join([*state, "damaged"]), *[""] * len(_FACTS)])
            damage.append(str(error))
            continue
        rows.append([model, str(version), ", ".join(state), *_facts(manifest)])
        descriptions.append(describe(model, version, manifest, digest) | {"live": is_live})
    if as_json:
        print(json.dumps({"models": descriptions}, indent=2))
    elif rows:
        _print_table([["model", "version", "state", *_FACTS], *rows])
    else:
        say(f"There are no models in {folder.path}. Train one: fitserve train FILE --target COLUMN")
    if damage:
        raise FitserveError(" ".join(damage))


def copy(
    name: Name,
    to: Annotated[str, typer.Option(metavar="DIR", help="The folder or bucket to copy it to.")],
    version: Annotated[
        int | None, typer.Option(metavar="N", help="By default, the live one.")
    ] = None,
    models: Models = DEFAULT_MODELS,
    as_json: Annotated[bool, typer.Option("--json", help="Print the copy's description.")] = False,
) -> None:
    """Copy a version to another folder or bucket, as from staging to production.

    It takes the next number there and keeps its digest. It is not live until it is promoted.
    """
    from fitserve.store.folder import ModelFolder
    from fitserve.store.version import describe, read_digest, read_manifest

    if not to:  # As from a job's variable that is not set.
        raise UsageError("--to is empty. Name the folder or bucket to copy the version to.")
    origin, target = ModelFolder(models), ModelFolder(to)
    source = origin.location(name, version)
    number, is_new = target.copy(origin, name, int(source.name))
    digest, is_live = read_digest(source), _live(target, name) == number
    lines = [
        f"Copied {name} version {source.name} to {target.path}, as version {number}."
        if is_new
        else f"{target.path} already has {name} version {source.name}, as version {number}.",
        f"Its digest is {digest}.",
    ]
    if not is_live:
        command = shlex.join(["fitserve", "promote", name, str(number), "--models", to])
        lines.append(f"To make it live, run: {command}")
    (say if as_json else print)("\n".join(lines))
    if as_json:
        description = describe(name, number, read_manifest(source), digest)
        print(json.dumps(description | {"live": is_live}, indent=2))


def log(
    name: Name,
    models: Models = DEFAULT_MODELS,
    as_json: Annotated[bool, typer.Option("--json", help="Print the events as JSON.")] = False,
) -> None:
    """List a model's saves, hold-backs, promotions, trials and rollbacks, oldest first."""
    from fitserve.store.folder import ModelFolder, no_such_model

    folder = ModelFolder(models)
    if not (events := folder.history(name)):
        raise no_such_model(name, folder.names())
    if as_json:
        shown = [each.model_dump(exclude={"fingerprint", "gated"}) for each in events]
        print(json.dumps({"events": shown}, indent=2))
    else:
        heads = ["time (UTC)", "action", "version", "digest", "by", "reason"]
        _print_table([heads, *map(_event_cells, events)])


def _event_cells(event: "Event") -> list[str]:
    action: str = event.action
    if action == "trial":
        action += " (shadow)" if event.share is None else f" ({event.share:g}%)"
    digest = (event.digest or "-").removeprefix("sha256:")[:12]
    cells = [event.time[:19].replace("T", " "), action, str(event.version), digest]
    # A line break or an escape in someone's text must not pass for another event.
    return [c if c.isprintable() else repr(c) for c in [*cells, event.by, event.reason]]


def _live(folder: "ModelFolder", name: str) -> int | None:
    with suppress(DamagedModel):
        return folder.live(name)
    return None


def _trial_role(folder: "ModelFolder", name: str) -> dict[int, str]:
    """By the number of the version on trial, if there is one."""
    with suppress(DamagedModel):
        if trial := folder.trial(name):
            return {trial.version: "shadow" if trial.share is None else f"canary, {trial.share:g}%"}
    return {}


def _facts(manifest: "Manifest") -> list[str]:
    metrics = manifest.scores.metrics
    scores = ", ".join(f"{key} {metrics[key]:.3f}" for key in _HEADLINE if key in metrics)
    trained = manifest.created[:16].replace("T", " ")
    threshold = "-" if manifest.threshold is None else f"{manifest.threshold:.4g}"
    folds = "none"
    if validation := manifest.scores.validation:
        folds = validation.kind + (f" by {quoted(validation.column)}" if validation.column else "")
        folds += f" and time by {quoted(validation.time)}" if validation.time else ""
    rows = f"{manifest.rows:,}"
    return [trained, rows, manifest.estimator, threshold, folds, scores or "not measured"]


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
