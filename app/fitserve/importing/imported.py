"""Describes a model that has passed its checks, compiled or not, for publishing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from fitserve.checks import Finding
from fitserve.compiler.compile import Proven
from fitserve.compiler.frames import Form
from fitserve.errors import UsageError, listed, quoted
from fitserve.evaluation.labels import LabelReader
from fitserve.importing.data import Data
from fitserve.importing.rows import Accepted
from fitserve.publishing.model import TrainedModel
from fitserve.report.evidence import Evidence
from fitserve.report.wording import counted, percent
from fitserve.store.manifest import Dropped, Label, ModelCard, Scores
from fitserve.tables.keys import row_key
from fitserve.tables.names import names_entity

LIBRARIES = {"XGB": "XGBoost", "LGBM": "LightGBM", "CatBoost": "CatBoost"}
"""By how their classes' names begin."""


@dataclass(frozen=True, kw_only=True)
class Imported:
    """`pipeline` is the object to save beside the plan, if this Python has it."""

    proven: Proven
    rows: Accepted
    form: Form
    estimator: str
    """The name of its last step's class."""
    classes: tuple[Label, ...] | None
    notes: list[Finding]
    libraries: Mapping[str, str]
    pipeline: Any = None
    compiled: bool = True
    example: dict[str, Any] = field(default_factory=dict)


def described(imported: Imported, data: Data, target: str | None, key: str | None) -> TrainedModel:
    rows, classes, decision = imported.rows, imported.classes, imported.proven.decision
    notes = [*data.table.notes, *rows.notes]
    if imported.form == "array":
        message = (
            "The pipeline was fitted without column names, so it takes the data's columns in their "
            f"order: {listed(rows.schema.names)}. Check that this was the order in fitting."
        )
        notes.append(Finding("unnamed_columns", message))
    notes += imported.notes
    unread = [name for name in rows.schema.ignored if name != target]
    if key is not None and key not in unread:
        raise UsageError(f"{quoted(key)} is an input or the target, so it cannot be the --id.")
    labels = {
        name: [data.table.columns[name][row] for row in rows.positions]
        for name in ([target] if target else unread)
        if name in data.table.columns
    }
    truth = None
    if target is not None:
        truth, message = _checked(imported, target, LabelReader(classes).read(labels[target]))
        notes.append(Finding("score_on_data", message, target))
    card = ModelCard(
        task_name="classification" if classes else "regression",
        target=target,
        rows=len(rows.positions),
        estimator=_in_words(imported.estimator),
        compiled=imported.compiled,
        inputs=rows.schema,
        key=key or row_key(data.table, [*filter(names_entity, unread)]),
        dropped=tuple(Dropped(name=n, reason="the pipeline does not read it") for n in unread),
        classes=classes,
        positive_class=classes[decision.positive] if classes and len(classes) == 2 else None,
        threshold=decision.threshold,
        strict_threshold=decision.strict,
        scores=Scores(method="no rows known to be unseen, as the model was imported", metrics={}),
        example=imported.example,
    )
    return TrainedModel(
        imported.pipeline,
        card,
        Evidence(columns=rows.columns, truth=truth, notes=tuple(notes)),
        compiled=imported.proven,
        libraries=imported.libraries,
        labels=labels,
    )


def ignored(data: Data, names: list[str], headings: Mapping[str, str]) -> tuple[str, ...]:
    """The data's columns and the model's inputs that no step reads."""
    read = {*headings, *headings.values()}
    return tuple(name for name in dict.fromkeys([*data.table.columns, *names]) if name not in read)


def _checked(imported: Imported, target: str, truth: Any) -> tuple[NDArray[Any] | None, str]:
    """Each row's class index or value, if all have one, and a note on how the model does."""
    classes, proven, known = imported.classes, imported.proven, np.isfinite(truth)
    if known.sum() < max(2, len(truth) / 2):
        kind = f"one of the model's classes, {listed(map(str, classes))}" if classes else "a number"
        return None, f"No score was taken: in too few rows is {quoted(target)} {kind}."
    answers, predicted = proven.scorer.predict(imported.rows.columns, proven.decision)
    if classes:
        usual = percent(np.bincount(truth[known].astype(np.intp)).max() / known.sum())
        right = percent((predicted == truth)[known].mean())
        score = f"is right on {right}, and the commonest class on {usual}, of"
    else:
        score = f"has an R² of {r2_score(truth[known], answers[known, 0]):.3f} on"
    note = (
        f"The model {score} the data's {counted(int(known.sum()), 'labelled row')}. It may have "
        "been fitted on them, so this is no measure of how it does on new rows."
    )
    return truth.astype(np.intp if classes else np.float64) if known.all() else None, note


def _in_words(name: str) -> str:
    start = next(filter(name.startswith, LIBRARIES), "")
    words = re.findall(r"[A-Z][a-z]+|[A-Z]+(?![a-z])", name.removeprefix(start)) or [name]
    plain = [word if word.isupper() else word.lower() for word in words]
    return " ".join(["an imported", *([LIBRARIES[start]] if start else []), *plain])
