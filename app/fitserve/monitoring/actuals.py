"""Reads outcomes as a caller sends them, and checks them against the model's target."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, listed
from fitserve.evaluation.comparison import with_shared_classes
from fitserve.monitoring.record.entries import Outcome, key_text
from fitserve.monitoring.subject import Subject
from fitserve.report.wording import counted
from fitserve.schema.columns.base import described
from fitserve.store.version import saved_recipe
from fitserve.tasks.base import LabelReader, Task
from fitserve.tasks.metrics import Floats, Integers


def label_reader(task: Task, versions: Sequence[Subject]) -> LabelReader:
    """It reads labels as these versions' training did, from a file or from a caller."""
    recipes = [saved_recipe(each.path) for each in versions]
    renamed = {old: new for recipe in recipes for old, new in recipe.labels.items()}
    missing = [text for recipe in recipes for text in recipe.data.gaps]
    missing += [text for each in versions for text in each.manifest.target_gaps]
    return task.reader(renamed, missing)


def read_outcomes(entries: Sequence[Any], versions: Sequence[Subject]) -> tuple[list[Outcome], int]:
    """With how many of their labels no version gives. Raises `InvalidInput` if any entry is bad.

    `versions` are the live one and any on trial. A sentinel value, such as -9999, is left out.
    """
    task = with_shared_classes([each.manifest.task for each in versions])[0]
    key, reader = versions[0].manifest.key, label_reader(task, versions)
    actuals = [entry.get("actual") if type(entry) is dict else None for entry in entries]
    texts = [*map(_as_text, actuals)]
    labels = reader.outcomes(texts)
    choices = task.prediction_schema.get("enum")
    wanted = f"one of {listed(str(_as_text(c)) for c in choices)}" if choices else task.expected
    outcomes, problems = [], []
    for row, (entry, actual, text) in enumerate(zip(entries, actuals, texts, strict=True)):
        if type(entry) is not dict:
            problems.append(Problem("Expected an object with id and actual.", "dict_type", row))
        elif (name := key_text(entry.get("id", entry.get(key)))) is None:
            message = "Give a result's id, or the model's own key."
            problems.append(Problem(message, "missing", row, "id"))
        elif actual is None:
            problems.append(Problem(f"Give what happened: {wanted}.", "missing", row, "actual"))
        elif text is not None and labels[row] is not None:
            outcomes.append((name, labels[row]))
        elif text is None or not reader.is_missing(text):
            message = f"Expected {wanted}, not {described(actual)}."
            problems.append(Problem(message, "actual", row, "actual"))
        if len(problems) == MAX_PROBLEMS:
            break
    if problems:
        raise InvalidInput(problems)
    unlearnt = reader.unlearnt(texts)
    return outcomes, 0 if unlearnt is None else int(unlearnt.sum())


def logged_truth(task: Task, actuals: Sequence[Any]) -> tuple[Integers, Floats, Floats | None]:
    """The places of the logged outcomes that suit the task, their truth, and `Scored.unlearnt`.

    One that came while a version with another target was live may not suit it.
    """
    reader, texts = task.reader(), [*map(_as_text, actuals)]
    kept = np.flatnonzero(reader.can_read(texts))
    texts = [texts[at] for at in kept]
    return kept, reader.read(texts), reader.unlearnt(texts)


def unlearnt_labels(count: int) -> str:
    return (
        f"The model cannot give {count:,} of the labels, which are new, misspelt or were too rare "
        "to learn. They count as missed."
    )


def remarks(missing: int, ambiguous: int, unlearnt: int) -> list[str]:
    """What to tell the sender of so many missing values, ambiguous keys and unknown labels."""
    said = [f"Left out {counted(missing, 'row')} with no outcome."] if missing else []
    if ambiguous:
        said.append(
            f"The outcome of {counted(ambiguous, 'key')} is ambiguous, since the key was scored "
            "more than once. Its first outcome goes to its last row, and no other replaces that. "
            "Name each row by its result's id, which `fitserve history` lists."
        )
    return said + [unlearnt_labels(unlearnt)] * bool(unlearnt)


def _as_text(actual: Any) -> str | None:
    """None for what can be no label, and no list of labels."""
    if type(actual) is list:
        is_plain = all(type(each) in (str, int) for each in actual)
        return json.dumps([*map(str, actual)]) if is_plain else None
    if isinstance(actual, str):
        return actual
    return json.dumps(actual) if isinstance(actual, int | float) else None
