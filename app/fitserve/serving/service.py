"""The one way to a prediction, for every route and protocol, `load` and files, and its limits."""

import logging
import math
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Protocol

from fitserve.errors import InvalidInput, TooLarge
from fitserve.schema.remarks import Remarks
from fitserve.schema.validator import Batch
from fitserve.scoring.embeddings import remembering
from fitserve.scoring.threads import all_cores
from fitserve.serving.admission import OverBudget
from fitserve.serving.model import Model, texts
from fitserve.serving.prediction import Prediction, predict_batch, predict_record
from fitserve.serving.request import NO_OPTIONS, Record, Request, renamed

_MOST_CELLS = 5_000_000
_ANSWER_BYTES_A_PROBABILITY = 3  # Every class's is computed, whether or not it is sent.
_WARNING = 28  # Bytes beside its text.
_EXPLAINED_COLUMNS_AT_MAX_ROWS = 20
_COLUMNS_A_TEXT = 200
_MOST_SHAP_MICROSECONDS = 20e6
_MOST_EXPLAINED_CHARACTERS = 10_000_000
_MOST_TOKENS = 200_000
_MANY_EMBEDDED_ROWS = 100
"""A request of more waits in another queue than lone rows do."""

Router = Callable[[Request], Model]
"""Chooses the version that answers the whole of a request."""


@dataclass(frozen=True, slots=True)
class Limits:
    """How much a request may ask. Its bytes do not bound that: an absent field takes none."""

    rows: int
    body_bytes: int
    answer_bytes: int

    def check_rows(self, rows: int) -> None:
        if rows > self.rows:
            raise TooLarge(
                f"The request has {rows:,} rows, and the limit is {self.rows:,}. "
                "Send them in several requests."
            )

    def check(self, model: Model, request: Request) -> None:
        rows = len(request.rows)
        if request.operation == "explain" and rows > (most := self._explained_rows(model, request)):
            raise TooLarge(f"Model {model.name!r} explains at most {most:,} rows in one request.")
        self.check_rows(rows)
        most = min(
            max(_MOST_CELLS, self.body_bytes // 2) // len(model.schema.columns),
            self.answer_bytes // _ANSWER_BYTES_A_PROBABILITY // model.task.width,
        )
        self._check_size(rows, rows * model.work.answer(request))
        if rows > max(most, 1):
            raise TooLarge(f"Model {model.name!r} takes at most {most:,} rows in one request.")

    def check_texts(self, model: Model, request: Request, batch: Batch) -> None:
        """A text is read and quoted again for each label that is explained."""
        if (labels := model.work.explanations(request)) > 1:
            most = max(_MOST_EXPLAINED_CHARACTERS, self.body_bytes) // labels
            if sum(sum(map(len, column)) for column in texts(batch)) > most:
                raise TooLarge(
                    f"Model {model.name!r} explains {labels:,} labels for at most {most:,} "
                    "characters of text in one request. Send less, or give a smaller 'top'."
                )

    def check_tokens(self, model: Model, batch: Batch) -> None:
        """For a model with embeddings. It counts only as far as the limit."""
        if model.sentence_model is None:
            return
        tokens = 0
        for row, own in enumerate(zip(*texts(batch), strict=True)):
            tokens += sum(len(model.sentence_model.tokens(text)) for text in own if text)
            if tokens > _MOST_TOKENS and row:
                raise TooLarge(
                    f"Model {model.name!r} embeds at most {_MOST_TOKENS:,} tokens in one request. "
                    f"Send up to {row:,} such rows at a time."
                )

    def check_answer(self, request: Request, prediction: Prediction) -> None:
        """Warnings can be most of an answer, and are known only once the rows are read."""
        if isinstance(warnings := prediction.warnings, Remarks) and warnings:
            rows = len(prediction)
            size = rows * prediction.model.work.answer(request)
            self._check_size(rows, size + warnings.characters(_WARNING))

    def _explained_rows(self, model: Model, request: Request) -> int:
        """The most rows in one explanation, whose work and answer can dwarf its request."""
        width = sum(_COLUMNS_A_TEXT if each.type == "text" else 1 for each in model.schema.columns)
        width *= model.work.explanations(request)
        most = min(self.rows, self.rows * _EXPLAINED_COLUMNS_AT_MAX_ROWS // width)
        if request.options.method:
            most = min(most, int(_MOST_SHAP_MICROSECONDS / model.work.row(request)))
        return max(most, 1)

    def _check_size(self, rows: int, size: int) -> None:
        if size > self.answer_bytes and rows > 1:
            raise TooLarge(
                f"The answer would take about {size:,} bytes, and the limit is "
                f"{self.answer_bytes:,}. Send up to {max(rows * self.answer_bytes // size, 1):,} "
                "rows at a time."
            )


class Observer(Protocol):
    """Sees a request after it is scored and before it is answered, so it must not wait."""

    def answered(self, request: Request, prediction: Prediction) -> None: ...

    def refused(self, request: Request, model: Model, error: InvalidInput) -> None: ...


class Service:
    """`observing` gives the microseconds that the observers take for each row of a model."""

    def __init__(
        self,
        route: Router,
        limits: Limits | None = None,
        observers: Sequence[Observer] = (),
        observing: Callable[[Model], float] = lambda model: 0,
    ) -> None:
        self._route, self._limits = route, limits
        self._observers, self._observing = observers, observing

    def predict(self, request: Request, budget: float = math.inf) -> Prediction:
        """Raises `OverBudget`, having done nothing, if it would take over so many microseconds."""
        model, rows, operation = self._route(request), request.rows, request.operation
        if (options := request.options) is not NO_OPTIONS or operation != "predict":
            model.check(operation, options)
        if model.schema.aliases:
            rows = request.rows = renamed(rows, model.schema.aliases)
        try:
            if type(rows) is not Record or operation == "explain" or options.native:
                prediction = self._batch(model, request, budget)
            elif model.work.lone_row > (
                budget - model.work.lone_texts(rows.fields) if model.has_text else budget
            ):
                raise OverBudget(model.owner)
            else:
                prediction = predict_record(model, rows.fields, operation, options)
        except InvalidInput as error:
            for observer in self._observers:
                observer.refused(request, model, error)
            raise
        for observer in self._observers:
            observer.answered(request, prediction)
        return prediction

    def _batch(self, model: Model, request: Request, budget: float) -> Prediction:
        spent = 0.0

        def spend(work: float) -> None:
            nonlocal spent
            if (spent := spent + work) > budget:
                is_long = model.sentence_model and len(request.rows) > _MANY_EMBEDDED_ROWS
                raise OverBudget(model.owner, bool(is_long))

        if self._limits:
            self._limits.check(model, request)
        row = model.work.row(request) + self._observing(model)
        spend(model.work.batch + len(request.rows) * row)
        batch = request.rows.check(model.validator, request.options.fill, spend)
        spend(model.work.beyond_rows(request, batch))
        scores_twice = request.operation == "explain" or request.options.interval
        with remembering() if scores_twice else nullcontext():
            if not self._limits:
                # Only a server has limits, and other requests to keep cores for.
                with all_cores():
                    return predict_batch(model, request, batch)
            self._limits.check_texts(model, request, batch)
            self._limits.check_tokens(model, batch)
            prediction = predict_batch(model, request, batch)
        self._limits.check_answer(request, prediction)
        return prediction


def log_fault(what: str, error: Exception) -> None:
    """The exception's own text is left out, since it may quote a request."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("fitserve").error("%s failed with %s\n%s", what, type(error).__name__, frames)
