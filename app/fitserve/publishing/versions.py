"""Saves a new version into the folder, and makes it live if that is safe."""

import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fitserve.checks import Finding
from fitserve.errors import DamagedModel, FitserveError, NotFound
from fitserve.monitoring.profile import PROFILE, Profile
from fitserve.publishing.contest import Verdict
from fitserve.publishing.promotion import objections, review
from fitserve.report.evidence import Evidence
from fitserve.store.durable import UNFINISHED, create_folder
from fitserve.store.folder import ModelFolder, check_name
from fitserve.store.manifest import Manifest
from fitserve.store.recipe import RECIPE, parse_recipe
from fitserve.store.version import REPORT, check_version, version_files


@dataclass(frozen=True)
class Published:
    version: int
    live: bool
    message: str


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
    """Save the next version, held back by any `findings`. Runs that do so at once take turns.

    `report` writes the page for the version's number, which is known only during this run's turn.
    """
    check_name(name)
    reasons = tuple(each.message for each in findings if each.action == "hold back")
    notes = " ".join(each.message for each in findings if each.action == "note")
    fault = Verdict(reasons, notes) if reasons else None
    files = {**extras, **version_files(manifest, model)}
    home = folder.path / name
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.path / ".lock"):
            for abandoned in home.glob(f"{UNFINISHED}*/"):
                shutil.rmtree(abandoned, ignore_errors=True)
            verdict = fault or Verdict(("it was not to be promoted",))
            if promote and not fault:
                verdict = _verdict(folder, name, manifest, extras, evidence)
            version = max(folder.versions(name), default=0) + 1
            if report:
                files[REPORT] = report(version).encode()
            folder.keep_default(name)
            create_folder(home / str(version), files)
            if not verdict.objections:
                folder.promote(name, version)
    except OSError as error:
        raise FitserveError(
            f"Could not save into {home}: {error.strerror}. What was live is untouched. "
            "Mend that and run again, or name another folder with --models."
        ) from None
    saved = f"Saved {name} version {version} in {home / str(version)}."
    lines = [verdict.remark, f"{saved} It is live."]
    if verdict.objections:
        advice = f"To make it live, run: {promote_command(folder, name, version)}"
        lines = [
            f"{saved} It is not live: {'; '.join(verdict.objections)}.",
            verdict.remark,
            advice,
        ]
    return Published(version, not verdict.objections, "\n".join(filter(None, lines)))


def promote_command(folder: ModelFolder, name: str, version: int) -> str:
    """The command that makes a version live."""
    elsewhere = [] if folder.path == Path("models") else ["--models", str(folder.path)]
    return shlex.join(["fitserve", "promote", name, str(version), *elsewhere])


def _verdict(
    folder: ModelFolder,
    name: str,
    manifest: Manifest,
    extras: Mapping[str, bytes],
    evidence: Evidence | None,
) -> Verdict:
    try:
        if folder.live(name) is None:
            return Verdict()
        if not (live := folder.manifest(name)).compiled:
            unrun = "the live version is uncompiled, and its pickle was not run to compare the two"
            return Verdict((*objections(live, manifest), unrun))
        recipe = parse_recipe(extras.get(RECIPE, b""))
        profile = Profile.model_validate_json(extras[PROFILE]) if PROFILE in extras else None
        return review(folder.open(name), manifest, recipe, evidence, profile)
    except (DamagedModel, NotFound):
        return Verdict(("the live version is damaged, so the two cannot be compared",))
