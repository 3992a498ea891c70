"""The columns that are added to a table's own: the answers, and why a row has none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitserve.errors import Problem
from fitserve.schema.validator import Batch
from fitserve.serving.model import Model
from fitserve.serving.request import Checked, Options, Request
from fitserve.serving.service import Service


def answer_columns(model: Model) -> dict[str, type]:
    """Their names and types. The last two are `warnings` and `error`."""
    columns: dict[str, type] = {"prediction": type(model.classes[0]) if model.classes else float}
    if model.has_probabilities:
        columns |= {f"probability_{name}": float for name in model.class_names}
    return columns | {"warnings": list, "error": str}


def answers(
    model: Model, batch: Batch, options: Options, faults: Mapping[int, str]
) -> list[list[Any]]:
    """Their cells. A refused row, or one that its reader found `faults` in, has only its error."""
    prediction = Service(lambda request: model).predict(Request(Checked(batch), options=options))
    reasons: dict[int, list[str]] = {}
    for cause in (*causes(batch, faults), *prediction.problems):
        reason = f"{cause.field}: {cause.message}" if cause.field else cause.message
        reasons.setdefault(cause.row or 0, []).append(reason)
    errors = {row: " ".join(each) for row, each in reasons.items()} | {**faults}
    rows = range(len(batch))
    columns: list[list[Any]] = [prediction.labels]
    if model.has_probabilities:
        columns.extend(np.transpose(prediction.answers).tolist())
    columns.append(list(map(prediction.warnings.get, rows)))
    for column in columns:
        for row in errors:
            column[row] = None
    return [*columns, list(map(errors.get, rows))]


def causes(batch: Batch, faults: Mapping[int, str]) -> list[Problem]:
    """Of two problems with one field, the later is the cause, and of a faulty row neither is."""
    return [*{(p.row, p.field): p for p in batch.problems if p.row not in faults}.values()]
