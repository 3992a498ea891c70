"""The live models of a folder, kept up to date, and the choice of the version that answers.

The folder is polled, because mounted volumes often send no file events.
"""

import hashlib
import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fitserve.errors import BadRequest, DamagedModel, FitserveError, NotFound
from fitserve.monitoring.record.rows import key_text
from fitserve.serving.model import Model
from fitserve.serving.request import Positional, Request, given_rows
from fitserve.store.folder import ModelFolder, no_such_model
from fitserve.store.trial import TRIAL
from fitserve.store.version import CHECKSUMS

POLL_SECONDS = 0.4
SPARE_VERSIONS = 4

log = logging.getLogger("fitserve")

Stamp = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class Failure:
    """Why the version that a model's pointer names is not being served."""

    kind: str
    message: str
    attempt: object


@dataclass(frozen=True, eq=False)
class OnTrial:
    """A version beside the live one: a canary with its percentage of requests, or a shadow."""

    model: Model
    live: Model
    share: float | None


class Catalog:
    """Requests read its dicts without a lock, so these are replaced, never changed."""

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
        self._tried: dict[str, object] = {}
        self.default = self._chosen_default = default
        self._load, self._on_failure = load, on_failure
        self._stamps: dict[str, tuple[int, Stamp]] = {}
        self._spare: dict[tuple[str, int], tuple[Model, Stamp]] = {}
        self._spare_lock = threading.Lock()
        self._watcher: threading.Thread | None = None
        self.refresh()
        if not self.live:
            raise self._nothing_to_serve()
        if default is not None and default not in self.live:
            if default in self.failures:
                raise FitserveError(self.failures[default].message)
            raise no_such_model(default, list(self.live))

    def get(self, name: str | None = None, version: int | None = None) -> Model:
        """A model's live version, or the one named. No name means the default model."""
        if name is None and (name := self.default) is None:
            raise NotFound(
                "This folder names no default model. Use /models/NAME/…, or serve with "
                "--default-model NAME."
            )
        model = self.live.get(name)
        if model is not None and (version is None or version == model.version):
            return model
        if version is not None:
            if (trial := self.trials.get(name)) and trial.model.version == version:
                return trial.model
            return self._spare_version(name, version)
        if name in self.failures:
            raise _public(name, self.failures[name].kind, self.failures[name].message)
        raise no_such_model(name, list(self.live))

    def is_loaded(self, name: str, version: int | None) -> bool:
        model, trial = self.live.get(name), self.trials.get(name)
        loaded = (model and model.version, trial and trial.model.version)
        return version in loaded or (name, version) in self._spare

    def watch(self) -> None:
        """Follow the folder for as long as this catalog exists. Calling it again does nothing."""
        if self._watcher is None or not self._watcher.is_alive():
            self._watcher = threading.Thread(target=_poll, args=(weakref.ref(self),), daemon=True)
            self._watcher.start()

    def refresh(self) -> None:
        """Load what has changed. A model that fails keeps the version that it was serving."""
        names = self.folder.entries()
        if not names and self.folder.is_empty():
            return  # A volume that has gone away for a moment must not take the models with it.
        for name in names:
            self._refresh_model(name)
        self.live = {name: self.live[name] for name in names if name in self.live}
        self.failures = {name: self.failures[name] for name in names if name in self.failures}
        self.trials = {
            name: trial for name, model in self.live.items() if (trial := self._trial(model))
        }
        self.default = self._chosen_default or self.folder.default() or self.default
        for key, (model, stamp) in list(self._spare.items()):
            if _stamp(model.path / CHECKSUMS) != stamp:
                self._spare.pop(key, None)

    def _refresh_model(self, name: str) -> None:
        attempt: object = None
        try:
            if (version := self.folder.live(name)) is None:
                self._retire_if_deleted(name)
                return
            path = self.folder.path / name / str(version)
            # The stamp tells a version from another that was trained under the same number.
            stamp = (version, _stamp(path / CHECKSUMS))
            if name not in self.live or self._stamps[name] != stamp:
                attempt = (version, _stamp(*sorted(path.glob("*"))))
                if name in self.failures and self.failures[name].attempt == attempt:
                    return
                self._go_live(self._load(name, version), stamp)
            if name in self.failures:
                self.failures = {key: why for key, why in self.failures.items() if key != name}
        except (FitserveError, OSError) as error:
            kind = error.kind if isinstance(error, DamagedModel) else "unreadable"
            # A volume's read error can pass with no change in the files, so that is tried again.
            self._fail(name, Failure(kind, str(error), None if kind == "unreadable" else attempt))

    def _trial(self, live: Model) -> OnTrial | None:
        """One that fails to load is no trial, and the live version answers alone."""
        name, home = live.name, live.path.parent
        attempt: object = None
        try:
            attempt = (live, _stamp(home / TRIAL))
            if (trial := self.folder.trial(name)) is None or trial.live != live.version:
                self._tried.pop(name, None)
                return None
            attempt = (live, trial, _stamp(*sorted((home / str(trial.version)).glob("*"))))
            if self._tried.get(name) == attempt:
                return self.trials.get(name)
            found = OnTrial(self._load(name, trial.version), live, trial.share)
            log.info("Trying %s version %d beside version %d", name, trial.version, live.version)
        except (FitserveError, OSError) as error:
            found = None
            if self._tried.get(name) != attempt:
                self._on_failure(name, "trial")
                log.error("Could not load the version of %s on trial: %s", name, error)
        self._tried[name] = attempt
        return found

    def _retire_if_deleted(self, name: str) -> None:
        model = self.live.get(name)
        if model and self._stamps[name][1] != _stamp(model.path / CHECKSUMS):
            self.live = {key: each for key, each in self.live.items() if key != name}

    def _go_live(self, model: Model, stamp: tuple[int, Stamp]) -> None:
        self._stamps[model.name] = stamp
        self.live = self.live | {model.name: model}
        log.info("Serving %s version %d", model.name, model.version)

    def _fail(self, name: str, failure: Failure) -> None:
        if self.failures.get(name) == failure:
            return
        self.failures = self.failures | {name: failure}
        self._on_failure(name, failure.kind)
        log.error("Could not load %s: %s", name, failure.message)
        # A process that starts now serves what the running ones have kept.
        with suppress(FitserveError, OSError):
            if name not in self.live and (previous := self.folder.previous(name)) is not None:
                model = self._load(name, previous)
                log.warning("Falling back to the version of %s that was live before", name)
                self._go_live(model, (previous, _stamp(model.path / CHECKSUMS)))

    def _spare_version(self, name: str, version: int) -> Model:
        if spare := self._spare.get((name, version)):
            return spare[0]
        try:
            model = self._load(name, version)
        except DamagedModel as error:
            log.error("Could not load %s: %s", name, error)
            raise _public(name, error.kind, str(error)) from None
        with self._spare_lock:
            self._spare[name, version] = (model, _stamp(model.path / CHECKSUMS))
            for key in list(self._spare)[:-SPARE_VERSIONS]:
                self._spare.pop(key, None)
        return model

    def _nothing_to_serve(self) -> FitserveError:
        if self.failures:
            causes = " ".join(failure.message for failure in self.failures.values())
            return FitserveError(f"No model in {self.folder.path} can be served. {causes}")
        if names := self.folder.names():
            command = f"fitserve promote {names[0]} {self.folder.versions(names[0])[-1]}"
            return FitserveError(f"No model in {self.folder.path} is live. Run: {command}")
        return FitserveError(
            f"There are no models in {self.folder.path.absolute()}. Train one with 'fitserve train "
            "FILE --target COLUMN', name another folder with --models, or try --examples."
        )


def _public(name: str, kind: str, message: str) -> DamagedModel:
    """The error as a caller may see it, without the server's paths."""
    if kind == "untrusted":
        return DamagedModel(message, kind)
    return DamagedModel(f"That version of {name!r} is damaged ({kind}). The server's log says how.")


def _stamp(*files: Path) -> Stamp:
    try:
        return tuple((s.st_ino, s.st_size, s.st_ctime_ns) for s in map(Path.stat, files))
    except OSError:
        return ()


def _poll(reference: weakref.ref[Catalog]) -> None:
    failing = False
    while True:
        time.sleep(POLL_SECONDS)
        if (catalog := reference()) is None:
            return
        try:
            catalog.refresh()
            failing = False
        except Exception as error:
            if not failing:
                unexpected = not isinstance(error, OSError)
                log.error("Could not read the model folder: %s", error, exc_info=unexpected)
            failing = True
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
