"""The last step of training and of importing: compile, prove, describe and publish a version."""

import hashlib
import io
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import joblib
from numpy.typing import NDArray

from fitserve.compiler.compile import Compiled, compile_pipeline
from fitserve.publishing.versions import find_version, promote_command, publish
from fitserve.report.findings import Findings, HeldOut, Trial
from fitserve.report.page import render_report
from fitserve.schema.columns import Schema
from fitserve.schema.example import example_row
from fitserve.store.folder import ModelFolder
from fitserve.store.manifest import FORMAT, Dropped, Label, Manifest, OperatingPoint, Scores, Task

_LIBRARIES = ("fitserve", "scikit-learn", "numpy", "scipy", "pandas")


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """A fitted pipeline and what is known of it. `Manifest` and `Findings` explain the fields."""

    name: str
    pipeline: Any
    schema: Schema
    columns: list[NDArray[Any]]
    task: Task
    target: str | None
    estimator: str
    scores: Scores
    data_sha256: str
    fingerprint: str
    dropped: tuple[Dropped, ...] = ()
    classes: tuple[Label, ...] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    operating_points: tuple[OperatingPoint, ...] = ()
    credit: str | None = None
    example: dict[str, Any] | None = None
    truth: NDArray[Any] | None = None
    held_out: HeldOut | None = None
    trials: tuple[Trial, ...] = ()
    epoch_losses: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
    recipe: str | None = None


@dataclass(frozen=True, kw_only=True)
class Saved:
    """A version in the model folder. `findings` is None when an earlier run made it."""

    name: str
    version: int
    path: Path
    live: bool
    message: str
    manifest: Manifest
    findings: Findings | None = None


def fingerprint_of(*inputs: Any) -> str:
    """A digest of what a run reads, given as JSON values, and of the releases that run it."""
    releases = [installed(name).split(".")[:2] for name in ("fitserve", "scikit-learn")]
    text = json.dumps([FORMAT, releases, *inputs], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def already_saved(folder: ModelFolder, name: str, fingerprint: str) -> Saved | None:
    """The version that the same inputs gave before, if there is one."""
    version = find_version(folder, name, fingerprint)
    if version is None:
        return None
    live = folder.live(name) == version
    message = f"Nothing has changed since {name} version {version}, so no version was written."
    if not live:
        message += f" It is not live. To serve it: {promote_command(folder, name, version)}"
    return Saved(
        name=name,
        version=version,
        path=folder.location(name, version),
        live=live,
        message=message,
        manifest=folder.manifest(name, version),
    )


def save_version(
    folder: ModelFolder, fitted: Fitted, *, promote: bool = True, compiled: Compiled | None = None
) -> Saved:
    """Write a new version, whole or not at all. `compiled` spares a proof already made."""
    compiled = compiled or compile_pipeline(fitted.pipeline, fitted.schema, fitted.columns)
    manifest = Manifest(
        task=fitted.task,
        target=fitted.target,
        rows=len(fitted.columns[0]),
        estimator=fitted.estimator,
        inputs=fitted.schema,
        dropped=fitted.dropped,
        classes=fitted.classes,
        positive_class=fitted.positive_class,
        threshold=fitted.threshold,
        operating_points=fitted.operating_points,
        scores=fitted.scores,
        example=fitted.example or example_row(fitted.schema, fitted.columns),
        probes=compiled.probes,
        credit=fitted.credit,
        data_sha256=fitted.data_sha256,
        fingerprint=fitted.fingerprint,
        libraries={name: installed(name) for name in _LIBRARIES},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    findings = Findings(
        name=fitted.name,
        manifest=manifest,
        scorer=compiled.scorer,
        columns=fitted.columns,
        truth=fitted.truth,
        held_out=fitted.held_out,
        trials=fitted.trials,
        epoch_losses=fitted.epoch_losses,
        notes=fitted.notes,
    )
    pickled = io.BytesIO()
    joblib.dump(fitted.pipeline, pickled, compress=3)
    extras = {"model.joblib": pickled.getvalue(), "report.html": render_report(findings).encode()}
    if fitted.recipe is not None:
        extras["recipe.toml"] = fitted.recipe.encode()
    published = publish(folder, fitted.name, manifest, compiled.plan, extras, promote=promote)
    return Saved(
        name=fitted.name,
        version=published.version,
        path=folder.location(fitted.name, published.version),
        live=published.live,
        message=published.message,
        manifest=manifest,
        findings=findings,
    )
