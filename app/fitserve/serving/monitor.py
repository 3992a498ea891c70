"""A worker's part in monitoring: what it does with answered rows, and what it finds in them."""

import logging
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from fitserve.errors import FitserveError, InvalidInput
from fitserve.monitoring.counts import Window, shared_folder
from fitserve.monitoring.state import Lineup, State, WindowSource, other_versions, state_of
from fitserve.monitoring.subject import Subject
from fitserve.serving.catalog import Catalog
from fitserve.serving.counting import RowCounter
from fitserve.serving.metrics import Metrics
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.recording import Recorder
from fitserve.serving.request import Request
from fitserve.serving.service import log_fault
from fitserve.serving.shadows import Shadows
from fitserve.settings import Settings

if TYPE_CHECKING:
    from fitserve.monitoring.record.writer import Writer

_PUBLISH_SECONDS = 0.2
_KEPT_ROW, _KEPT_CELL = 6, 0.3
"""Microseconds to keep a row, for the prediction log or for a trial."""

log = logging.getLogger("fitserve")


class Monitor:
    """An observer."""

    def __init__(self, settings: Settings, catalog: Catalog, metrics: Metrics) -> None:
        self._catalog, self._window = catalog, Window(settings.drift_window, shared_folder())
        self.recorder = (
            Recorder(settings, lambda: catalog.live, metrics) if settings.record else None
        )
        self._writer = writer = self.recorder.writer if self.recorder else None
        self._counter = RowCounter(self._window)
        keep = writer.add_shadows if writer else None
        self._shadows = Shadows(catalog, self._window, metrics, keep)
        self._publisher = _Publisher(self._counter, self._window, writer)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self.close: Callable[[], None] = weakref.finalize(
            self, _stop, self._stopping, self._publisher, writer
        )
        """Writes what is left. It runs when Python exits, too, but not if a signal ends it."""

    def answered(self, request: Request, prediction: Prediction) -> None:
        if self.recorder:  # No caller can keep a prediction out of the log.
            self.recorder.answered(request, prediction)
        if request.made_up:
            return
        self._counter.answered(prediction)
        if self._catalog.trials:  # After the recorder, which gives the ids.
            self._shadows.answered(request, prediction)

    def work(self, model: Model) -> float:
        """About how many microseconds `answered` takes for each row of a batch."""
        copies = bool(self.recorder) + (model.name in self._catalog.trials)
        return copies * (_KEPT_ROW + _KEPT_CELL * (len(model.schema.columns) + model.task.width))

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

    def flush(self) -> None:
        """Write all that this worker has answered, unless the log's database is away."""
        if not self._stopping.is_set():  # Closing wrote what it could, within its own limit.
            self._publisher.publish()
            if self._writer and not self._writer.is_away:
                self._writer.drain()

    def own_counts(self) -> Window:
        """This server's, without those of other replicas."""
        self._counter.flush()
        return self._window

    def state(self, live: Model) -> State:
        """For all replicas that share a prediction log, or else for this server's workers."""
        trial = self._catalog.trials.get(live.name)
        tried = trial.model.subject if trial else None
        others: list[Subject] = self._catalog.ask(
            lambda folder: other_versions(folder, live.subject, tried), []
        )
        lineup = Lineup(live.subject, tried, trial.share if trial else None, others)
        self._publisher.publish()
        writer = self._writer
        if writer and self.recorder and self.recorder.is_current():
            from fitserve.monitoring.record.reading import recorded_state

            try:
                return recorded_state(writer.database, lineup, self._window.hours)
            except FitserveError as error:
                log.error("%s", error)
        return state_of(lineup, WindowSource(self._window), "unavailable" if writer else "off")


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


def _repeat(job: Callable[[], float], stopping: threading.Event) -> None:
    """A job returns the seconds until its next turn."""
    seconds = 0.0
    while not stopping.wait(seconds):
        try:
            seconds = job()
        except Exception as error:
            log_fault("Monitoring", error)
            seconds = 1


def _stop(stopping: threading.Event, publisher: _Publisher, writer: "Writer | None") -> None:
    stopping.set()
    if writer:
        publisher.publish()
        writer.stop()
