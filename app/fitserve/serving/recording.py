"""A worker's way to the prediction log, for the rows that it answers and for their outcomes."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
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
_ROWS_AT_ONCE = 100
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
        rows, model = request.rows, prediction.model
        self.writer.versions.add((model.name, model.subject.digest, model.digest))
        if type(rows) is Record and type(prediction.answers) is list:
            prediction.ids = self._record(request, model, [rows.fields], _answers(prediction))
            return
        given, prediction.ids = given_rows(rows, model.schema.names), []
        for answers in recorded_answers(prediction):
            prediction.ids += self._record(request, model, islice(given, len(answers)), answers)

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
        self, request: Request, model: Model, rows: Iterable[dict[str, Any]], answers: list[Answer]
    ) -> list[str]:
        writer, unrecorded, key = self.writer, model.subject.unrecorded, model.manifest.key
        if writer.room <= 0 and not _is_on_event_loop():  # A request there is too small to matter.
            writer.wait_for_room()
        name, version, time = model.name, model.version, now()
        digest = WHAT_IF if request.made_up else model.subject.digest
        ids, entries = [], []
        for fields, answer in zip(rows, answers):  # noqa: B905
            if not unrecorded.isdisjoint(fields):
                fields = {field: fields[field] for field in fields if field not in unrecorded}
            if digest == WHAT_IF:
                answer["digest"] = model.digest
            ids.append(row := new_id(time))
            own = key_text(fields.get(key)) if key else None
            entries.append(
                (name, row, time, version, digest, own, to_json(fields), to_json(answer))
            )
        writer.add(entries)
        return ids


def _is_on_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def recorded_answers(prediction: Prediction) -> Iterator[list[Answer]]:
    """Those of a batch, in parts."""
    for start in range(0, len(prediction), _ROWS_AT_ONCE):
        yield _answers(prediction, slice(start, start + _ROWS_AT_ONCE))


def _answers(prediction: Prediction, rows: slice | None = None) -> list[Answer]:
    """Of these rows of a batch, or of a lone row, whose parts are lists already."""
    model, threshold = prediction.model, prediction.options.threshold
    parts: Any = prediction.labels, prediction.chosen, prediction.answers
    labels, chosen, values = [plain(part[rows]) for part in parts] if rows else parts
    answers: list[Answer]
    if model.has_probabilities:
        each = zip(labels, chosen, values)  # noqa: B905
        answers = [{"prediction": a, "class": b, "probabilities": c} for a, b, c in each]
    elif model.classes:
        answers = [{"prediction": a, "class": b} for a, b in zip(labels, chosen, strict=True)]
    else:
        answers = [{"prediction": label} for label in labels]
    if threshold is not None:
        for answer, own in zip(answers, plain(model.decision.many(np.array(values))), strict=True):
            answer["own_class"] = own
    if (forecast := model.manifest.forecast) and (horizon := model.schema.horizon):
        inputs = prediction.inputs
        series = (
            horizon.each_series([c[rows] for c in inputs]) if rows else [horizon.series_of(inputs)]
        )
        for answer, number in zip(answers, series, strict=True):
            if (naive_error := float(forecast.divisors[number])) > 0:
                answer["naive_error"] = naive_error
    if warnings := prediction.warnings:
        for row, answer in enumerate(answers, rows.start if rows else 0):
            if row in warnings:
                answer["warnings"] = warnings[row]
    return answers
