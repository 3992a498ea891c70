"""The files of one version: how they are made, checked, read and described."""

import hashlib
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter

from fitserve.errors import DamagedModel, InvalidInput, Unavailable, shortened
from fitserve.pickles.process import ModelError
from fitserve.pickles.scorer import CALLING_FILE, PICKLE_FILE, UncompiledScorer
from fitserve.schema.spellings import composed
from fitserve.schema.validator import Validator
from fitserve.scoring.embeddings import EMBEDDING_FILES
from fitserve.scoring.plan import PLAN_FILE, WEIGHTS_FILE, Plan
from fitserve.scoring.scorer import Scorer
from fitserve.store.manifest import Label, Manifest
from fitserve.store.profile import PROFILE, Profile, blurred_by
from fitserve.store.storage import CHECKSUMS as CHECKSUMS
from fitserve.store.storage import StoredPath
from fitserve.store.upgrades import (
    FORMAT,
    MANIFEST_UPGRADES,
    PLAN_UPGRADES,
    public_report,
    public_version,
)

MANIFEST = "manifest.json"
REPORT = "report.html"
RECIPE = "recipe.toml"
_EXTRAS = (PROFILE, REPORT, RECIPE)
"""What the server reads if it is there. Formats 1 and 2 have no checksums for these."""
_FIRST_PUBLIC = 3
"""The first format that holds no value to be hidden."""
_NUMBERED = re.compile(r">Version (\d+), made on")
_SKIMMED_BYTES = 256 * 1024
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_REMEDY = "Restore the version from a copy, or train the model again."

AnyScorer = Scorer | UncompiledScorer


class _Data(BaseModel):
    gaps: tuple[str, ...] = ()


class SavedRecipe(BaseModel):
    """What other commands need of a recipe. Training alone knows all that it may say."""

    data: _Data = _Data()
    labels: dict[str, Label] = {}
    threshold: dict[str, Any] = {}
    model: dict[str, Any] = {}


def parse_recipe(content: bytes) -> SavedRecipe:
    return SavedRecipe.model_validate(tomllib.loads(content.decode("utf-8-sig")))


def saved_recipe(version: StoredPath) -> SavedRecipe:
    """The recipe in a version's folder. An imported version has none, which reads as empty."""
    try:
        return parse_recipe((version / RECIPE).read_bytes())
    except FileNotFoundError:
        return SavedRecipe()
    except ValueError:
        message = f"{version / RECIPE} is not a valid recipe. Restore it from a copy."
        raise DamagedModel(message) from None


@dataclass(frozen=True)
class Version:
    """A saved version that has passed its checks."""

    name: str
    number: int
    path: StoredPath
    manifest: Manifest
    scorer: AnyScorer
    digest: str


def version_files(manifest: Manifest, others: Mapping[str, bytes]) -> dict[str, bytes]:
    """All of a version's files by name, given all but the manifest and the checksums."""
    fields = manifest.model_dump(mode="json") | {"format": FORMAT}
    text = json.dumps(fields, indent=1, ensure_ascii=False)
    files = {MANIFEST: text.encode() + b"\n", **others}
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return files | {CHECKSUMS: json.dumps(checksums, indent=1).encode() + b"\n"}


def read_digest(path: StoredPath) -> str:
    """Names a version's content wherever it lies: the SHA-256 of its list of checksums."""
    return "sha256:" + hashlib.sha256(_read(path / CHECKSUMS)).hexdigest()


def read_manifest(path: StoredPath) -> Manifest:
    """The manifest in a version's folder."""
    return _manifest_and_format(path)[0]


def read_profile(path: StoredPath) -> Profile | None:
    """None if the version has none, as one of format 1 has not, or if it is damaged."""
    with suppress(DamagedModel):
        manifest, stored_format = _as_stored(path)
        profile = _profile(path, manifest)
        if stored_format < _FIRST_PUBLIC:
            _, profile = public_version(manifest, profile)
        return profile and blurred_by(manifest.scores, profile)
    return None


def read_report(path: StoredPath) -> str | None:
    """The page as anyone may see it. None if the version has none, or if it is damaged."""
    with suppress(DamagedModel):
        page = _checked(path, REPORT).decode(errors="replace")
        if (first := _NUMBERED.search(page)) and first[1] != path.name:  # A copy's file is as made.
            page = page.replace(first[0], f">Version {path.name}, made as version {first[1]} on", 1)
        return public_report(page) if _as_stored(path)[1] < _FIRST_PUBLIC else page
    return None


def skim_version(path: StoredPath) -> Manifest:
    """The manifest, after the checks that stay quick however large the model is."""
    manifest = read_manifest(path)
    if isinstance(path, Path):  # In a bucket, no check is quick.
        for file in _model_files(manifest):
            if not (path / file).is_file() or (path / file).stat().st_size <= _SKIMMED_BYTES:
                _checked(path, file)
    return manifest


def check_version(path: StoredPath) -> None:
    """Make every check that needs no trust. So an uncompiled version's probes are left out."""
    if (manifest := read_manifest(path)).compiled:
        open_version(path.parent.name, 0, path)
    else:
        _checked_files(path, manifest)


def open_version(name: str, number: int, path: StoredPath, trust_pickles: bool = False) -> Version:
    """Read a version, and replay its probes. Without trust, nothing in the folder is run."""
    manifest, stored_format = _manifest_and_format(path)
    if not (manifest.compiled or trust_pickles):
        raise DamagedModel(
            f"Model {name!r} version {number} is uncompiled, so opening it runs the code in its "
            "pickle. If you trust whoever can write to the model folder, give --trust-pickles, or "
            "trust_pickles=True in Python.",
            "untrusted",
        )
    files, is_old = _checked_files(path, manifest), stored_format < _FIRST_PUBLIC
    if not manifest.compiled:
        unpickled = _unpickled(path, manifest, files, is_old)
        return Version(name, number, path, manifest, unpickled, read_digest(path))
    try:
        plan = Plan.from_files(files, *PLAN_UPGRADES[stored_format - 1 :])
        scorer = Scorer(manifest.inputs, plan)
        agrees = _replays(manifest, scorer, plan.tolerance, is_old)
    except _MALFORMED:
        raise DamagedModel(f"{path / PLAN_FILE} is not a valid plan. {_REMEDY}") from None
    if not agrees:
        message = f"{path} does not give the answers recorded in its {MANIFEST}. {_REMEDY}"
        raise DamagedModel(message, "probes")
    return Version(name, number, path, manifest, scorer, read_digest(path))


def read_files(path: StoredPath, names: Iterable[str]) -> dict[str, bytes]:
    """Those of a version's files, each checked if it has a checksum."""
    listed = _checksums(path)
    return {name: _checked(path, name) if name in listed else _read(path / name) for name in names}


def scoring_files(manifest: Manifest) -> tuple[str, ...]:
    """The fewest files with which a version opens."""
    return CHECKSUMS, MANIFEST, *_model_files(manifest)


def _model_files(manifest: Manifest) -> tuple[str, ...]:
    if not manifest.compiled:
        return CALLING_FILE, PICKLE_FILE
    return PLAN_FILE, WEIGHTS_FILE, *(EMBEDDING_FILES if manifest.embeddings else ())


def _checked_files(path: StoredPath, manifest: Manifest) -> dict[str, bytes]:
    """Check every file that the server reads, and give those of the model."""
    for file in _EXTRAS:
        if (path / file).is_file():
            _checked(path, file)
    _profile(path, manifest)
    saved_recipe(path)
    return {file: _checked(path, file) for file in _model_files(manifest)}


def _profile(path: StoredPath, manifest: Manifest) -> Profile | None:
    if not (path / PROFILE).is_file():
        return None
    with suppress(ValueError):
        profile = Profile.model_validate_json(_checked(path, PROFILE))
        if profile.fits(manifest.inputs, len(manifest.task.classes)):
            return profile
    raise DamagedModel(
        f"{path / PROFILE} is not a profile of the columns in {MANIFEST}. Restore it from a copy, "
        "or delete it to serve the version without measuring drift."
    )


def _unpickled(
    path: StoredPath, manifest: Manifest, files: Mapping[str, bytes], is_old: bool
) -> UncompiledScorer:
    releases = ", ".join(map(" ".join, manifest.libraries.items()))
    remedy = f"Install what it was imported with ({releases}), or import it again here."
    try:
        scorer = UncompiledScorer.from_files(files, manifest.inputs, manifest.decision)
        agrees = _replays(manifest, scorer, scorer.tolerance, is_old)
    except (ModelError, Unavailable, InvalidInput) as error:
        message = f"{path / PICKLE_FILE} cannot be run here ({error}). {remedy}"
        raise DamagedModel(message, "pickle") from None
    except _MALFORMED:
        raise DamagedModel(f"{path / CALLING_FILE} is not valid. {_REMEDY}") from None
    if not agrees:
        message = f"{path} does not give the answers recorded in its {MANIFEST}. {remedy}"
        raise DamagedModel(message, "probes")
    return scorer


def _manifest_and_format(path: StoredPath) -> tuple[Manifest, int]:
    manifest, stored_format = _as_stored(path)
    if stored_format < _FIRST_PUBLIC:
        manifest, _ = public_version(manifest, _profile(path, manifest))
    return manifest, stored_format


def _as_stored(path: StoredPath) -> tuple[Manifest, int]:
    content, fields, stated = _read(path / MANIFEST), {}, FORMAT
    with suppress(*_MALFORMED):  # The checksum names the damage better.
        fields = json.loads(content)
        stated = fields["format"]
    if stated not in range(1, FORMAT + 1):
        raise DamagedModel(
            f"{path / MANIFEST} has format {shortened(repr(stated))}, and this fitserve reads "
            f"formats up to {FORMAT}. Upgrade fitserve.",
            "format",
        )
    _verify(path, MANIFEST, content)
    try:
        for upgrade in MANIFEST_UPGRADES[fields.pop("format") - 1 :]:
            upgrade(fields)
        return Manifest.model_validate(fields), stated
    except _MALFORMED:
        raise DamagedModel(f"{path / MANIFEST} is not a valid manifest. {_REMEDY}") from None


def _replays(manifest: Manifest, scorer: AnyScorer, tolerance: float, is_old: bool) -> bool:
    validator = Validator(manifest.inputs)
    rows = [probe.row for probe in manifest.probes]
    recorded = np.array([probe.answer for probe in manifest.probes])
    columns = validator.records(rows, fill=True).columns
    alone = [validator.row(row, fill=True)[0] for row in rows]
    # Formats 1 and 2 recorded the answer to a string as it was, with its accents not composed.
    for at, column in enumerate(manifest.inputs.columns if is_old else ()):
        for number, raw in enumerate(row.get(column.name) for row in rows):
            if isinstance(raw, str) and raw != composed(raw):
                value = column.categories.index(raw) if column.type == "category" else raw
                columns[at][number] = alone[number][at] = value
    if isinstance(scorer, Scorer) and scorer.intervals:
        sizes = np.array([probe.error_size for probe in manifest.probes], np.float64)
        if not np.allclose(scorer.error_sizes(columns), sizes, tolerance, 0):
            return False
    elif manifest.has_intervals:
        return False
    forms = (scorer.many(columns), np.array([scorer.one(values) for values in alone]))
    return all(np.allclose(answers, recorded, tolerance, tolerance) for answers in forms)


def _checksums(path: StoredPath) -> dict[str, str]:
    try:
        return _CHECKSUMS.validate_json(_read(path / CHECKSUMS))
    except ValueError:
        raise DamagedModel(f"{path / CHECKSUMS} is not a list of checksums. {_REMEDY}") from None


def _checked(path: StoredPath, name: str) -> bytes:
    _verify(path, name, content := _read(path / name))
    return content


def _verify(path: StoredPath, name: str, content: bytes) -> None:
    checksums = _checksums(path)
    if name in _EXTRAS and name not in checksums:
        return
    if hashlib.sha256(content).hexdigest() != checksums.get(name):
        message = f"{path / name} does not match its checksum: it was cut short or changed."
        raise DamagedModel(f"{message} {_REMEDY}", "checksum")


def _read(file: StoredPath) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        message = f"{file} cannot be read: {error.strerror}. {_REMEDY}"
        raise DamagedModel(message, "unreadable") from None


_CHECKSUMS = TypeAdapter(dict[str, str])


_AS_SAVED = {
    *("task_name", "target", "rows", "estimator", "classes", "positive_class", "threshold", "key"),
    *("dropped", "example", "operating_points", "credit", "libraries", "created", "compiled"),
    *("miss_cost", "threshold_rule", "loss", "weight", "exposure", "increasing", "decreasing"),
    *("test", "protected", "added", "embeddings", "thresholds"),
}


def describe(name: str, version: int, manifest: Manifest, digest: str) -> dict[str, Any]:
    """The description that `/models` and `--json` give."""
    return {
        "name": name,
        "version": version,
        "digest": digest,
        **manifest.model_dump(mode="json", include=_AS_SAVED),
        "features": [column.describe() for column in manifest.inputs.columns],
        **manifest.scores.model_dump(mode="json"),
    } | _forecast(manifest)


def _forecast(manifest: Manifest) -> dict[str, Any]:
    """Nothing of any one series, which may be a person."""
    if not (manifest.forecast and (horizon := manifest.inputs.horizon)):
        return {}
    names = manifest.inputs.names
    own = {
        "time": names[horizon.time],
        "series": [names[position] for position in horizon.series],
        "series_count": len(horizon.keys),
        "horizon": len(horizon.periods),
        "periods": [*horizon.periods],
    }
    private = {"naive_errors", "last_season"}
    return {"forecast": own | manifest.forecast.model_dump(mode="json", exclude=private)}
