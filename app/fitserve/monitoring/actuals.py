"""Reads outcomes as a caller sends them, and checks them against the model's target."""

import json
import math
from collections.abc import Sequence
from typing import Any

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, listed
from fitserve.evaluation.labels import LabelReader
from fitserve.monitoring.record.rows import Outcome, key_text
from fitserve.monitoring.subject import Subject
from fitserve.report.wording import counted
from fitserve.schema.columns.base import described
from fitserve.store.recipe import saved_recipe


def read_outcomes(entries: Sequence[Any], versions: Sequence[Subject]) -> list[Outcome]:
    """`versions` are the live one and any on trial. Raises `InvalidInput` if any entry is bad."""
    classes = list(dict.fromkeys(c for each in versions for c in each.classes))
    key, reader = (
        versions[0].manifest.key,
        LabelReader(classes, saved_recipe(versions[0].path).labels),
    )
    actuals = [entry.get("actual") if type(entry) is dict else None for entry in entries]
    values = reader.read([_as_text(actual) for actual in actuals]).tolist()
    wanted = f"one of {listed(map(_as_text, classes))}" if classes else "a number"
    outcomes, problems = [], []
    for row, (entry, actual, value) in enumerate(zip(entries, actuals, values, strict=True)):
        if type(entry) is not dict:
            problems.append(Problem("Expected an object with id and actual.", "dict_type", row))
        elif (name := key_text(entry.get("id", entry.get(key)))) is None:
            message = "Give a result's id, or the model's own key."
            problems.append(Problem(message, "missing", row, "id"))
        elif actual is None:
            problems.append(Problem(f"Give what happened: {wanted}.", "missing", row, "actual"))
        elif math.isnan(value):
            message = f"Expected {wanted}, not {described(actual)}."
            problems.append(Problem(message, "actual", row, "actual"))
        else:
            outcomes.append((name, classes[int(value)] if classes else value))
        if len(problems) == MAX_PROBLEMS:
            break
    if problems:
        raise InvalidInput(problems)
    return outcomes


def doubt(keys: int) -> str:
    """What to tell the sender of outcomes that `Joined` calls doubtful."""
    return (
        f"{counted(keys, 'key')} had another outcome already, and had been scored again since. "
        "That could be a correction or a later case, so the earlier outcome stands. Name each row "
        "by its result's id, which `fitserve history` lists."
    )


def _as_text(actual: Any) -> str:
    if isinstance(actual, str):
        return actual
    return json.dumps(actual) if isinstance(actual, int | float) else ""
