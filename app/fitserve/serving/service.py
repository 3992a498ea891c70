"""The one way to a prediction, for every route and protocol, `load` and files."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from fitserve.errors import InvalidInput
from fitserve.serving.limits import Limits
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction, predict_batch, predict_record
from fitserve.serving.request import Record, Request
from fitserve.serving.work import OverBudget

Router = Callable[[Request], Model]
"""Chooses the version that answers the whole of a request."""


class Observer(Protocol):
    """Sees a request after it is scored and before it is answered, so it must not wait."""

    def answered(self, request: Request, prediction: Prediction) -> None: ...

    def refused(self, request: Request, model: Model, error: InvalidInput) -> None: ...


class Service:
    def __init__(
        self, route: Router, limits: Limits | None = None, observers: Sequence[Observer] = ()
    ) -> None:
        self._route, self._limits, self._observers = route, limits, observers

    def predict(self, request: Request, budget: float = math.inf) -> Prediction:
        """Raises `OverBudget`, having done nothing, if it would take over so many microseconds."""
        model, rows, operation = self._route(request), request.rows, request.operation
        model.check(operation, options := request.options)
        try:
            if type(rows) is not Record or operation == "explain" or options.native:
                prediction = self._batch(model, request, budget)
            elif model.work.lone_row > budget:
                raise OverBudget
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
        if self._limits:
            self._limits.check(model, request)
        row = model.work.row(request.operation, request.options)
        if model.work.batch + len(request.rows) * row > budget:
            raise OverBudget
        prediction = predict_batch(model, request)
        if self._limits:
            self._limits.check_answer(prediction)
        return prediction
