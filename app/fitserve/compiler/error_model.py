"""Adds to a regression's plan a second model, which says how large each row's error may be."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitserve.compiler.compile import Compiled, compile_pipeline
from fitserve.compiler.proof import differences
from fitserve.errors import CannotCompile
from fitserve.schema.columns import NumberColumn, Schema
from fitserve.schema.validator import Validator
from fitserve.scoring.features import Element
from fitserve.scoring.intervals import Intervals
from fitserve.scoring.plan import Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.steps import Columns, Floats

_MOST_PROVEN = 2_000


def with_prediction(schema: Schema, predicted: Floats) -> Schema:
    """What a model of errors reads: the columns, and last the prediction."""
    name = "_" * max(map(len, schema.names)) + "prediction"
    last = NumberColumn(name=name, low=predicted.min(), high=predicted.max())
    return Schema(columns=(*schema.columns, last))


def add_error_model(
    model: Compiled, schema: Schema, columns: Columns, errors: Any, intervals: Intervals
) -> Compiled:
    """`errors` is a fitted pipeline. It is proven on its own, and then as a part of the plan."""
    columns = [values[:: len(values) // _MOST_PROVEN + 1] for values in columns]
    predicted = model.scorer.many(columns)[:, 0]
    alone = compile_pipeline(errors, with_prediction(schema, predicted), [*columns, predicted])
    plan = Plan.from_files(files := _joined(model.plan, alone.plan, intervals).to_files())
    scorer = Scorer(schema, plan)
    expected = alone.scorer.many([*columns, predicted])
    if differences(scorer.error_sizes(columns)[:, None], expected).max() > plan.tolerance:
        raise CannotCompile("The intervals changed as they were compiled, so nothing was saved.")
    made_up = Validator(schema).records([probe.row for probe in model.probes], fill=True).columns
    sizes = np.ravel(alone.scorer.many([*made_up, scorer.many(made_up)[:, 0]])).tolist()
    probes = tuple(
        probe.model_copy(update={"error_size": size})
        for probe, size in zip(model.probes, sizes, strict=True)
    )
    return replace(model, files=files, scorer=scorer, plan=plan, probes=probes)


def _joined(model: Plan, errors: Plan, intervals: Intervals) -> Plan:
    """The second plan's last column becomes a step that reads the first one's answer."""

    def moved(slot: int) -> int:
        return slot if slot < model.columns else slot + len(model.steps)

    steps = [
        *model.steps,
        Element(sources=(model.outputs.answers,), position=0),
        *(s.model_copy(update={"sources": tuple(map(moved, s.sources))}) for s in errors.steps),
    ]
    outputs = model.outputs.model_copy(update={"error_size": moved(errors.outputs.answers)})
    return model.model_copy(update={"steps": (*steps,), "outputs": outputs, "intervals": intervals})
