"""The last step of training and of importing: compile, prove, describe and publish a version."""

import hashlib
import io
import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version as installed
from typing import Any

import joblib

from fitserve.checks import Finding
from fitserve.compiler.compile import Proven, compile_pipeline
from fitserve.errors import DamagedModel, FitserveError, NotFound, quoted
from fitserve.monitoring.profiling import make_profile
from fitserve.publishing.context import Context, hold_back
from fitserve.publishing.promotion import objections, review
from fitserve.publishing.scores import failed_test
from fitserve.publishing.seen import SEEN, seen_rows
from fitserve.publishing.testing import TestSet
from fitserve.report.evidence import Evidence, ModelReport
from fitserve.report.page import render_report
from fitserve.schema.columns import example_row
from fitserve.store.folder import ModelFolder, check_name
from fitserve.store.history import Conflict
from fitserve.store.ledger import Standing
from fitserve.store.manifest import Manifest, ModelCard
from fitserve.store.profile import PROFILE, Profile, without_common_warnings
from fitserve.store.storage import StoredPath
from fitserve.store.upgrades import FORMAT
from fitserve.store.version import (
    RECIPE,
    REPORT,
    check_version,
    describe,
    parse_recipe,
    read_digest,
    version_files,
)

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


@dataclass(frozen=True)
class Saved:
    """A version in the model folder. `report` is None when an earlier run made it."""

    name: str
    version: int
    path: StoredPath
    manifest: Manifest
    live: bool
    message: str
    findings: Sequence[Finding] = ()
    """What held it back, and notes on how it was judged."""
    report: ModelReport | None = None

    @property
    def held_back(self) -> list[dict[str, str]]:
        """The code and message of each reason why it is not live."""
        reasons = (each for each in self.findings if each.action == "hold back")
        return [{"code": each.code, "message": each.message} for each in reasons]

    @property
    def description(self) -> dict[str, Any]:
        """What --json prints."""
        decision = {"live": self.live, "held_back": self.held_back}
        return describe(self.name, self.version, self.manifest, read_digest(self.path)) | decision


def fingerprint_of(*inputs: Any) -> str:
    """A digest of what a run reads, given as JSON values, and of the releases that run it."""
    releases = [installed(name).split(".")[:2] for name in ("fitserve", "scikit-learn")]
    text = json.dumps([FORMAT, releases, *inputs], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def already_saved(
    folder: ModelFolder, name: str, fingerprint: str, *, promote: bool = True
) -> Saved | None:
    """The newest sound version that the very same inputs gave before, if there is one."""
    for version in folder.saved_from(name, fingerprint):
        with suppress(DamagedModel, NotFound):
            if (manifest := folder.manifest(name, version)).fingerprint == fingerprint:
                check_version(path := folder.location(name, version))
                break
    else:
        folder.storage.check_writable()  # Now, and not after an hour of training.
        return None
    message = f"Nothing has changed since {name} version {version}, so no version was written."
    if (standing := folder.standing(name)).live == version:
        return Saved(name, version, path, manifest, True, message)
    events = [each for each in folder.history(name) if each.version == version]
    lasting = (each for each in events[-1].held_back if each.code != "pinned")
    earlier = [hold_back(each.code, each.message) for each in lasting]
    waiting = [hold_back("already_saved", "an earlier run saved it, and it waits to be promoted")]
    findings = [*_pinned(standing), *earlier] or waiting
    advice = f"To make it live, run: {_promote_command(folder, name, version)}"
    message += f" It is not live: {objections(findings)}.\n{advice}"
    return Saved(name, version, path, manifest, False, message, findings if promote else ())


def publish(
    model: TrainedModel,
    folder: ModelFolder,
    name: str,
    origin: Origin,
    *,
    promote: bool = True,
    test: TestSet | None = None,
) -> Saved:
    """Write a new version, whole or not at all, and make it live if that is safe."""
    card, columns = model.card, model.evidence.columns
    compiled = model.compiled or compile_pipeline(model.pipeline, card.inputs, columns)
    if sentence_model := compiled.scorer.sentence_model:
        card = card.model_copy(update={"embeddings": sentence_model.name})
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
    manifest = manifest.model_copy(
        update={"inputs": without_common_warnings(manifest.inputs, profile)}
    )
    report = replace(report, manifest=manifest)
    if test:
        manifest = manifest.model_copy(update={"test": test.scores(report, model.recipe, folder)})
        report = replace(report, manifest=manifest)
    files = {**compiled.files, PROFILE: profile.model_dump_json(exclude_defaults=True).encode()}
    if model.pipeline is not None and not card.embeddings:  # That one holds the training texts.
        joblib.dump(model.pipeline, pickled := io.BytesIO(), compress=3)
        files["model.joblib"] = pickled.getvalue()
    if model.recipe is not None:
        files[RECIPE] = model.recipe.encode()
    named = dict(zip(card.inputs.names, columns, strict=True))
    if card.task.answers_own_rows and (seen := seen_rows(named, report.groups)):
        files[SEEN] = seen.model_dump_json().encode()
    findings = [*model.findings, *failed_test(manifest)]
    return add_version(folder, name, manifest, files, report, findings, promote=promote)


def _profile(report: ModelReport) -> Profile:
    manifest, scorer, columns = report.manifest, report.scorer, report.columns
    if report.held_out:
        answers = report.held_out.answers
    else:
        rows = report.sample(_MOST_PREDICTED)
        answers = scorer.many([values[rows] for values in columns])
    counts = report.weights, report.held_out.weights if report.held_out else None
    return make_profile(manifest, columns, answers, report.shares.tolist(), report.groups, *counts)


def add_version(
    folder: ModelFolder,
    name: str,
    manifest: Manifest,
    files: Mapping[str, bytes],
    report: ModelReport | None = None,
    findings: Sequence[Finding] = (),
    *,
    promote: bool = True,
) -> Saved:
    """Save the next version, which `findings` may hold back."""
    check_name(name)
    home, own = folder.path / name, [*findings]

    def all_files(version: int) -> dict[str, bytes]:
        page = {REPORT: render_report(report, version).encode()} if report else {}
        return version_files(manifest, {**files, **page})

    def judged() -> tuple[Standing | None, list[Finding]]:
        if not promote:
            return None, own
        standing, found = _against_live(folder, name, manifest, files, report)
        return standing, own + found

    try:
        standing, findings = judged()
        version = folder.save(name, all_files, _origin_of(manifest), gated=promote)
        while standing and not objections(findings):
            try:
                folder.promote(name, version, _grounds(standing, findings), expected=standing)
                break
            except Conflict:  # Another job, or a person, came between.
                standing, findings = judged()
                findings += _superseded(standing, version)
        if reasons := objections(findings):
            folder.hold_back(name, version, findings)
    except OSError as error:
        raise FitserveError(
            f"Could not save into {home}: {error.strerror}. What was live is untouched. "
            "Mend that and run again, or name another folder with --models."
        ) from None
    reasons = reasons or ("" if promote else "it was not to be promoted")
    saved = f"Saved {name} version {version} in {(path := home / str(version))}."
    notes = [each.message for each in findings if each.action == "note"]
    lines = [*notes, f"{saved} It is live."]
    if reasons:
        advice = f"To make it live, run: {_promote_command(folder, name, version)}"
        lines = [f"{saved} It is not live: {reasons}.", *notes, advice]
    return Saved(name, version, path, manifest, not reasons, "\n".join(lines), findings, report)


def _origin_of(manifest: Manifest) -> str:
    made = "trained on" if manifest.scores.metrics else "imported with"
    return f"{made} {manifest.rows:,} rows: {manifest.estimator}"


def _grounds(standing: Standing, findings: Sequence[Finding]) -> str:
    if standing.live is None:
        return "no version was live"
    notes = (each.message for each in findings if each.action == "note")
    return " ".join([f"passed the checks against version {standing.live}.", *notes])


def _pinned(standing: Standing) -> list[Finding]:
    if not (pin := standing.pin):
        return []
    why = f" ({quoted(pin.reason)})" if pin.reason else ""
    reason = f"version {pin.version} is pinned by a rollback{why}, until a newer one is promoted"
    return [hold_back("pinned", reason)]


def _superseded(standing: Standing | None, version: int) -> list[Finding]:
    if standing and standing.live and standing.live > version:
        return [hold_back("superseded", f"the newer version {standing.live} went live meanwhile")]
    return []


def _promote_command(folder: ModelFolder, name: str, version: int) -> str:
    elsewhere = [] if str(folder.path) == "models" else ["--models", str(folder.path)]
    return shlex.join(["fitserve", "promote", name, str(version), *elsewhere])


def _against_live(
    folder: ModelFolder,
    name: str,
    new: Manifest,
    files: Mapping[str, bytes],
    evidence: Evidence | None,
) -> tuple[Standing, list[Finding]]:
    """The findings, after the standing for which they hold."""
    standing = folder.standing(name)
    try:
        folder.live(name)  # A damaged pointer is not the same as none.
        if (version := standing.live) is None:
            return standing, []
        live = folder.manifest(name, version)
        context = Context(
            live,
            new,
            folder.location(name, version),
            live_scorer=folder.open(name, version).scorer if live.compiled else None,
            recipe=parse_recipe(files.get(RECIPE, b"")),
            profile=Profile.model_validate_json(files[PROFILE]) if PROFILE in files else None,
            evidence=evidence or Evidence(columns=[]),
        )
        return standing, [*_pinned(standing), *review(context)]
    except (DamagedModel, NotFound):
        reason = "the live version is damaged, so the two cannot be compared"
        return standing, [hold_back("live_damaged", reason)]
