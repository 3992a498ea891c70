"""A prediction as the dicts that the native routes and `fitserve.load` give."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitserve.schema.cells import plain
from fitserve.serving.prediction import Prediction
from fitserve.serving.tabular import explanation, likeliest, own_probabilities

Result = dict[str, Any]

_ROWS_AT_ONCE = 500


def lone_result(prediction: Prediction) -> Result:
    """The result of a request's only row, with the model and version that gave it."""
    model = prediction.model
    result: Result = {"model": model.name, "version": model.version}
    if type(prediction.answers) is not list:
        return result | _results(prediction, 0)[0]
    result["prediction"], answers = prediction.labels[0], prediction.answers[0]
    if prediction.operation in model.gives_all:
        result["probabilities"] = dict(zip(model.class_names, answers))  # noqa: B905
    elif model.has_probabilities:
        result["probability"] = answers[prediction.chosen[0]]
    if prediction.warnings:
        result["warnings"] = prediction.warnings[0]
    if prediction.ids:
        result["id"] = prediction.ids[0]
    return result


def results(prediction: Prediction) -> Iterator[list[Result]]:
    """A result for each row, in parts, since they can be too bulky to hold all at once."""
    for start in range(0, len(prediction), _ROWS_AT_ONCE):
        yield _results(prediction, start)


def is_plain(prediction: Prediction) -> bool:
    """Whether there are results, and each holds only a class and its probability."""
    more = prediction.options.native or prediction.ids or prediction.warnings
    model, is_asked = prediction.model, prediction.operation == "predict"
    has_one = model.has_probabilities and prediction.operation not in model.gives_all
    return bool(is_asked and has_one and len(prediction) and not more)


def _results(prediction: Prediction, start: int) -> list[Result]:
    model, rows = prediction.model, slice(start, start + _ROWS_AT_ONCE)
    labels, answers = plain(prediction.labels[rows]), np.asarray(prediction.answers[rows])
    top, gives_all = prediction.options.top, prediction.operation in model.gives_all
    part: list[Result]
    if not model.has_probabilities or (top and gives_all):
        part = [{"prediction": label} for label in labels]
    elif gives_all:
        names = model.class_names
        part = [
            {"prediction": label, "probabilities": dict(zip(names, row))}  # noqa: B905
            for label, row in zip(labels, answers.tolist(), strict=True)
        ]
    else:
        own = own_probabilities(prediction, rows).tolist()
        part = [{"prediction": x, "probability": p} for x, p in zip(labels, own, strict=True)]
    if top:
        for result, ranked in zip(part, _likeliest(prediction, rows), strict=True):
            result["probabilities"] = ranked
    if prediction.bounds is not None:
        for result, bounds in zip(part, prediction.bounds[rows].tolist(), strict=True):
            result["lower"], result["upper"] = bounds
    for key, column in explanation(prediction, rows).items():
        for result, value in zip(part, column.tolist(), strict=True):
            result[key] = value
    if prediction.ids:
        for result, row_id in zip(part, prediction.ids[rows], strict=True):
            result["id"] = row_id
    if warnings := prediction.warnings:
        for row in filter(warnings.__contains__, range(start, start + len(part))):
            part[row - start]["warnings"] = warnings[row]
    return part


def _likeliest(prediction: Prediction, rows: slice) -> Iterator[dict[str, float]]:
    order, probabilities = likeliest(prediction, rows)
    names = np.array(prediction.model.class_names, dtype=object)[order].tolist()
    return map(dict, map(zip, names, probabilities.tolist()))
