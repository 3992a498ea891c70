"""The files of one version: how they are made, and the checks that they pass when opened."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from fitserve.errors import DamagedModel, shortened
from fitserve.schema.validator import Validator
from fitserve.scoring.plan import Plan
from fitserve.scoring.scorer import WORD_CACHE, Scorer
from fitserve.store.manifest import FORMAT, Manifest

CHECKSUMS = "checksums.json"
MANIFEST = "manifest.json"
REPORT = "report.html"
_PLAN_FILES = ("plan.json", "weights.npz")
_REMEDY = "Restore the version from a copy, or train the model again."


@dataclass(frozen=True)
class Version:
    """A saved version that has passed its checks."""

    name: str
    number: int
    path: Path
    manifest: Manifest
    scorer: Scorer


def version_files(manifest: Manifest, plan: Plan) -> dict[str, bytes]:
    """The files that serving reads, by name."""
    files = {MANIFEST: manifest.model_dump_json(indent=1).encode() + b"\n", **plan.to_files()}
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return files | {CHECKSUMS: json.dumps(checksums, indent=1).encode() + b"\n"}


def read_manifest(path: Path) -> Manifest:
    """The manifest in a version's folder."""
    try:
        stated = json.loads(_read(path / MANIFEST))["format"]
    except (ValueError, LookupError, TypeError, RecursionError):
        stated = FORMAT  # The checksum names the damage better.
    if stated != FORMAT:
        raise DamagedModel(
            f"{path / MANIFEST} has format {shortened(repr(stated))}, and this fitserve reads "
            f"format {FORMAT}. Upgrade fitserve.",
            "format",
        )
    try:
        return Manifest.model_validate_json(_checked(path, MANIFEST))
    except ValueError:
        raise DamagedModel(f"{path / MANIFEST} is not a valid manifest. {_REMEDY}") from None


def open_version(name: str, number: int, path: Path, word_cache: bool) -> Version:
    """Read a version, and replay its probes. Nothing in the folder is run or unpickled."""
    manifest = read_manifest(path)
    files = {file: _checked(path, file) for file in _PLAN_FILES}
    try:
        scorer = Scorer(manifest.inputs, Plan.from_files(files), WORD_CACHE * word_cache)
        agrees = _replays(manifest, scorer)
    except (ValueError, LookupError, TypeError):
        raise DamagedModel(f"{path / _PLAN_FILES[0]} is not a valid plan. {_REMEDY}") from None
    if not agrees:
        message = f"{path} does not give the answers recorded in its {MANIFEST}. {_REMEDY}"
        raise DamagedModel(message, "probes")
    return Version(name, number, path, manifest, scorer)


def _replays(manifest: Manifest, scorer: Scorer) -> bool:
    validator = Validator(manifest.inputs)
    rows = [probe.row for probe in manifest.probes]
    recorded = np.array([probe.answer for probe in manifest.probes])
    forms = (
        scorer.many(validator.records(rows, fill=True).columns),
        np.array([scorer.one(validator.row(row, fill=True)[0]) for row in rows]),
    )
    return all(np.allclose(answers, recorded, rtol=1e-9, atol=1e-9) for answers in forms)


def _checked(path: Path, name: str) -> bytes:
    try:
        checksums = _CHECKSUMS.validate_json(_read(path / CHECKSUMS))
    except ValueError:
        raise DamagedModel(f"{path / CHECKSUMS} is not a list of checksums. {_REMEDY}") from None
    content = _read(path / name)
    if hashlib.sha256(content).hexdigest() != checksums.get(name):
        message = f"{path / name} does not match its checksum: it was cut short or changed."
        raise DamagedModel(f"{message} {_REMEDY}", "checksum")
    return content


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        message = f"{file} cannot be read: {error.strerror}. {_REMEDY}"
        raise DamagedModel(message, "unreadable") from None


_CHECKSUMS = TypeAdapter(dict[str, str])
