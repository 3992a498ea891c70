"""Scores answered rows with the other version of a trial, when the process has time to spare.

A shadow scores the live version's rows, and the live version a canary's.
"""

import json
import math
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import NamedTuple

from fitserve.errors import FitserveError
from fitserve.monitoring.counts import Window
from fitserve.monitoring.record.entries import ShadowRow, to_json
from fitserve.schema.cells import plain
from fitserve.serving.catalog import Catalog, OnTrial
from fitserve.serving.metrics import Metrics
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction, predict_batch
from fitserve.serving.recording import recorded_answers
from fitserve.serving.request import Checked, Options, Request, given_rows
from fitserve.serving.service import log_fault
from fitserve.store.manifest import Label

_ROOM = 8 * 2**20
_ROW_BYTES = 300
_AT_ONCE = 2000
_BUSY = 0.75
"""While requests take this share of a core, no row is scored, and those with no room are shed."""
_TURN_SECONDS = 0.05


class _Waiting(NamedTuple):
    trial: OnTrial
    options: Options
    values: str
    id: str | None
    answered: Label


class _Queue:
    """The compiled versions share one. An uncompiled version may hang, so it has its own."""

    def __init__(self) -> None:
        self.rows: deque[_Waiting] = deque()
        self.room, self.resting_until = _ROOM, 0.0


class Shadows:
    """`keep` takes the answers that are for the prediction log."""

    def __init__(
        self,
        catalog: Catalog,
        window: Window,
        metrics: Metrics,
        keep: Callable[[Sequence[ShadowRow]], None] | None,
    ) -> None:
        self._catalog, self._window, self._metrics, self._keep = catalog, window, metrics, keep
        self._queues: defaultdict[Hashable, _Queue] = defaultdict(_Queue)
        self._shed: Counter[OnTrial] = Counter()
        self._lock = threading.Lock()
        self._since, self._used = time.monotonic(), time.process_time()

    def answered(self, request: Request, prediction: Prediction) -> None:
        model = prediction.model
        trial = self._catalog.trials.get(model.name)
        if trial is None or model is not (trial.live if trial.share is None else trial.model):
            return
        names, taken = _other(trial).schema.names, 0
        with self._lock:
            queue = self._queues[_other(trial).owner]
        labels = plain(prediction.labels)
        for row, fields in enumerate(given_rows(request.rows, model.schema.names)):
            if queue.room <= 0:
                break
            label = labels[row]  # None where the caller asked it to abstain.
            waiting = _Waiting(
                trial,
                request.options,
                to_json([*map(fields.get, names)]),
                prediction.ids[row] if prediction.ids else None,
                model.classes[prediction.chosen[row]] if label is None else label,
            )
            with self._lock:
                queue.room -= len(waiting.values) + _ROW_BYTES
                queue.rows.append(waiting)
            taken += 1
        if shed := len(prediction.labels) - taken:
            with self._lock:
                self._shed[trial] += shed

    def work(self) -> float:
        """Give the queues a turn unless the process has been busy. Return the seconds to rest."""
        with self._lock:
            shed, self._shed, queues = self._shed, Counter(), self._queues.copy()
        for trial, rows in shed.items():
            self._count(trial, Counter(shed=rows))
        began = time.monotonic()
        if time.process_time() - self._used < _BUSY * (began - self._since):
            for owner, queue in queues.items():
                if queue.rows and began >= queue.resting_until:
                    queue.resting_until = math.inf
                    if owner is None:
                        self._take_turn(queue)
                    else:
                        threading.Thread(target=self._take_turn, args=(queue,), daemon=True).start()
        self._since, self._used = time.monotonic(), time.process_time()
        return _TURN_SECONDS

    def _take_turn(self, queue: _Queue) -> None:
        began = time.monotonic()
        try:
            self._score_some(queue)
        except Exception as error:
            log_fault("A shadow", error)
        # At most a quarter of the time, which is what protects a server under a CPU quota.
        queue.resting_until = began + 4 * (time.monotonic() - began)

    def _score_some(self, queue: _Queue) -> None:
        groups: dict[tuple[OnTrial, Options], list[_Waiting]] = {}
        with self._lock:
            for _ in range(min(len(queue.rows), _AT_ONCE)):
                row = queue.rows.popleft()
                queue.room += len(row.values) + _ROW_BYTES
                groups.setdefault((row.trial, row.options), []).append(row)
        for (trial, options), rows in groups.items():
            try:
                self._count(trial, *self._score(trial, options, rows))
            except FitserveError:  # An uncompiled model may fail on a whole batch.
                self._count(trial, Counter(refused=len(rows)))

    def _score(
        self, trial: OnTrial, asked: Options, rows: list[_Waiting]
    ) -> tuple[Counter[str], float]:
        model = _other(trial)
        task = model.manifest.task
        values = json.loads(f"[{','.join(row.values for row in rows)}]")
        cells = dict(zip(model.schema.names, zip(*values, strict=True), strict=True))
        batch = model.validator.columns(cells, asked.fill, keep_going=True)
        options = Options(asked.threshold if model.takes_threshold else None, asked.fill)
        prediction = predict_batch(model, Request(Checked(batch), options=options), batch)
        refused = set(prediction.refusals or ())
        results, apart, kept = Counter(refused=len(refused)), 0.0, []
        answers = chain.from_iterable(recorded_answers(prediction))
        for at, (row, answer) in enumerate(zip(rows, answers, strict=True)):
            if at in refused:
                continue
            agrees, distance = task.agreement(answer["prediction"], row.answered)
            apart += distance
            results["agreed" if agrees else "differed"] += 1
            answer.pop("warnings", None)
            if row.id:
                kept.append((model.name, row.id, model.subject.digest, to_json(answer)))
        if self._keep:
            self._keep(kept)
        return results, apart

    def _count(self, trial: OnTrial, results: Counter[str], apart: float = 0) -> None:
        model, compared = trial.model, results["agreed"] + results["differed"]
        digest = model.subject.against(trial.live.subject)
        with self._window.counting(model.name, digest, compared) as counts:
            counts.trial.update(results)
            counts.apart += apart
        for result, rows in results.items():
            self._metrics.trial_rows(model.name, model.version, result).inc(rows)


def _other(trial: OnTrial) -> Model:
    return trial.model if trial.share is None else trial.live
