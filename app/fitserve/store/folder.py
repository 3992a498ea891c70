"""The model folder: which models and versions it holds, and the pointers that choose among them.

default.txt          the model behind /predict
NAME/live.txt        the live version
NAME/previous.txt    the one before it, served if the live one is damaged at start
NAME/trial.json      a shadow or a canary beside the live version
NAME/history.json    who did what, and why
NAME/1/              a version, which never changes
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fitserve.checks import Finding
from fitserve.errors import DamagedModel, NotFound, UsageError, listed, quoted
from fitserve.store.history import Conflict, Event, HoldBackReason, PointerWrite
from fitserve.store.ledger import LIVE, PREVIOUS, TRIAL, Ledger, Standing, State, version_in
from fitserve.store.ledger import VERSION as VERSION
from fitserve.store.ledger import Trial as Trial
from fitserve.store.manifest import Manifest
from fitserve.store.storage import StoredPath, open_storage
from fitserve.store.version import (
    Version,
    check_version,
    open_version,
    read_digest,
    read_files,
    read_manifest,
)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_DEFAULT = "default.txt"


def check_name(name: str) -> None:
    """Refuse a name that could not be both a folder's name and a part of a URL."""
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{quoted(name)} cannot be a model's name. Use up to 64 letters, digits, '-' and '_', "
            f"such as {name_from(name)!r}."
        )


def name_from(text: str) -> str:
    """The nearest valid model name."""
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-_")[:64] or "model"


def no_such_model(name: str, known: list[str]) -> NotFound:
    """The error for an unknown model, which lists the known ones."""
    others = f"The models are {listed(known, limit=100)}." if known else "There are no models."
    return NotFound(f"There is no model named {quoted(name)}. {others}")


class ModelFolder:
    """On disk or in a bucket. Reading never writes to it, and without trust runs none of it."""

    def __init__(self, path: str | os.PathLike[str], trust_pickles: bool = False) -> None:
        self.storage = open_storage(path)
        self.path, self._trust_pickles = self.storage.root, trust_pickles

    def entries(self) -> list[str]:
        """The names that may be models: a quick listing that opens none of them."""
        return sorted(filter(self._may_hold, self.storage.list()))

    def is_empty(self) -> bool:
        return not self.storage.list()

    def names(self) -> list[str]:
        """The models that have a version."""
        ledgers = {name: self._ledger(name) for name in self.entries()}
        return [name for name, each in ledgers.items() if any(map(each.is_whole, each.numbers()))]

    def versions(self, name: str) -> list[int]:
        return self._ledger(name).versions() if self._may_hold(name) else []

    def live(self, name: str) -> int | None:
        return self._version_in(name, LIVE)

    def previous(self, name: str) -> int | None:
        return self._version_in(name, PREVIOUS)

    def trial(self, name: str) -> Trial | None:
        """None too for one that was begun beside a version that is no longer live."""
        if not (text := self.storage.read(f"{name}/{TRIAL}").text):
            return None
        try:
            trial = Trial.model_validate_json(text)
        except ValueError:
            raise self._bad_pointer(name, TRIAL, "describe a trial") from None
        return trial if trial.holds_beside(self.live(name)) else None

    def default(self) -> str | None:
        """The first model trained into the folder. In one put together by hand, its only one."""
        if pointer := self.storage.read(_DEFAULT).text:
            return pointer
        names = self.names()
        return names[0] if len(names) == 1 else None

    def location(self, name: str, version: int | None = None) -> StoredPath:
        """The folder of a version, or of the live one."""
        version = self.live(name) if version is None else version
        if version and self._may_hold(name) and self._ledger(name).is_whole(version):
            return self.path / name / str(version)
        if not (versions := self.versions(name)):
            raise no_such_model(name, self.names())
        if version is None:
            advice = f"Run: fitserve promote {name} {versions[-1]}"
            raise NotFound(f"Model {name!r} has no live version. {advice}")
        known = ", ".join(map(str, versions[-20:]))
        raise NotFound(f"Model {name!r} has no version {version}. Its versions are {known}.")

    def manifest(self, name: str, version: int | None = None) -> Manifest:
        return read_manifest(self.location(name, version))

    def open(self, name: str, version: int | None = None) -> Version:
        """Load and check a version, or the live one."""
        path = self.location(name, version)
        return open_version(name, int(path.name), path, self._trust_pickles)

    def history(self, name: str) -> list[Event]:
        """Oldest first."""
        return self._ledger(name).state().history.events if self._may_hold(name) else []

    def standing(self, name: str) -> Standing:
        """It has no live version if the pointer is damaged, which `live` tells."""
        return self._ledger(name).state().standing

    def saved_from(self, name: str, fingerprint: str) -> list[int]:
        """The versions that the same inputs gave, newest first. Some may have been deleted.

        One whose job was killed before it could promote it or hold it back does not count.
        """
        events = self.history(name)
        judged = {each.version for each in events if each.action != "save"}
        same = (each for each in reversed(events) if each.fingerprint == fingerprint)
        return [each.version for each in same if each.version in judged or not each.gated]

    def save(
        self,
        name: str,
        files: Callable[[int], Mapping[str, bytes]],
        reason: str,
        gated: bool = False,
    ) -> int:
        """Add a version, whole or not at all. `files` is given its number, which is returned."""
        check_name(name)
        with self.storage.lock():
            # The default is the one that there is, or else this model.
            if (pointer := self.storage.read(_DEFAULT)).text is None:
                self.storage.swap(_DEFAULT, pointer, self.default() or name)
        return self._ledger(name).save(files, reason, gated)

    def files(self, name: str, version: int) -> dict[str, bytes]:
        """All that a version holds, checked."""
        path, names = self.location(name, version), self.storage.list(f"{name}/{version}")
        return read_files(path, (n for n in names if n[0] != "." and (path / n).is_file()))

    def copy(self, source: "ModelFolder", name: str, version: int) -> tuple[int, bool]:
        """Add another folder's version. Gives its number here, and whether it was not yet here."""
        check_version(path := source.location(name, version))
        files, digest = source.files(name, version), read_digest(path)
        for event in reversed(self.history(name)):
            with suppress(DamagedModel, NotFound):
                if event.digest == digest and self.files(name, event.version) == files:
                    return event.version, False
        number = self.save(name, lambda _: files, f"copied from {path}")
        if self.files(name, number) != files:
            message = f"{self.location(name, number)} differs from {path}. Copy it again."
            raise DamagedModel(message, "checksum")
        return number, True

    def hold_back(self, name: str, version: int, findings: Sequence[Finding]) -> None:
        """Record which findings keep a version from going live."""
        against = [each for each in findings if each.action == "hold back"]
        event = Event.now(
            "hold-back",
            version,
            "; ".join(each.message.rstrip(".") for each in against),
            digest=read_digest(self.location(name, version)),
            held_back=[HoldBackReason(code=each.code, message=each.message) for each in against],
        )
        self._ledger(name).change(lambda state: event)

    def promote(
        self, name: str, version: int, reason: str = "", expected: Standing | None = None
    ) -> None:
        """Make a version the live one, if it passes its checks. Any trial ends.

        One that is older than the live one is pinned. Raises `Conflict` if the model's standing is
        no longer the one `expected`.
        """
        check_version(path := self.location(name, version))
        digest = read_digest(path)

        def decide(state: State) -> PointerWrite | None:
            if expected and state.standing != expected:
                raise _changed(name)
            if state.live != version:
                event = Event.now(state.history.step_to(version), version, reason, digest=digest)
                return PointerWrite(event=event, file=LIVE, text=str(version))
            if not state.files[TRIAL].text:
                return None
            tried = state.history.last("trial") if state.trial else None
            ended, its_digest = (tried.version, tried.digest) if tried else (version, digest)
            event = Event.now("end-trial", ended, reason, digest=its_digest)
            return PointerWrite(event=event, file=TRIAL, text=None)

        self._ledger(name).change(decide)

    def begin_trial(self, name: str, trial: Trial, reason: str = "") -> None:
        """In place of any other, if its version passes its checks."""
        check_version(path := self.location(name, trial.version))
        digest = read_digest(path)

        def decide(state: State) -> PointerWrite | None:
            if state.live != trial.live:
                raise _changed(name)
            if state.trial == trial:
                return None
            event = Event.now("trial", trial.version, reason, digest=digest, share=trial.share)
            return PointerWrite(event=event, file=TRIAL, text=trial.model_dump_json())

        self._ledger(name).change(decide)

    def _may_hold(self, name: str) -> bool:
        return bool(_NAME.fullmatch(name))

    def _ledger(self, name: str) -> Ledger:
        check_name(name)
        return Ledger(self.storage, name)

    def _version_in(self, name: str, file: str) -> int | None:
        if not self._may_hold(name):
            return None
        pointer = self.storage.read(f"{name}/{file}")
        if (version := version_in(pointer)) is None and pointer.text is not None:
            raise self._bad_pointer(name, file)
        return version

    def _bad_pointer(
        self, name: str, file: str, job: str = "hold a version number"
    ) -> DamagedModel:
        advice = f"Run: fitserve promote {name} VERSION"
        return DamagedModel(f"{self.path / name / file} does not {job}. {advice}", "pointer")


def _changed(name: str) -> Conflict:
    return Conflict(
        f"Someone changed {name!r} meanwhile. See 'fitserve log {name}', and try again."
    )


EXAMPLE_NAMES = ("iris", "titanic", "spam")

_PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy of the checkout's `models` folder.
EXAMPLES = (
    _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1] / "models"
)


class ExampleFolder(ModelFolder):
    """The examples alone. In a checkout, the user's own models lie beside them."""

    def __init__(self) -> None:
        super().__init__(EXAMPLES)

    def _may_hold(self, name: str) -> bool:
        return name in EXAMPLE_NAMES
