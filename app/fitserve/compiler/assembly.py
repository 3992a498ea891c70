"""Makes a plan of the steps that a builder has collected."""

from functools import partial

import numpy as np

from fitserve.compiler.builder import Builder, Prediction
from fitserve.scoring.explanations import head_baselines
from fitserve.scoring.graph import needed, renumbered
from fitserve.scoring.heads import Head
from fitserve.scoring.plan import Outputs, Plan
from fitserve.scoring.steps import Batch, Columns, Floats, Step

_CHUNK_ROWS = 20_000


def assemble(builder: Builder, prediction: Prediction, columns: Columns) -> Plan:
    """The plan of the steps that a prediction takes. `columns` give the average row."""
    outputs = Outputs(
        kind=prediction.kind,
        answers=prediction.answers,
        ranking=prediction.ranking,
        score=prediction.score,
    )
    slots = sorted(needed(builder.steps, outputs.slots().values()))
    places = renumbered(builder.columns, slots)
    steps: dict[int, Step] = {}
    for slot in list(places)[builder.columns :]:
        step = builder.steps[slot]
        if isinstance(step, Head):
            numbers = step.sources[: builder.count_numbers(step)]
            step = step.centred(partial(_means, steps, numbers, columns))
        steps[slot] = step
    return Plan(
        columns=builder.columns,
        steps=[
            step.model_copy(update={"sources": tuple(places[at] for at in step.sources)})
            for step in steps.values()
        ],
        outputs=outputs.model_copy(update={k: places[at] for k, at in outputs.slots().items()}),
        tolerance=builder.tolerance,
    )


def _means(steps: dict[int, Step], slots: tuple[int, ...], columns: Columns) -> Floats:
    """Each slot's mean over the rows, with all earlier heads at their baselines."""
    totals, rows = np.zeros(len(slots)), len(columns[0])
    for start in range(0, rows, _CHUNK_ROWS):
        chunk = [column[start : start + _CHUNK_ROWS] for column in columns]
        batch = Batch(steps, chunk, head_baselines(steps, len(chunk[0])))
        totals += [batch.once(slot).sum() for slot in slots]
    return totals / rows
