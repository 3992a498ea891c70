"""A model's history as it is stored: who saved, held back, tried or promoted what, when and why."""

import getpass
import os
import socket
from datetime import UTC, datetime
from typing import Any, Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from fitserve.errors import DamagedModel, FitserveError, shortened

HISTORY = "history.json"
HISTORY_FORMAT = 1
_LONGEST_REASON = 2000

Action = Literal["save", "hold-back", "promote", "rollback", "trial", "end-trial"]


class Conflict(FitserveError):
    """Another job changed what a decision was based on, so it must be made again."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class HoldBackReason(_Record):
    code: str
    message: str


class Event(_Record):
    time: str = Field(description="In ISO 8601 and UTC.")
    action: Action
    version: PositiveInt
    digest: str | None = None
    by: str = Field("unknown", description="Unknown for what was found done, with no record.")
    reason: str = ""
    held_back: tuple[HoldBackReason, ...] = ()
    share: float | None = Field(None, description="Of a canary.")
    fingerprint: str | None = Field(None, description="Of a save: that in its manifest.")
    gated: bool = Field(False, description="Of a save: whether a promotion or hold-back was due.")

    @classmethod
    def now(cls, action: Action, version: int, reason: str, **details: Any) -> Self:
        """Something that this process's user does."""
        when, why = timestamp(datetime.now(UTC)), shortened(reason, _LONGEST_REASON)
        return cls(time=when, action=action, version=version, by=_user(), reason=why, **details)


class PointerWrite(_Record):
    """A write to a pointer that was announced. Its event has happened if the file has the text."""

    event: Event
    file: Literal["live.txt", "trial.json"]
    text: str | None


class History(BaseModel):
    model_config = ConfigDict(extra="forbid")

    events: list[Event] = []
    saving: list[Event] = Field([], description="Numbers that are taken, by saves not seen whole.")
    moving: PointerWrite | None = None

    @classmethod
    def parse(cls, text: str | None, place: object) -> Self:
        if text is None:
            return cls()
        try:
            fields = orjson.loads(text)
            if (stated := fields.pop("format")) == HISTORY_FORMAT:
                return cls.model_validate(fields)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise DamagedModel(
                f"{place} is not a valid history. Restore it from a copy, or move it away to "
                "begin another from the versions and pointers.",
                "history",
            ) from None
        raise DamagedModel(
            f"{place} has format {shortened(repr(stated))}, and this fitserve reads format "
            f"{HISTORY_FORMAT}. Upgrade fitserve.",
            "format",
        )

    def text(self) -> str:
        fields = {"format": HISTORY_FORMAT} | self.model_dump(exclude_defaults=True)
        return orjson.dumps(fields, option=orjson.OPT_INDENT_2).decode()

    def add(self, event: Event) -> None:
        """Times never go back, though a save takes a while and machines' clocks differ."""
        if self.events and event.time < self.events[-1].time:
            event = event.model_copy(update={"time": self.events[-1].time})
        self.events.append(event)

    def last(self, *actions: Action) -> Event | None:
        return next((each for each in reversed(self.events) if each.action in actions), None)

    @property
    def saved(self) -> set[int]:
        return {each.version for each in self.events if each.action == "save"}

    @property
    def made_live(self) -> Event | None:
        return self.last("promote", "rollback")

    def step_to(self, version: int) -> Action:
        """What it is to make this version live. Mending a pointer keeps a pin."""
        if (last := self.made_live) is None or version > last.version:
            return "promote"
        return "rollback" if version < last.version else last.action


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="seconds")


def _user() -> str:
    if not (name := os.environ.get("FITSERVE_USER")):
        try:
            name = f"{getpass.getuser()}@{socket.gethostname()}"
        except (KeyError, OSError):  # A container may run under a number that has no name.
            name = socket.gethostname()
    return shortened(name, 200)
