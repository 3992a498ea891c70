"""What each version has done lately, as counts that keep no row and add up across processes."""

import math
import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.tasks.metrics import Integers

_SLOTS = 48
"""The window moves on in so many steps."""
_LONGEST_STEP = 86_400_000
_LENGTHS = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400)
"""The seconds of the periods into which a plot may divide time."""


class Slot(NamedTuple):
    """One version in one step of the window, which starts at so many milliseconds since 1970."""

    model: str
    digest: int
    start: int


@dataclass
class Counts:
    minutes: Counter[int] = field(default_factory=Counter)
    """The rows that it scored in each minute since 1970."""
    refused: Counter[str] = field(default_factory=Counter)
    """The rows of refused requests, by the first field at fault, or under "" if it has none."""
    trial: Counter[str] = field(default_factory=Counter)
    """Of a trial, the rows that `agreed`, `differed`, were `refused` or were `shed`."""
    apart: float = 0
    """Of a regression's trial, the sum of the distances between the two answers."""
    bins: Integers | None = None
    """Of the rows that it answered, but the last few."""

    @property
    def rows(self) -> int:
        return self.minutes.total()

    def add(self, other: "Counts") -> None:
        self.minutes.update(other.minutes)
        self.refused.update(other.refused)
        self.trial.update(other.trial)
        self.apart += other.apart
        if other.bins is not None:
            self.bins = other.bins if self.bins is None else _added(self.bins, other.bins)

    def as_json(self) -> tuple[str, str]:
        """Its summary, and its bins."""
        summary = {"minutes": [*self.minutes.items()], "trial": self.trial, "apart": self.apart}
        summary |= {"refused": self.refused} if self.refused else {}
        bins = orjson.dumps(self.bins, option=orjson.OPT_SERIALIZE_NUMPY)
        return orjson.dumps(summary).decode(), bins.decode()

    @classmethod
    def read(cls, summary: Any, bins: list[int] | None) -> Self:
        counted = None if bins is None else np.array(bins)
        minutes, trial = Counter(dict(summary["minutes"])), Counter(summary["trial"])
        # A sum that has overflowed is null in JSON.
        apart = math.inf if summary["apart"] is None else summary["apart"]
        return cls(minutes, Counter(summary.get("refused", {})), trial, apart, counted)

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> Self:
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole


def _added(bins: Integers, others: Integers) -> Integers:
    """The counts that an earlier release recorded are shorter: they have no buckets."""
    shorter, longer = sorted((bins, others), key=len)
    total = longer.copy()
    total[: len(shorter)] += shorter
    return total


def window_start(hours: float) -> int:
    return int(max(0, time.time() - hours * 3600) * 1000)


class Window:
    """One process's counts. With a `shared` folder, it sees those of the server's other workers."""

    def __init__(self, hours: float, shared: Path | None = None) -> None:
        self.hours, self._shared = hours, shared
        self._token = secrets.token_hex(8)
        self._step = int(min(max(1, hours * 3_600_000 / _SLOTS), _LONGEST_STEP))
        self._slots: dict[Slot, Counts] = {}
        self._changed: set[Slot] = set()
        self._waiting: dict[tuple[str, int], tuple[int, Integers]] = {}
        self._lock = threading.Lock()

    @property
    def writer(self) -> str:
        """A name that no other process has, not even a fork of this one."""
        return f"{self._token}-{os.getpid()}"

    @contextmanager
    def counting(self, model: str, digest: int, rows: int) -> Iterator[Counts]:
        """Count in so many rows, and give the version's present counts for more to be added."""
        now = int(time.time() * 1000)
        slot = Slot(model, digest, now - now % self._step)
        with self._lock:
            counts = self._slots.setdefault(slot, Counts())
            counts.minutes[now // 60_000] += rows
            self._changed.add(slot)
            yield counts

    def add_rows(self, model: str, digest: int, rows: int, bins: Integers | None) -> None:
        """The bins of a few rows wait for more, or two readings would show one request's."""
        with self.counting(model, digest, rows) as counts:
            if bins is None:
                return
            waited, others = self._waiting.pop((model, digest), (0, 0))
            if waited + rows < FEWEST_ROWS:
                self._waiting[model, digest] = waited + rows, bins + others
            else:
                counts.add(Counts(bins=bins + others))

    def publish(self) -> dict[Slot, tuple[str, str]]:
        """Forget what has left the window. Share what has changed, and return it as JSON."""
        start = window_start(self.hours)
        with self._lock:
            changed = {slot: self._slots[slot].as_json() for slot in self._changed}
            self._changed.clear()
            kept = {slot: counts for slot, counts in self._slots.items() if slot.start >= start}
            has_moved, self._slots = len(kept) < len(self._slots), kept
        if self._shared:
            with suppress(OSError):  # A full disk costs the other workers their view, and no more.
                self._share(self._shared, changed, start if has_moved else None)
        return changed

    def total(self, model: str, digest: int) -> Counts:
        start = window_start(self.hours)
        with self._lock:
            whole = Counts.total(
                counts
                for slot, counts in self._slots.items()
                if slot[:2] == (model, digest) and slot.start >= start
            )
        for file in self._shared.glob(f"{model}.{digest}.*.counts") if self._shared else ():
            _, _, began, writer, _ = file.name.split(".")
            if writer != self.writer and int(began) >= start:
                with suppress(FileNotFoundError):
                    whole.add(Counts.read(*orjson.loads(file.read_bytes())))
        return whole

    def _share(self, folder: Path, changed: dict[Slot, tuple[str, str]], start: int | None) -> None:
        draft = folder / self.writer
        for slot, (summary, bins) in changed.items():
            draft.write_text(f"[{summary},{bins}]", encoding="utf-8")
            draft.replace(folder / ".".join(map(str, [*slot, self.writer, "counts"])))
        for file in folder.glob("*.counts") if start else ():
            if int(file.name.split(".")[2]) < (start or 0):
                file.unlink(missing_ok=True)


def shared_folder() -> Path | None:
    """Where the workers of one server keep their metrics, if there are several."""
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    return Path(folder) if folder else None


def period_length(seconds: float, most: int) -> int:
    """The shortest of which no more than so many cover the stretch."""
    return next((length for length in _LENGTHS if seconds <= length * (most - 1)), _LENGTHS[-1])


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
