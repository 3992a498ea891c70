"""A prediction as the dicts that the native routes and `fitserve.load` give."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitserve.schema.cells import plain
from fitserve.schema.validator import Batch
from fitserve.scoring.scorer import Explanation
from fitserve.scoring.steps import Floats
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction

Result = dict[str, Any]

_ROWS_AT_ONCE = 500


def lone_result(prediction: Prediction) -> Result:
    """The result of a request's only row, with the model and version that gave it."""
    model = prediction.model
    result: Result = {"model": model.name, "version": model.version}
    if type(prediction.answers) is not list:
        return result | _results(prediction, 0)[0]
    result["prediction"], answers = prediction.labels[0], prediction.answers[0]
    if prediction.operation == "predict_proba":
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
    asked = prediction.operation == "predict" and prediction.model.has_probabilities
    return bool(asked and len(prediction) and not more)


def _results(prediction: Prediction, start: int) -> list[Result]:
    model, rows = prediction.model, slice(start, start + _ROWS_AT_ONCE)
    labels, answers = plain(prediction.labels[rows]), np.asarray(prediction.answers[rows])
    top = prediction.options.top
    part: list[Result]
    if not model.has_probabilities or (top and prediction.operation == "predict_proba"):
        part = [{"prediction": label} for label in labels]
    elif prediction.operation == "predict_proba":
        names = model.class_names
        part = [
            {"prediction": label, "probabilities": dict(zip(names, row))}  # noqa: B905
            for label, row in zip(labels, answers.tolist(), strict=True)
        ]
    else:
        own = answers[np.arange(len(labels)), prediction.chosen[rows]].tolist()
        part = [{"prediction": x, "probability": p} for x, p in zip(labels, own, strict=True)]
    if top:
        for result, ranked in zip(part, _likeliest(model, answers, top), strict=True):
            result["probabilities"] = ranked
    if prediction.bounds is not None:
        for result, bounds in zip(part, prediction.bounds[rows].tolist(), strict=True):
            result["lower"], result["upper"] = bounds
    if prediction.explained:
        _explain(model, *prediction.explained, rows, part)
        if prediction.options.reasons:
            for result in part:
                result["contributions"] = _reasons(model, result)[: prediction.options.reasons]
    if prediction.ids:
        for result, row_id in zip(part, prediction.ids[rows], strict=True):
            result["id"] = row_id
    if warnings := prediction.warnings:
        for row in filter(warnings.__contains__, range(start, start + len(part))):
            part[row - start]["warnings"] = warnings[row]
    return part


def _likeliest(model: Model, answers: Floats, top: int) -> Iterator[dict[str, float]]:
    order = np.argsort(-answers, axis=1, kind="stable")[:, :top]
    names = np.array(model.class_names, dtype=object)[order].tolist()
    return map(dict, map(zip, names, np.take_along_axis(answers, order, axis=1).tolist()))


def _reasons(model: Model, result: Result) -> list[Result]:
    """What speaks for the class, or moves a value the way that it lies from the baseline."""
    if result["prediction"] is None:
        return []
    way = model.task.direction(result["score"], result["baseline"])
    reasons = [entry for entry in result["contributions"] if way * entry["contribution"] > 0]
    for entry in reasons:
        if "words" in entry:
            entry["words"] = [word for word in entry["words"] if way * word["contribution"] > 0]
    return reasons


def _explain(model: Model, batch: Batch, why: Explanation, rows: slice, part: list[Result]) -> None:
    columns, contributions = model.schema.columns, why.contributions[rows]
    shown = [batch.shown(position, column, rows) for position, column in enumerate(columns)]
    orders = np.argsort(-np.abs(contributions), axis=1, kind="stable").tolist()
    for at, (result, shares) in enumerate(zip(part, contributions.tolist(), strict=True)):
        row = rows.start + at
        entries: list[Result] = [
            {"feature": column.name, "value": values[at], "contribution": share}
            for column, values, share in zip(columns, shown, shares, strict=True)
        ]
        for position, words in why.words.items():
            entries[position]["words"] = [{"word": w, "contribution": c} for w, c in words[row]]
        result["score"], result["baseline"] = float(why.score[row]), float(why.baseline[row])
        result["contributions"] = [entries[position] for position in orders[at]]
