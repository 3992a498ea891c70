"""Takes rows from requests, and writes them to the database from a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fitserve.errors import FitserveError
from fitserve.monitoring.counts import Slot
from fitserve.monitoring.record.database import BusyError, Database
from fitserve.monitoring.record.deleting import Retention
from fitserve.monitoring.record.entries import Row, ShadowRow
from fitserve.monitoring.record.outcomes import add_rows

_WRITE_SECONDS = 0.4
_ROWS_A_TRANSACTION = 20_000
_ROW_BYTES = 400
"""What a row takes in memory, beside its JSON."""
_MOST_SLOTS = 10_000
"""Of counts that wait out a database's absence. The oldest give way."""
_LOG_SECONDS = 60

_VERSION = (
    "INSERT INTO fitserve_versions (model, digest, content) "
    "SELECT * FROM {rows} WHERE true ON CONFLICT DO NOTHING"
)
_SHADOW = (
    "UPDATE fitserve_predictions SET shadow_digest = column3, shadow_answer = column4 "
    "FROM {rows} WHERE model = column1 AND id = column2"
)
_COUNT = (
    "INSERT INTO fitserve_counts (model, digest, start, writer, summary, bins) "
    "SELECT * FROM {rows} WHERE true ON CONFLICT (model, digest, start, writer) "
    "DO UPDATE SET summary = excluded.summary, bins = excluded.bins"
)

log = logging.getLogger("fitserve")


class Writer:
    """Has `room` for so many bytes. `count` is told of rows 'written' or 'dropped', and 'failures'.

    A row leaves memory only once it is committed, and writing it twice does no harm. Without room,
    callers wait for a database that is slow, and rows are dropped only while it is away.
    """

    def __init__(
        self, database: Database, room: int, retention: Retention, count: Callable[[str, int], None]
    ) -> None:
        self.database, self.room, self._retention, self._count = database, room, retention, count
        self.is_failing = self._is_broken = self._is_stopping = False
        self.versions: set[tuple[str, int, str]] = set()
        """The model, digest and content's digest of each, to be added before its rows are."""
        self._rows: list[Row] = []
        self._shadows: list[ShadowRow] = []
        self._counts: dict[Slot, tuple[Any, ...]] = {}
        self._dropped, self._next_log, self._last_success = 0, 0.0, time.time()
        self._holding, self._writing = threading.Lock(), threading.Lock()
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def is_away(self) -> bool:
        """Whether the database has failed or hangs. One that is locked for a while is only slow."""
        return self._is_broken or self.database.has_stalled(self._last_success)

    def wait_for_room(self) -> None:
        while self.room <= 0 and not self.is_away:
            self._wanted.set()
            time.sleep(0.01)

    def add(self, rows: Sequence[Row]) -> None:
        size = _ROW_BYTES * len(rows)
        for row in rows:
            size += len(row[-2]) + len(row[-1])
        with self._holding:
            if self.room > 0 or not self.is_away:
                self.room -= size
                self._rows += rows
                return
            self._dropped += len(rows)
        self._count("dropped", len(rows))

    def add_shadows(self, rows: Sequence[ShadowRow]) -> None:
        """These give way to predictions: they are left out while any are waiting for long."""
        with self._holding:
            if not self.is_failing and (size := _size(rows, 1)) <= self.room / 2:
                self.room -= size
                self._shadows += rows

    def add_counts(self, writer: str, changed: Mapping[Slot, tuple[str, str]]) -> None:
        with self._holding:
            self._counts |= {slot: (*slot, writer, *texts) for slot, texts in changed.items()}
            for slot in [*self._counts][:-_MOST_SLOTS]:
                del self._counts[slot]

    def start(self) -> None:
        """Calling it again does nothing."""
        if self._thread is None or not (self._thread.is_alive() or self._is_stopping):
            self._last_success = time.time()
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def flush(self, patience: float = -1) -> bool:
        """Write all that waits now, and say whether that went well."""
        if not self._writing.acquire(timeout=patience):
            return False
        try:
            self._write()
            if self.is_failing:
                log.info("The prediction log is being written again.")
            self._last_success, self.is_failing, self._is_broken = time.time(), False, False
        except Exception as error:
            if not self.is_failing:
                # Another error's own text is left out, since it may quote a row.
                cause = error if isinstance(error, FitserveError) else type(error).__name__
                log.error("Rows are waiting in memory. %s", cause)
            self.is_failing, self._is_broken = True, not isinstance(error, BusyError)
            self._count("failures", 1)
        finally:
            self._writing.release()
        return not self.is_failing

    def drain(self) -> None:
        """Write all that waits now, however slowly, unless the database is away."""
        while not (self.flush(1) or self.is_away):
            time.sleep(0.1)

    def stop(self) -> None:
        self._is_stopping, began = True, time.time()
        self._wanted.set()
        while self._thread and self._thread.is_alive() and not self.database.has_stalled(began):
            self._thread.join(0.1)
        if self._rows:
            log.error("Stopped with %d rows that could not be recorded.", len(self._rows))
        self.log_drops(at_once=True)

    def log_drops(self, *, at_once: bool = False) -> None:
        if self._dropped and (at_once or time.monotonic() > self._next_log):
            with self._holding:
                dropped, self._dropped = self._dropped, 0
            self._next_log = time.monotonic() + _LOG_SECONDS
            log.error(
                "Dropped %d rows, since the database is away and --record-buffer is full.", dropped
            )

    def _run(self) -> None:
        while not self._is_stopping:
            self.flush()
            self._wanted.wait(1 if self.is_failing else _WRITE_SECONDS)
            self._wanted.clear()
        self.drain()
        self.database.close()

    def _write(self) -> None:
        # A shadow's answer is added after its row, so the rows of these are all among those below.
        shadows = self._shadows.copy()
        if waiting := len(self._rows):  # Each time, since the database may have been restored.
            self._commit(_VERSION, "text bigint text", sorted(self.versions.copy()))
        for start in range(0, waiting, _ROWS_A_TRANSACTION):
            rows = self._rows[: min(_ROWS_A_TRANSACTION, waiting - start)]
            rows.sort(key=lambda row: row[5] or "")  # So each page of the keys' index is met once.
            add_rows(self.database, rows)
            self._release(self._rows, len(rows), _size(rows, 2))
            self._count("written", len(rows))
            self._retention.models |= {row[0] for row in rows}
            self._is_broken = False
        self._commit(_SHADOW, "text text bigint text", shadows)
        self._release(self._shadows, len(shadows), _size(shadows, 1))
        counts = self._counts.copy()
        self._commit(_COUNT, "text bigint bigint text text text", [*counts.values()])
        with self._holding:
            self._counts = {k: row for k, row in self._counts.items() if counts.get(k) is not row}
        # After a failure, this also shows whether the database is back when no row waits.
        self._retention.expire(self.database, at_once=self.is_failing, is_last=self._is_stopping)

    def _commit(self, statement: str, types: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            with self.database.writing(alone=False) as connection:
                self.database.in_bulk(connection, statement, types, rows)

    def _release(self, waiting: list[Any], rows: int, size: int) -> None:
        with self._holding:
            del waiting[:rows]
            self.room += size


def _size(rows: Sequence[Sequence[Any]], texts: int) -> int:
    """Of rows that each end with so many texts of JSON."""
    sizes = (sum([len(row[at]) for row in rows]) for at in range(-texts, 0))
    return sum(sizes) + _ROW_BYTES * len(rows)
