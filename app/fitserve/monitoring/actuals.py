"""Reads outcomes as a caller sends them, and checks them against the model's target."""

import json
import math
from collections.abc import Sequence
from typing import Any

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, listed
from fitserve.evaluation.comparison import alike
from fitserve.monitoring.record.entries import Outcome, key_text
from fitserve.monitoring.subject import Subject
from fitserve.report.wording import counted
from fitserve.schema.columns.base import described
from fitserve.store.version import saved_recipe
from fitserve.tasks.base import LabelReader, Task


def label_reader(task: Task, versions: Sequence[Subject]) -> LabelReader:
    """It reads labels as these versions' training did, from a file or from a caller."""
    recipes = [saved_recipe(each.path) for each in versions]
    renamed = {old: new for recipe in recipes for old, new in recipe.labels.items()}
    missing = [text for recipe in recipes for text in recipe.data.gaps]
    missing += [text for each in versions for text in each.manifest.target_gaps]
    return task.reader(renamed, missing)


def read_outcomes(entries: Sequence[Any], versions: Sequence[Subject]) -> list[Outcome]:
    """`versions` are the live one and any on trial. Raises `InvalidInput` if any entry is bad.

    One whose value stands for a missing one, such as -9999, is left out.
    """
    task = alike([each.manifest.task for each in versions])[0]
    key, reader = versions[0].manifest.key, label_reader(task, versions)
    actuals = [entry.get("actual") if type(entry) is dict else None for entry in entries]
    values = reader.read([_as_text(actual) for actual in actuals]).tolist()
    wanted = f"one of {listed(map(_as_text, task.classes))}" if task.classes else task.expected
    outcomes, problems = [], []
    for row, (entry, actual, value) in enumerate(zip(entries, actuals, values, strict=True)):
        if type(entry) is not dict:
            problems.append(Problem("Expected an object with id and actual.", "dict_type", row))
        elif (name := key_text(entry.get("id", entry.get(key)))) is None:
            message = "Give a result's id, or the model's own key."
            problems.append(Problem(message, "missing", row, "id"))
        elif actual is None:
            problems.append(Problem(f"Give what happened: {wanted}.", "missing", row, "actual"))
        elif not math.isnan(value):
            outcomes.append((name, task.label(value)))
        elif not reader.is_missing(_as_text(actual)):
            message = f"Expected {wanted}, not {described(actual)}."
            problems.append(Problem(message, "actual", row, "actual"))
        if len(problems) == MAX_PROBLEMS:
            break
    if problems:
        raise InvalidInput(problems)
    return outcomes


def remarks(missing: int, ambiguous: int) -> list[str]:
    """What to tell the sender of so many missing values and ambiguous keys."""
    said = [f"Left out {counted(missing, 'row')} with no outcome."] if missing else []
    if ambiguous:
        said.append(
            f"The outcome of {counted(ambiguous, 'key')} is ambiguous, since the key was scored "
            "more than once. Its first outcome goes to its last row, and no other replaces that. "
            "Name each row by its result's id, which `fitserve history` lists."
        )
    return said


def _as_text(actual: Any) -> str:
    if isinstance(actual, str):
        return actual
    return json.dumps(actual) if isinstance(actual, int | float) else "[]"
