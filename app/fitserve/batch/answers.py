"""The columns that are added to a table's own: the answers, and why a row has none."""

from collections.abc import Iterable, Mapping
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from fitserve.errors import Problem
from fitserve.frames import ranked_columns
from fitserve.schema.cells import plain
from fitserve.schema.validator import Batch
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Checked, Operation, Options, Request
from fitserve.serving.results import results
from fitserve.serving.service import Service


def answer_columns(model: Model, options: Options) -> dict[str, type]:
    """Their names and types, if the model takes the options. The last two are always the same."""
    model.check(_operation(options), options)
    columns: dict[str, type] = {"prediction": model.manifest.task.prediction_type}
    if options.interval:
        columns |= {"lower": float, "upper": float}
    if options.top:
        columns |= ranked_columns("top", "probability", min(options.top, len(model.classes)))
    elif model.has_probabilities:
        columns |= {f"probability_{name}": float for name in model.class_names}
    if options.reasons:
        count = min(options.reasons, len(model.schema.columns))
        columns |= ranked_columns("reason", "contribution", count)
    elif options.method:
        contributions = (f"contribution_{name}" for name in model.schema.names)
        columns |= dict.fromkeys(["score", "baseline", *contributions], float)
    return columns | {"warnings": list, "error": str}


def predict_batch(model: Model, batch: Batch, options: Options) -> Prediction:
    """As the server would answer these rows."""
    request = Request(Checked(batch), _operation(options), options)
    return Service(lambda request: model).predict(request)


def answers(
    model: Model, batch: Batch, options: Options, faults: Mapping[int, str]
) -> list[list[Any]]:
    """Their cells. A refused row, or one that its reader found `faults` in, has only its error."""
    prediction = predict_batch(model, batch, options)
    errors = refusals([*causes(batch, faults), *prediction.problems], faults)
    rows = range(len(batch))
    columns: list[list[Any]] = [plain(prediction.labels)]
    if prediction.bounds is not None:
        columns.extend(prediction.bounds.T.tolist())
    if model.has_probabilities and not options.top:
        columns.extend(np.transpose(prediction.answers).tolist())
    if options.top or options.reasons:
        columns.extend(_ranked(prediction))
    if options.method and not options.reasons and prediction.explained:
        _, why = prediction.explained
        columns.extend(own.tolist() for own in (why.score, why.baseline, *why.contributions.T))
    columns.append(list(map(prediction.warnings.get, rows)))
    for column in columns:
        for row in errors:
            column[row] = None
    return [*columns, list(map(errors.get, rows))]


def _operation(options: Options) -> Operation:
    return "explain" if options.reasons or options.method else "predict"


def _ranked(prediction: Prediction) -> list[list[Any]]:
    """The columns of the top classes and then of the reasons, of which a row may have fewer."""
    model, options = prediction.model, prediction.options
    top = min(options.top or 0, len(model.classes))
    reasons = min(options.reasons or 0, len(model.schema.columns))
    columns: list[list[Any]] = [[] for _ in range(2 * (top + reasons))]
    for result in chain.from_iterable(results(prediction)):
        pairs = [*result.get("probabilities", {}).items()]
        pairs += [(e["feature"], e["contribution"]) for e in result.get("contributions", ())]
        for column, cell in zip_longest(columns, chain.from_iterable(pairs)):
            column.append(cell)
    return columns


def causes(batch: Batch, faults: Mapping[int, str]) -> list[Problem]:
    """Of two problems with one field, the later is the cause, and of a faulty row neither is."""
    return [*{(p.row, p.field): p for p in batch.problems if p.row not in faults}.values()]


def refusals(problems: Iterable[Problem], faults: Mapping[int, str]) -> dict[int, str]:
    """Why each row was refused. Its reader's `faults` replace its problems."""
    reasons: dict[int, list[str]] = {}
    for problem in dict.fromkeys(problems):
        reason = f"{problem.field}: {problem.message}" if problem.field else problem.message
        reasons.setdefault(problem.row or 0, []).append(reason)
    return {row: " ".join(each) for row, each in reasons.items()} | {**faults}
