"""Saves a new version into the folder, and makes it live unless a check holds it back."""

import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fitserve.checks import Finding
from fitserve.errors import DamagedModel, FitserveError, NotFound
from fitserve.publishing.context import Context, hold_back
from fitserve.publishing.promotion import objections, review
from fitserve.report.evidence import Evidence
from fitserve.store.durable import UNFINISHED, create_folder
from fitserve.store.folder import ModelFolder, check_name
from fitserve.store.manifest import Manifest
from fitserve.store.profile import PROFILE, Profile
from fitserve.store.version import RECIPE, REPORT, check_version, parse_recipe, version_files


@dataclass(frozen=True, kw_only=True)
class Published:
    version: int
    live: bool
    message: str
    findings: tuple[Finding, ...] = ()
    """What held it back, and notes on how it was judged."""


def find_version(folder: ModelFolder, name: str, fingerprint: str) -> int | None:
    """The newest sound version that was made from the very same inputs."""
    for version in reversed(folder.versions(name)):
        with suppress(DamagedModel):
            if folder.manifest(name, version).fingerprint == fingerprint:
                check_version(folder.location(name, version))
                return version
    return None


def add_version(
    folder: ModelFolder,
    name: str,
    manifest: Manifest,
    model: Mapping[str, bytes],
    extras: Mapping[str, bytes],
    *,
    promote: bool = True,
    evidence: Evidence | None = None,
    findings: Sequence[Finding] = (),
    report: Callable[[int], str] | None = None,
) -> Published:
    """Save the next version, which `findings` may hold back. Runs that do so at once take turns.

    `report` writes the page for the version's number, which is known only during this run's turn.
    """
    check_name(name)
    files = {**extras, **model}
    home = folder.path / name
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.path / ".lock"):
            for abandoned in home.glob(f"{UNFINISHED}*/"):
                shutil.rmtree(abandoned, ignore_errors=True)
            if promote and not objections(findings):
                findings = [*findings, *_against_live(folder, name, manifest, extras, evidence)]
            reasons = objections(findings) or ("" if promote else "it was not to be promoted")
            version = max(folder.versions(name), default=0) + 1
            if report:
                files[REPORT] = report(version).encode()
            folder.keep_default(name)
            create_folder(home / str(version), version_files(manifest, files))
            if not reasons:
                folder.promote(name, version)
    except OSError as error:
        raise FitserveError(
            f"Could not save into {home}: {error.strerror}. What was live is untouched. "
            "Mend that and run again, or name another folder with --models."
        ) from None
    saved = f"Saved {name} version {version} in {home / str(version)}."
    notes = [each.message for each in findings if each.action == "note"]
    lines = [*notes, f"{saved} It is live."]
    if reasons:
        advice = f"To make it live, run: {promote_command(folder, name, version)}"
        lines = [f"{saved} It is not live: {reasons}.", *notes, advice]
    message = "\n".join(lines)
    return Published(version=version, live=not reasons, message=message, findings=(*findings,))


def promote_command(folder: ModelFolder, name: str, version: int) -> str:
    """The command that makes a version live."""
    elsewhere = [] if folder.path == Path("models") else ["--models", str(folder.path)]
    return shlex.join(["fitserve", "promote", name, str(version), *elsewhere])


def _against_live(
    folder: ModelFolder,
    name: str,
    new: Manifest,
    extras: Mapping[str, bytes],
    evidence: Evidence | None,
) -> list[Finding]:
    try:
        if (version := folder.live(name)) is None:
            return []
        live = folder.manifest(name, version)
        context = Context(
            live,
            new,
            folder.location(name, version),
            live_scorer=folder.open(name, version).scorer if live.compiled else None,
            recipe=parse_recipe(extras.get(RECIPE, b"")),
            profile=Profile.model_validate_json(extras[PROFILE]) if PROFILE in extras else None,
            evidence=evidence or Evidence(columns=[]),
        )
        return review(context)
    except (DamagedModel, NotFound):
        reason = "the live version is damaged, so the two cannot be compared"
        return [hold_back("live_damaged", reason)]
