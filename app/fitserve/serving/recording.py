"""A worker's way to the prediction log, for the rows that it answers and for their outcomes."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from fitserve.errors import FitserveError, Unavailable
from fitserve.monitoring.counts import shared_folder
from fitserve.monitoring.record.entries import WHAT_IF, Outcome, key_text, new_id, now, to_json
from fitserve.monitoring.subject import Answer
from fitserve.schema.cells import plain
from fitserve.serving.admission import OverBudget
from fitserve.serving.metrics import Metrics
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Record, Request, given_rows
from fitserve.settings import Settings

if TYPE_CHECKING:
    from fitserve.monitoring.record.outcomes import Joined

_WRITER_PATIENCE = 10
_AWAY = "The prediction log cannot be used now. Try again later. The server's log says why."

log = logging.getLogger("fitserve")


class Recorder:
    """`models` gives the names of those whose rows are this server's to keep and to delete."""

    def __init__(
        self, settings: Settings, models: Callable[[], Iterable[str]], metrics: Metrics
    ) -> None:
        # SQLAlchemy takes memory that a server with no log must not spend.
        from fitserve.monitoring.record.database import Database
        from fitserve.monitoring.record.deleting import Retention
        from fitserve.monitoring.record.writer import Writer

        assert settings.record
        database, series = Database(settings.record, create=True), metrics.of_record()
        log.info("Recording to %s, for %g days", database.name, settings.record_days)
        is_default = "record_days" not in settings.model_fields_set
        retention = Retention(models, settings.record_days, is_default)
        self.writer = Writer(
            database, settings.record_buffer, retention, lambda what, n: series[what].inc(n)
        )

    def answered(self, request: Request, prediction: Prediction) -> None:
        """Gives the rows their ids. A request that must wait for room leaves the event loop."""
        if self.writer.room <= 0 and _is_on_event_loop() and not self.writer.is_away:
            raise OverBudget
        rows, model, time = request.rows, prediction.model, now()
        self.writer.versions.add((model.name, model.subject.digest, model.digest))
        digest = WHAT_IF if request.made_up else model.subject.digest
        if type(rows) is Record and type(prediction.answers) is list:
            label, chosen = prediction.labels[0], prediction.chosen[0]
            answer = _answer(prediction, 0, label, chosen, prediction.answers[0])
            prediction.ids = [self._record(model, time, digest, rows.fields, answer)]
            return
        pairs = zip(given_rows(rows, model.schema.names), recorded_answers(prediction), strict=True)
        prediction.ids = [self._record(model, time, digest, *pair) for pair in pairs]

    def is_current(self) -> bool:
        """Whether the log now has all that this worker has answered."""
        return not self.writer.is_failing and self.writer.flush(_WRITER_PATIENCE)

    def add_outcomes(self, model: Model, outcomes: Sequence[Outcome]) -> "Joined":
        from fitserve.monitoring.record.outcomes import add_outcomes

        database = self.writer.database
        has_others = bool(shared_folder() or database.is_shared)
        try:
            if self.writer.flush(_WRITER_PATIENCE):
                return add_outcomes(database, model.name, outcomes, waits=has_others)
        except FitserveError as error:
            log.error("%s", error)
        raise Unavailable(_AWAY)

    def _record(
        self, model: Model, time: int, digest: int, fields: dict[str, Any], answer: Answer
    ) -> str:
        writer, unrecorded, row = self.writer, model.subject.unrecorded, new_id(time)
        if not unrecorded.isdisjoint(fields):
            fields = {name: fields[name] for name in fields if name not in unrecorded}
        key = key_text(fields.get(name)) if (name := model.manifest.key) else None
        if writer.room <= 0 and not _is_on_event_loop():  # A request there is too small to matter.
            writer.wait_for_room()
        if digest == WHAT_IF:
            answer["digest"] = model.digest
        texts = to_json(fields), to_json(answer)
        writer.add((model.name, row, time, model.version, digest, key, *texts))
        return row


def _is_on_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def recorded_answers(prediction: Prediction) -> Iterator[Answer]:
    """Those of a batch."""
    columns = map(plain, (prediction.labels, prediction.chosen, prediction.answers))
    return map(_answer, repeat(prediction), count(), *columns)


def _answer(
    prediction: Prediction, row: int, label: Any, chosen: int, answers: list[float]
) -> Answer:
    model = prediction.model
    answer: Answer = {"prediction": label}
    if model.classes:
        answer["class"] = chosen
        if model.has_probabilities:
            answer["probabilities"] = answers
        if prediction.options.threshold is not None:
            answer["own_class"] = int(model.decision.many(np.array([answers]))[0])
    if (forecast := model.manifest.forecast) and (horizon := model.schema.horizon):
        values = prediction.inputs
        if type(prediction.answers) is not list:
            values = [each[row] for each in values]
        if (naive_error := float(forecast.divisors[horizon.series_of(values)])) > 0:
            answer["naive_error"] = naive_error
    if row in prediction.warnings:
        answer["warnings"] = prediction.warnings[row]
    return answer
