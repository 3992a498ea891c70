"""The live models of a folder, kept up to date, and the choice of the version that answers.

The folder is polled, because mounted volumes often send no file events.
"""

import hashlib
import logging
import math
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from fitserve.errors import (
    BadRequest,
    DamagedModel,
    FitserveError,
    MissingExtra,
    NotFound,
    StoreError,
    Unavailable,
)
from fitserve.monitoring.record.entries import key_text
from fitserve.pickles.scorer import PICKLE_FILE
from fitserve.serving.admission import SMALL, OverBudget
from fitserve.serving.model import Model
from fitserve.serving.request import Positional, Request, given_rows
from fitserve.store.folder import ModelFolder, no_such_model
from fitserve.store.version import CHECKSUMS

SPARE_VERSIONS = 4
_START_SECONDS = 10
"""How long a server that has other models waits at its start for one that opens slowly."""
_AWAITED_SECONDS = 60
"""How long after a version began to open its requests stop waiting for it."""

_AWAY = "That version is not in memory, and the model store cannot be reached. Try again later."

log = logging.getLogger("fitserve")

T = TypeVar("T")


@dataclass(frozen=True)
class Failure:
    """Why the version that a model's pointer names is not being served."""

    kind: str
    message: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, StoreError):
            return cls("outage", str(error))
        if isinstance(error, MissingExtra):
            return cls("extra", str(error))
        return cls(error.kind if isinstance(error, DamagedModel) else "unreadable", str(error))

    def public(self, name: str) -> FitserveError:
        """The error as a caller may see it, without the server's paths."""
        if self.kind == "outage":
            return Unavailable(_AWAY)
        if self.kind == "untrusted":
            return DamagedModel(self.message, self.kind)
        if self.kind == "extra":
            lack = f"That version of {name!r} needs fitserve's extra 'text' on the server."
            return DamagedModel(f"{lack} The server's log says how to install it.", self.kind)
        cause = f"That version of {name!r} is damaged ({self.kind})."
        return DamagedModel(f"{cause} The server's log says how.")


@dataclass(frozen=True)
class OnTrial:
    """A version beside the live one: a canary with its percentage of requests, or a shadow."""

    model: Model
    live: Model
    share: float | None


class _Opening:
    """One attempt to load a version. A pickle may take any time, so it has a thread of its own."""

    def __init__(
        self, folder: ModelFolder, name: str, version: int, load: Callable[[str, int], Model]
    ) -> None:
        self.path = folder.path / name / str(version)
        self.began, self.ended = time.monotonic(), threading.Event()
        self.outcome: Model | Failure | None = None
        self._storage, self._key = folder.storage, f"{name}/{version}"
        # The stamp tells a version from another that was trained under the same number.
        self._stamp, self._files = self._checksums(), self._storage.stamp(self._key)
        run = partial(self._run, partial(load, name, version))
        if (self.path / PICKLE_FILE).is_file():
            threading.Thread(target=run, daemon=True).start()
        else:
            run()

    def is_outdated(self) -> bool:
        if isinstance(self.outcome, Failure):
            return self._files != self._storage.stamp(self._key)
        return self._stamp != self._checksums()

    def _checksums(self) -> object:
        with suppress(OSError):
            return self._storage.read(f"{self._key}/{CHECKSUMS}").tag
        return None

    def _run(self, load: Callable[[], Model]) -> None:
        try:
            self.outcome = load()
        except Exception as error:  # Whatever it is, the other models go on.
            self.outcome = Failure.of(error)
        self.ended.set()


class Catalog:
    """Requests read its dicts without a lock, so those that they list are replaced, not changed."""

    def __init__(
        self,
        folder: ModelFolder,
        load: Callable[[str, int], Model],
        default: str | None,
        on_failure: Callable[[str, str], None],
    ) -> None:
        self.folder = folder
        self.live: dict[str, Model] = {}
        self.failures: dict[str, Failure] = {}
        self.trials: dict[str, OnTrial] = {}
        self.default = self._chosen_default = default
        self.is_cut_off = False
        """Whether the last look at the folder failed."""
        self._load, self._on_failure = load, on_failure
        self._serving: dict[str, _Opening] = {}
        self._followed: dict[tuple[str, int], _Opening] = {}
        """The versions that the folder's pointers name."""
        self._named: set[tuple[str, int]] = set()
        self._awaited: dict[str, int] = {}
        """By model, the version that is still opening."""
        self._tried: dict[str, Failure | None] = {}
        self._spare: dict[tuple[str, int], _Opening] = {}
        self._refreshing = threading.Lock()
        self._watcher: threading.Thread | None = None
        deadline = time.monotonic() + _START_SECONDS
        while self.refresh() and not (self.live and time.monotonic() > deadline):
            time.sleep(0.05)
        if not self.live:
            raise self._nothing_to_serve()
        if default is not None and default not in self.live and default not in self._awaited:
            if default in self.failures:
                raise FitserveError(self.failures[default].message)
            raise no_such_model(default, list(self.live))

    def get(
        self, name: str | None = None, version: int | None = None, budget: float = math.inf
    ) -> Model:
        """A model's live version, or the one named. No name means the default model.

        Raises `OverBudget` if loading it would take over so many microseconds.
        """
        if name is None and (name := self.default) is None:
            raise NotFound(
                "This folder names no default model. Use /models/NAME/…, or serve with "
                "--default-model NAME."
            )
        model = self.live.get(name)
        if model is not None and (version is None or version == model.version):
            return model
        if version := version or self._awaited.get(name):
            return self._other_version(name, version, budget)
        if name in self.failures:
            raise self.failures[name].public(name)
        raise no_such_model(name, list(self.live))

    def holds(self, name: str | None) -> bool:
        """Whether a model of that name is live, or ought to be."""
        return name in self.live or name in self._awaited or name in self.failures

    def ask(self, question: Callable[[ModelFolder], T], in_outage: T) -> T:
        """What the folder says, for a request that can do without."""
        if not self.is_cut_off:
            with suppress(StoreError):
                return question(self.folder)
        return in_outage

    def versions(self, model: Model) -> list[int]:
        return self.ask(lambda folder: folder.versions(model.name), [model.version])

    def watch(self) -> None:
        """Follow the folder for as long as this catalog exists. Calling it again does nothing."""
        if self._watcher is None or not self._watcher.is_alive():
            self._refreshing = threading.Lock()  # A fork may have copied it while it was held.
            arguments = weakref.ref(self), self.folder.storage.poll_seconds
            self._watcher = threading.Thread(target=_poll, args=arguments, daemon=True)
            self._watcher.start()

    def refresh(self) -> bool:
        """Load what has changed, and say whether a version is still opening.

        A model keeps the version that it was serving until the next has loaded.
        """
        with self._refreshing:
            if (names := self.folder.entries()) or not self.folder.is_empty():
                self._refresh(names)
                if self.is_cut_off:
                    log.info("The model folder can be read again")
                self.is_cut_off = False
            elif self.live:  # A volume that has gone away must not take the models with it.
                self.cut_off(FitserveError(f"{self.folder.path} is empty or gone."))
            return bool(names and self._awaited)

    def cut_off(self, cause: Exception) -> None:
        """Note that the folder cannot be read, and log it once."""
        if not self.is_cut_off:
            message = "Could not read the model folder, so the loaded versions go on: %s"
            log.error(message, cause, exc_info=not isinstance(cause, OSError | FitserveError))
        self.is_cut_off = True

    def _refresh(self, names: list[str]) -> None:
        self._named.clear()
        for name in names:
            self._refresh_model(name)
        self._serving = {name: self._serving[name] for name in names if name in self._serving}
        self.live = {name: self.live[name] for name in self._serving}
        self.failures = {name: self.failures[name] for name in names if name in self.failures}
        self.trials = {
            name: trial for name, model in self.live.items() if (trial := self._trial(model))
        }
        self._followed = {key: self._followed[key] for key in self._named}
        self._awaited = dict(self._awaited.items() & self._named)
        self.default = self._chosen_default or self.folder.default() or self.default
        for key, opening in list(self._spare.items()):
            if opening.is_outdated():
                self._spare.pop(key, None)

    def _refresh_model(self, name: str) -> None:
        try:
            if (version := self.folder.live(name)) is None:
                if name in self._serving and self._serving[name].is_outdated():
                    del self._serving[name]  # It was deleted.
                return
            outcome = self._serve(name, version)
        except (FitserveError, OSError) as error:
            outcome = Failure.of(error)
        if isinstance(outcome, Model):
            self.failures = {key: why for key, why in self.failures.items() if key != name}
        elif outcome and outcome != self.failures.get(name):
            self.failures = self.failures | {name: outcome}
            self._on_failure(name, outcome.kind)
            log.error("Could not load %s: %s", name, outcome.message)
        if name in self.failures and name not in self.live:
            # A process that starts now serves what the running ones have kept.
            with suppress(FitserveError, OSError):
                if (old := self.folder.previous(name)) and type(self._serve(name, old)) is Model:
                    log.warning("Falling back to the version of %s that was live before", name)

    def _serve(self, name: str, version: int) -> Model | Failure | None:
        outcome = self._follow(name, version)
        if isinstance(outcome, Model) and outcome is not self.live.get(name):
            self._serving[name] = self._followed[name, version]
            self.live = self.live | {name: outcome}
            log.info("Serving %s version %d", name, version)
        return outcome

    def _trial(self, live: Model) -> OnTrial | None:
        """One that fails to load is no trial, and the live version answers alone."""
        name, outcome = live.name, None
        try:
            if (trial := self.folder.trial(name)) and trial.live == live.version:
                outcome = self._follow(name, trial.version)
        except StoreError:
            return self.trials.get(name)
        except (FitserveError, OSError) as error:
            outcome = Failure.of(error)
        if isinstance(outcome, Failure) and outcome != self._tried.get(name):
            self._on_failure(name, "trial")
            log.error("Could not load the version of %s on trial: %s", name, outcome.message)
        self._tried[name] = outcome if isinstance(outcome, Failure) else None
        if not (isinstance(outcome, Model) and trial):
            return None
        if (found := OnTrial(outcome, live, trial.share)) != self.trials.get(name):
            log.info("Trying %s version %d beside version %d", name, trial.version, live.version)
        return found

    def _follow(self, name: str, version: int) -> Model | Failure | None:
        """Open a version that a pointer names, unless that has been begun. None until it ends."""
        key, path = (name, version), self.folder.path / name / str(version)
        opening = self._followed.get(key) or self._serving.get(name)
        if opening is None or opening.path != path or opening.is_outdated():
            opening = _Opening(self.folder, *key, self._load)
        self._followed[key] = opening
        if (outcome := opening.outcome) is None:
            self._awaited[name] = version
        elif self._awaited.get(name) == version:
            del self._awaited[name]
        # A volume's read error can pass with no change in the files, so that is tried again.
        if not (isinstance(outcome, Failure) and outcome.kind in ("unreadable", "outage")):
            self._named.add(key)
        return outcome

    def _other_version(self, name: str, version: int, budget: float) -> Model:
        key = (name, version)
        if not (opening := self._followed.get(key) or self._spare.get(key)):
            if budget <= SMALL.work:
                raise OverBudget
            if not (opening := self.ask(partial(self._open_spare, name, version), None)):
                raise Unavailable(_AWAY)
            self._spare[key] = opening
            for oldest in list(self._spare)[:-SPARE_VERSIONS]:
                self._spare.pop(oldest, None)
        if opening.outcome is None:
            if budget < math.inf:
                raise OverBudget(opening.path)
            opening.ended.wait(opening.began + _AWAITED_SECONDS - time.monotonic())
        if (outcome := opening.outcome) is None:
            raise Unavailable(f"Version {version} of {name!r} is still opening. Try again later.")
        if isinstance(outcome, Model):
            return outcome
        if self._spare.pop(key, None):
            log.error("Could not load %s: %s", name, outcome.message)
        raise outcome.public(name)

    def _open_spare(self, name: str, version: int, folder: ModelFolder) -> _Opening:
        folder.location(name, version)  # It raises if there is no such version.
        return _Opening(folder, name, version, self._load)

    def _nothing_to_serve(self) -> FitserveError:
        if self.failures:
            causes = " ".join(failure.message for failure in self.failures.values())
            return FitserveError(f"No model in {self.folder.path} can be served. {causes}")
        if names := self.folder.names():
            command = f"fitserve promote {names[0]} {self.folder.versions(names[0])[-1]}"
            return FitserveError(f"No model in {self.folder.path} is live. Run: {command}")
        place = path.absolute() if isinstance(path := self.folder.path, Path) else path
        return FitserveError(
            f"There are no models in {place}. Train one with 'fitserve train FILE --target "
            "COLUMN', name another folder with --models, or try --examples."
        )


def _poll(reference: weakref.ref[Catalog], seconds: float) -> None:
    while True:
        time.sleep(seconds)
        if (catalog := reference()) is None:
            return
        try:
            catalog.refresh()
        except Exception as error:
            catalog.cut_off(error)
        del catalog


def route(catalog: Catalog, request: Request) -> Model:
    """The version that the request names, the live one, or a canary."""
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
