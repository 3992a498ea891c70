"""The last step of training and of importing: compile, prove, describe and publish a version."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import joblib

from fitserve.checks import Finding
from fitserve.compiler.compile import Proven, compile_pipeline
from fitserve.monitoring.profiling import make_profile
from fitserve.publishing.seen import SEEN, seen_rows
from fitserve.publishing.versions import Published, add_version, find_version, promote_command
from fitserve.report.evidence import Evidence, ModelReport
from fitserve.report.influence import importances
from fitserve.report.page import render_report
from fitserve.schema.columns import example_row
from fitserve.store.folder import ModelFolder
from fitserve.store.manifest import Manifest, ModelCard
from fitserve.store.profile import PROFILE, Profile, quieted
from fitserve.store.upgrades import FORMAT
from fitserve.store.version import RECIPE

_LIBRARIES = ("fitserve", "scikit-learn", "numpy", "scipy", "pandas")
_MOST_PREDICTED = 20_000


@dataclass(frozen=True)
class TrainedModel:
    """A fitted scikit-learn pipeline, and what is known of it."""

    pipeline: Any
    """None for a model that only another Python can open."""
    card: ModelCard
    evidence: Evidence
    recipe: str | None = None
    """The TOML that trains it again."""
    compiled: Proven | None = None
    """A proof that was already made, and need not be made again."""
    libraries: Mapping[str, str] = field(default_factory=dict)
    """The releases that fitted it, where they are not the ones installed here."""
    findings: Sequence[Finding] = ()
    """What its maker's own checks say of its going live."""


@dataclass(frozen=True)
class Origin:
    """What a model was made from: the data's digest, and that of all which the run read."""

    data_sha256: str
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class Saved(Published):
    """A version in the model folder. `report` is None when an earlier run made it."""

    name: str
    path: Path
    manifest: Manifest
    report: ModelReport | None = None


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


def publish(
    model: TrainedModel, folder: ModelFolder, name: str, origin: Origin, *, promote: bool = True
) -> Saved:
    """Write a new version, whole or not at all, and make it live if that is safe."""
    card, columns = model.card, model.evidence.columns
    compiled = model.compiled or compile_pipeline(model.pipeline, card.inputs, columns)
    example = card.example or example_row(card.inputs, columns)
    manifest = Manifest(
        **dict(card) | {"example": example, "inputs": card.inputs.published(columns)},
        **vars(origin),
        probes=compiled.probes,
        libraries={library: installed(library) for library in _LIBRARIES} | {**model.libraries},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    report = ModelReport(
        name=name, manifest=manifest, scorer=compiled.scorer, **vars(model.evidence)
    )
    profile = _profile(report)
    manifest = manifest.model_copy(update={"inputs": quieted(manifest.inputs, profile)})
    report = replace(report, manifest=manifest)
    extras = {PROFILE: profile.model_dump_json(exclude_defaults=True).encode()}
    if model.pipeline is not None:
        joblib.dump(model.pipeline, pickled := io.BytesIO(), compress=3)
        extras["model.joblib"] = pickled.getvalue()
    if model.recipe is not None:
        extras[RECIPE] = model.recipe.encode()
    # An import's rows need not be those that it was fitted on.
    if model.evidence.held_out and (seen := seen_rows(card.inputs, model.evidence)):
        extras[SEEN] = seen.model_dump_json().encode()
    published = add_version(
        folder,
        name,
        manifest,
        compiled.files,
        extras,
        promote=promote,
        evidence=report,
        findings=model.findings,
        report=partial(render_report, report),
    )
    return Saved(
        **vars(published),
        name=name,
        path=folder.location(name, published.version),
        manifest=manifest,
        report=report,
    )


def _profile(report: ModelReport) -> Profile:
    manifest, scorer, columns = report.manifest, report.scorer, report.columns
    if report.held_out:
        answers = report.held_out.answers
    else:
        rows = report.sample(_MOST_PREDICTED)
        answers = scorer.many([values[rows] for values in columns])
    weights = importances(scorer, manifest, columns).tolist()
    return make_profile(manifest, columns, answers, weights, report.groups)
