"""Changes one model's versions, pointers and history, so that a kill or a race loses nothing.

No storage writes two files in one step. So a change is first announced in the history, by a
conditional write that puts all changes in one order. It happens when its version is whole or its
pointer is written, and whoever reads the history next sees that and counts it as an event.
"""

import json
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Final

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from fitserve.errors import DamagedModel, FitserveError
from fitserve.store.history import (
    HISTORY,
    Action,
    Conflict,
    Event,
    History,
    PointerWrite,
    timestamp,
)
from fitserve.store.storage import Storage, Stored
from fitserve.store.version import MANIFEST, read_digest

VERSION = re.compile(r"[1-9][0-9]{0,8}")
LIVE: Final = "live.txt"
PREVIOUS: Final = "previous.txt"
TRIAL: Final = "trial.json"

_PATIENCE_SECONDS = 60
_FOUND = "not recorded: done by hand, or by an earlier release"


class Trial(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: PositiveInt
    live: PositiveInt = Field(description="It was checked against this one, and ends with it.")
    share: float | None = Field(
        None, gt=0, le=100, description="A canary's percentage of requests. A shadow has none."
    )

    def holds_beside(self, live: int | None) -> bool:
        return self.version != self.live == live


@dataclass(frozen=True)
class Standing:
    """What a decision to promote is based on. `pin` is the rollback that made `live` live."""

    live: int | None
    pin: Event | None
    trial: Trial | None


@dataclass
class State:
    """The history, brought up to date with the pointers and the versions that were read with it."""

    history: History
    files: dict[str, Stored]
    numbers: list[int]
    """Those of versions, and of uploads that have not ended."""

    @property
    def live(self) -> int | None:
        return version_in(self.files[LIVE])

    @property
    def trial(self) -> Trial | None:
        with suppress(ValueError):
            trial = Trial.model_validate_json(self.files[TRIAL].text or "")
            return trial if trial.holds_beside(self.live) else None
        return None

    @property
    def standing(self) -> Standing:
        last = self.history.made_live
        is_pinned = last is not None and (last.action, last.version) == ("rollback", self.live)
        return Standing(self.live, last if is_pinned else None, self.trial)


def version_in(pointer: Stored) -> int | None:
    return int(pointer.text) if pointer.text and VERSION.fullmatch(pointer.text) else None


class Ledger:
    def __init__(self, storage: Storage, name: str) -> None:
        self._storage, self._name = storage, name

    def numbers(self) -> list[int]:
        return sorted(map(int, filter(VERSION.fullmatch, self._storage.list(self._name))))

    def is_whole(self, version: int) -> bool:
        return self._storage.holds(self._key(version))

    def versions(self) -> list[int]:
        """The history spares asking a bucket about each."""
        numbers, saved = self.numbers(), set()
        with suppress(DamagedModel):
            saved = self._parsed(self._read(HISTORY)).saved
        return [number for number in numbers if number in saved or self.is_whole(number)]

    def state(self) -> State:
        """It writes nothing."""
        while True:
            # In this order, a trial that does not hold beside the live version has truly ended.
            files = {file: self._read(file) for file in (HISTORY, TRIAL, LIVE)}
            state = State(history := self._parsed(files[HISTORY]), files, self.numbers())
            known = len(history.events)
            self._catch_up(state)
            if len(history.events) == known or self._read(HISTORY).tag == files[HISTORY].tag:
                return state

    def save(self, files: Callable[[int], Mapping[str, bytes]], reason: str, gated: bool) -> int:
        """Take the next number, and write the files that it gives. No number is used twice."""
        with self._storage.lock() as is_alone:
            for state in self._attempts():
                history = state.history
                if is_alone:
                    history.saving.clear()  # Those jobs have died.
                taken = [*state.numbers, *history.saved, *(each.version for each in history.saving)]
                number = max(taken, default=0) + 1
                history.saving.append(Event.now("save", number, reason, gated=gated))
                if self._write(state) and self._storage.create(self._key(number), files(number)):
                    break
            self._settle()
        return number

    def change(self, decide: Callable[[State], Event | PointerWrite | None]) -> None:
        """Record an event, or move a pointer. `decide` is asked again if another job came first."""
        with self._storage.lock():
            for state in self._attempts():
                history = state.history
                if (change := decide(state)) is None:
                    return
                if isinstance(change, Event):
                    history.add(change)
                    if self._write(state):
                        return
                elif history.moving:
                    self._cancel(state, history.moving)
                else:
                    history.moving = change
                    if self._write(state) and self._swap(state, change.file, change.text):
                        self._settle()
                        return

    def _attempts(self) -> Iterator[State]:
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.02
        while time.monotonic() < deadline:
            yield self.state()
            time.sleep(random.uniform(0, pause := min(2 * pause, 2)))
        raise Conflict(f"Other jobs keep changing {self._storage.root / self._name}. Try again.")

    def _cancel(self, state: State, move: PointerWrite) -> None:
        """Its job is dead or slow. Once the pointer is written anew, that job's write must fail."""
        if self._swap(state, move.file, state.files[move.file].text):
            state.history.moving = None
            self._write(state)

    def _settle(self) -> None:
        """The change has happened, so if this fails it is left to the next writer."""
        with suppress(FitserveError, OSError):
            self._write(self.state())

    def _write(self, state: State) -> bool:
        """Store the history, after what remains to be done of its last promotion."""
        history = state.history
        lives = [each.version for each in history.events if each.action in ("promote", "rollback")]
        before = next((str(version) for version in reversed(lives) if version != lives[-1]), None)
        if before and (previous := self._read(PREVIOUS)).text != before:
            self._storage.swap(self._key(PREVIOUS), previous, before)
        has_ended = state.live and state.files[TRIAL].text and not state.trial
        if has_ended and not (history.moving and history.moving.file == TRIAL):
            self._swap(state, TRIAL, None)
        return self._swap(state, HISTORY, history.text())

    def _catch_up(self, state: State) -> None:
        """Add the announced changes that have happened, and those that nobody announced."""
        history, saved = state.history, state.history.saved
        claims = {each.version: each for each in history.saving}
        found = [
            self._save_of(number, claims.pop(number, None))
            for number in state.numbers
            if number not in saved and self.is_whole(number)
        ]
        history.saving = list(claims.values())
        if (move := history.moving) and state.files[move.file].text == move.text:
            found.append(move.event)
            history.moving = None
        for event in found:
            history.add(event)
        for event in self._unannounced(state):
            history.add(event)

    def _save_of(self, version: int, claim: Event | None) -> Event:
        fingerprint, created = None, None
        with suppress(ValueError, LookupError, TypeError):  # A damaged version was saved too.
            manifest = json.loads(self._read(f"{version}/{MANIFEST}").text or "")
            fingerprint = str(manifest["fingerprint"])
            created = datetime.fromisoformat(manifest["created"])
        event = claim or self._found("save", version, created)
        digest = event.digest or self._digest(version)
        return event.model_copy(update={"digest": digest, "fingerprint": fingerprint})

    def _unannounced(self, state: State) -> Iterator[Event]:
        """Each is added to the history before the next is sought."""
        history, live, last = state.history, state.live, state.history.made_live
        if live and not (last and last.version == live):
            previous = self._read(PREVIOUS)
            if not last and (before := version_in(previous)) and before != live:
                yield self._found("promote", before, None)
            yield self._found(history.step_to(live), live, state.files[LIVE].modified)
        if trial := state.trial:
            last = history.last("trial", "end-trial", "promote", "rollback")
            tried = last and (last.action, last.version, last.share)
            if tried != ("trial", trial.version, trial.share):
                when = state.files[TRIAL].modified
                yield self._found("trial", trial.version, when, share=trial.share)

    def _found(self, action: Action, version: int, when: datetime | None, **details: Any) -> Event:
        """With no time of its own, it takes that of the event before it."""
        details |= {"digest": self._digest(version), "reason": _FOUND}
        time = timestamp(when or datetime.fromtimestamp(0, UTC))
        return Event(time=time, action=action, version=version, **details)

    def _digest(self, version: int) -> str | None:
        with suppress(DamagedModel):
            return read_digest(self._storage.root / self._name / str(version))
        return None

    def _parsed(self, stored: Stored) -> History:
        return History.parse(stored.text, self._storage.root / self._name / HISTORY)

    def _read(self, file: str) -> Stored:
        return self._storage.read(self._key(file))

    def _swap(self, state: State, file: str, text: str | None) -> bool:
        return self._storage.swap(self._key(file), state.files[file], text)

    def _key(self, file: str | int) -> str:
        return f"{self._name}/{file}"
