"""A worker's part in monitoring: what it does with answered rows, and what it finds in them."""

import logging
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fitserve.errors import BadRequest, FitserveError, InvalidInput, Unavailable
from fitserve.monitoring.counts import Window, shared_folder
from fitserve.monitoring.record.rows import Outcome, is_new_id
from fitserve.monitoring.state import Lineup, State, WindowSource, other_versions, state_of
from fitserve.serving.catalog import Catalog
from fitserve.serving.counting import RowCounter
from fitserve.serving.metrics import Metrics
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.recording import Recorder
from fitserve.serving.request import Request
from fitserve.serving.shadows import Shadows
from fitserve.settings import Settings

if TYPE_CHECKING:
    from fitserve.monitoring.record.outcomes import Joined
    from fitserve.monitoring.record.writer import Writer

_PUBLISH_SECONDS = 0.2
_WRITER_PATIENCE = 10
_IN_FLIGHT, _LATEST = 0.8, 5
"""The seconds in which another process writes a row that it has answered: as a rule, and at worst.

An id tells its own age, so it is waited for longer than a key."""
_AWAY = "The record's database cannot be used now. Try again later. The server's log says why."

log = logging.getLogger("fitserve")


class Monitor:
    """An observer."""

    def __init__(self, settings: Settings, catalog: Catalog, metrics: Metrics) -> None:
        self._catalog, self._shared = catalog, shared_folder()
        self._window = Window(settings.drift_window, self._shared)
        self._writer = writer = _writer(settings, metrics)
        self._counter = RowCounter(self._window)
        keep = writer.add_shadows if writer else None
        self._shadows = Shadows(catalog, self._window, metrics, keep)
        self._recorder = Recorder(writer.add) if writer else None
        self._publisher = _Publisher(self._counter, self._window, writer)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self.close: Callable[[], None] = weakref.finalize(
            self, _stop, self._stopping, self._publisher, writer
        )
        """Writes what is left. It runs when Python exits, too, but not if a signal ends it."""

    def answered(self, request: Request, prediction: Prediction) -> None:
        if self._recorder:  # No caller can keep a prediction out of the record.
            self._recorder.answered(request, prediction)
        if request.made_up:
            return
        self._counter.answered(prediction)
        if self._catalog.trials:  # After the recorder, which gives the ids.
            self._shadows.answered(request, prediction)

    def refused(self, request: Request, model: Model, error: InvalidInput) -> None:
        if not request.made_up:
            at_fault = (p.field for p in error.problems if p.field in model.schema.names)
            with self._window.counting(model.name, model.subject.digest, 0) as counts:
                counts.refused[next(at_fault, None) or ""] += len(request.rows)

    def start(self) -> None:
        """Calling it again does nothing, except in a fork, which has lost the threads."""
        if not (self._threads and self._threads[0].is_alive()) and not self._stopping.is_set():
            self._threads = [
                threading.Thread(target=_repeat, args=(job, self._stopping), daemon=True)
                for job in (self._publisher.publish, self._shadows.work)
            ]
            for thread in self._threads:
                thread.start()
            if self._writer:
                self._writer.start()

    def flush(self) -> bool:
        """Whether there is a record, and it now has all that this worker has answered."""
        if self._stopping.is_set():  # Closing wrote what it could, within its own limit.
            return False
        self._publisher.publish()
        writer = self._writer
        return bool(writer and not writer.is_failing and writer.flush(_WRITER_PATIENCE))

    def own_counts(self) -> Window:
        """This server's, without those of other replicas."""
        self._counter.flush()
        return self._window

    def state(self, live: Model) -> State:
        """For all replicas that share the record or, without one, for this server's workers."""
        trial = self._catalog.trials.get(live.name)
        tried = trial.model.subject if trial else None
        others = other_versions(self._catalog.folder, live.subject, tried)
        lineup = Lineup(live.subject, tried, trial.share if trial else None, others)
        writer = self._writer
        if self.flush() and writer:
            from fitserve.monitoring.record.reading import recorded_state

            try:
                return recorded_state(writer.database, lineup, self._window.hours)
            except FitserveError as error:
                log.error("%s", error)
        return state_of(lineup, WindowSource(self._window), "unavailable" if writer else "off")

    def check_recording(self) -> "Writer":
        if self._writer is None:
            raise BadRequest(
                "This server keeps no record of its predictions, so it can match no outcome. "
                "Start it with --record PATH_OR_URL."
            )
        return self._writer

    def add_outcomes(self, model: Model, outcomes: Sequence[Outcome]) -> "Joined":
        writer = self.check_recording()
        if not writer.flush(_WRITER_PATIENCE):
            raise Unavailable(_AWAY)
        from fitserve.monitoring.record.outcomes import Joined, add_outcomes

        try:
            unmatched, doubtful = add_outcomes(writer.database, model.name, outcomes)
            may_come = bool(self._shared or writer.database.is_shared)
            while unmatched and may_come:
                time.sleep(_IN_FLIGHT)
                may_come = any(is_new_id(name, _LATEST) for name, _ in unmatched)
                unmatched = add_outcomes(writer.database, model.name, unmatched).unmatched
        except FitserveError as error:
            log.error("%s", error)
            raise Unavailable(_AWAY) from None
        return Joined(unmatched, doubtful)


class _Publisher:
    """Takes counts to where other processes read them."""

    def __init__(self, counter: RowCounter, window: Window, writer: "Writer | None") -> None:
        self._counter, self._window, self._writer = counter, window, writer
        self._lock = threading.Lock()  # Or older totals could be written over newer ones.

    def publish(self) -> float:
        with self._lock:
            self._counter.flush()
            changed = self._window.publish()
            if self._writer:
                self._writer.add_counts(self._window.writer, changed)
                self._writer.log_drops()
        return _PUBLISH_SECONDS


def _writer(settings: Settings, metrics: Metrics) -> "Writer | None":
    if settings.record is None:
        return None
    # SQLAlchemy takes memory that a server with no record must not spend.
    from fitserve.monitoring.record.database import Database
    from fitserve.monitoring.record.writer import Writer

    database, series = Database(settings.record, create=True), metrics.of_record()
    log.info("Recording to %s, for %g days", database.name, settings.record_days)
    return Writer(
        database, settings.record_buffer, settings.record_days, lambda what, n: series[what].inc(n)
    )


def _repeat(job: Callable[[], float], stopping: threading.Event) -> None:
    """A job returns the seconds until its next turn."""
    seconds = 0.0
    while not stopping.wait(seconds):
        try:
            seconds = job()
        except Exception as error:
            # The exception's own text is left out, since it may quote a request.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("Monitoring failed with %s\n%s", type(error).__name__, frames)
            seconds = 1


def _stop(stopping: threading.Event, publisher: _Publisher, writer: "Writer | None") -> None:
    stopping.set()
    if writer:
        publisher.publish()
        writer.stop()
