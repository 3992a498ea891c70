"""Chooses the version that answers a request: the one it names, the live one, or a canary."""

import hashlib

from fitserve.errors import BadRequest
from fitserve.monitoring.record.rows import key_text
from fitserve.serving.catalog import Catalog, OnTrial
from fitserve.serving.given import given_rows
from fitserve.serving.model import Model
from fitserve.serving.request import Positional, Request


def route(catalog: Catalog, request: Request) -> Model:
    model = catalog.get(request.model, request.version)
    if not catalog.trials or request.version is not None:
        return model
    trial = catalog.trials.get(model.name)
    if trial is None or trial.live is not model or not _is_for_canary(trial, request):
        return model
    try:
        trial.model.check(request.operation, request.options)
    except BadRequest:
        return model
    return trial.model


def _is_for_canary(trial: OnTrial, request: Request) -> bool:
    """One version answers a whole request, so a key outside the share keeps it from the canary."""
    if trial.share is None:
        return False
    name, is_keyed = trial.live.manifest.key, False
    if name is not None and type(request.rows) is not Positional:
        for row in given_rows(request.rows, ()):
            if isinstance(row, dict) and (key := key_text(row.get(name))) is not None:
                if _percentile(trial.model, key) >= trial.share:
                    return False
                is_keyed = True
    return is_keyed or 100 * request.draw < trial.share


def _percentile(canary: Model, key: str) -> float:
    """The same in every process. Each canary draws anew, so no one is always first."""
    digest = hashlib.blake2b(f"{canary.name} {canary.version} {key}".encode(), digest_size=8)
    return 100 * int.from_bytes(digest.digest()) / 2**64
