"""A model that has been proven on its data: the context of the checks, and what is published."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from fitserve.checks import Finding
from fitserve.compiler.boosters.booster import Booster
from fitserve.compiler.boosters.exports import WithOffsets
from fitserve.compiler.compile import Compiled, Proven
from fitserve.compiler.dispatch import steps_of
from fitserve.errors import UsageError, quoted
from fitserve.importing.acceptance import Accepted, exposure_in
from fitserve.importing.data import Data
from fitserve.options import ImportOptions
from fitserve.publishing.saving import TrainedModel
from fitserve.report.evidence import Evidence
from fitserve.scoring.links import Float32Link, Link
from fitserve.scoring.steps import Floats, Integers, Step
from fitserve.store.manifest import Dropped, MLflowOutput, ModelCard, Scores
from fitserve.tables.names import names_entity
from fitserve.tables.table import row_key
from fitserve.tasks import Label, Loss, Task, task_of

_LIBRARIES = {"XGB": "XGBoost", "LGBM": "LightGBM", "CatBoost": "CatBoost"}


@dataclass(frozen=True, kw_only=True)
class Imported:
    data: Data
    options: ImportOptions
    proven: Proven
    rows: Accepted
    estimator: str
    """The name of its last step's class."""
    classes: tuple[Label, ...] | None
    libraries: Mapping[str, str]
    pipeline: Any = None
    """The object to save beside the plan, if this Python has it."""
    booster: Booster | None = None
    served_by: str | None = None
    """Of an MLflow folder, the method whose result MLflow's server gives."""
    example: dict[str, Any] = field(default_factory=dict)
    assumed: Mapping[str, Sequence[str]]
    """By the code of a note, the inputs of which something had to be assumed."""

    @cached_property
    def task(self) -> Task:
        return task_of(self.classes)

    @cached_property
    def target(self) -> str | None:
        return self.data.heading(self.options.target)

    @cached_property
    def exposure(self) -> str | None:
        return exposure_in(self.rows.schema, self.options.exposure)

    @cached_property
    def loss(self) -> Loss | None:
        """That of a count or an amount, if its class or its objective shows one."""
        saved = self.booster.saved if self.booster else {}
        model = self.pipeline.model if isinstance(self.pipeline, WithOffsets) else self.pipeline
        names = (
            self.estimator,
            getattr(steps_of(model)[-1], "loss", "") if model is not None else "",
            saved.get("loss"),
            saved.get("objective"),
            *re.findall(r"\nobjective=\w+", saved.get("text", "")),
        )
        found = re.search("poisson|gamma|tweedie", str(names).lower())
        return cast(Loss, found[0]) if found and self.task.loss else None

    @cached_property
    def unread(self) -> list[str]:
        """The data's columns that are neither inputs nor the target."""
        others = self.data.table.columns.keys() - {self.target}
        return [name for name in self.rows.schema.ignored if name in others]

    @cached_property
    def steps(self) -> dict[int, Step]:
        return self.proven.plan.by_slot() if isinstance(self.proven, Compiled) else {}

    @cached_property
    def link(self) -> str:
        """What turns a booster's margins into its answers."""
        links = (step for step in self.steps.values() if isinstance(step, Link | Float32Link))
        return next((step.function for step in links), "identity")

    @cached_property
    def answers(self) -> tuple[Floats, Integers]:
        return self.proven.scorer.predict(self.rows.columns, self.proven.decision)

    def cells(self, heading: str) -> list[str | None]:
        return [*self.data.table.columns[heading].take(np.array(self.rows.positions))]

    def truth(self, heading: str) -> Floats:
        """A column read as the model's classes or values. NaN where a row has none."""
        return self.task.reader().read(self.cells(heading))


def described(imported: Imported, findings: Sequence[Finding]) -> TrainedModel:
    rows, decision = imported.rows, imported.proven.decision
    data, target, task, truth = imported.data, imported.target, imported.task, None
    unread = [name for name in rows.schema.ignored if name != target]
    if (key := data.heading(imported.options.id)) is not None and key not in unread:
        raise UsageError(f"{quoted(key)} is an input or the target, so it cannot be the --id.")
    if target and np.isfinite(labels := imported.truth(target)).all():
        truth = labels.astype(task.dtype)
    _check_proportional(imported)
    card = ModelCard(
        task_name=task.name,
        target=target,
        loss=imported.loss,
        exposure=imported.exposure,
        rows=len(rows.positions),
        estimator=_in_words(imported.estimator),
        compiled=isinstance(imported.proven, Compiled),
        inputs=rows.schema,
        key=key or row_key(data.table, [*filter(names_entity, unread)]),
        dropped=tuple(Dropped(name=n, reason="the pipeline does not read it") for n in unread),
        classes=imported.classes,
        positive_class=task.label(decision.positive) if task.takes_threshold else None,
        threshold=decision.threshold,
        strict_threshold=decision.strict,
        scores=Scores(method="no rows known to be unseen, as the model was imported", metrics={}),
        example=imported.example,
        mlflow_output=_mlflow_output(imported),
    )
    notes = (*data.table.notes, *(each for each in findings if each.action == "note"))
    return TrainedModel(
        imported.pipeline,
        card,
        Evidence(columns=rows.columns, truth=truth, notes=notes),
        compiled=imported.proven,
        libraries=imported.libraries,
        findings=[each for each in findings if each.action == "hold back"],
    )


def _check_proportional(imported: Imported) -> None:
    if (name := imported.exposure) is None:
        return
    pairs = zip(imported.rows.schema.names, imported.rows.columns, strict=True)
    halved = imported.proven.scorer.many([own / 2 if n == name else own for n, own in pairs])
    if not np.allclose(2 * halved, imported.answers[0], rtol=1e-6, atol=0, equal_nan=True):
        raise UsageError(
            f"The model reads {quoted(name)} as a feature, so its predictions cannot be "
            "proportional to it. Fit it without that column, or leave out --exposure."
        )


def ignored(data: Data, names: list[str], headings: Mapping[str, str]) -> tuple[str, ...]:
    """The data's columns and the model's inputs that no step reads."""
    read = {*headings, *headings.values()}
    return tuple(name for name in dict.fromkeys([*data.table.columns, *names]) if name not in read)


def library_name(estimator: str) -> str:
    return _LIBRARIES.get(_prefix(estimator), "scikit-learn")


def _prefix(estimator: str) -> str:
    """How a booster's class name begins. Empty for any other."""
    return next(filter(estimator.startswith, _LIBRARIES), "")


def _in_words(name: str) -> str:
    start = _prefix(name)
    words = re.findall(r"[A-Z][a-z]+|[A-Z]+(?![a-z])", name.removeprefix(start)) or [name]
    plain = [word if word.isupper() else word.lower() for word in words]
    return " ".join(filter(None, ["an imported", _LIBRARIES.get(start), *plain]))


def _mlflow_output(imported: Imported) -> MLflowOutput | None:
    """What MLflow's server answers, where that is not each row's class or value."""
    method, width, link = imported.served_by, imported.task.width, imported.link
    objective = imported.booster and imported.booster.saved.get("objective", {}).get("name")
    if method == "CatBoost.predict" and (width > 1 or link == "exp"):
        return "margins"
    if method == "CatBoostClassifier.predict" and width > 2:
        return "nested_labels"
    if method == "Booster.predict" and width > 1 and objective != "multi:softmax":
        return "probabilities" if width > 2 or link == "softmax" else "probability"
    outputs: dict[Any, MLflowOutput] = {
        "predict_proba": "probabilities",
        "predict_log_proba": "log_probabilities",
    }
    return outputs.get(method) if imported.proven.scorer.has_probabilities else None
