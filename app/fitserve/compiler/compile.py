"""Turns a fitted pipeline into a plan, and proves that the plan gives the pipeline's answers."""

import warnings
from dataclasses import dataclass
from typing import Any

from fitserve.compiler.assembly import assemble
from fitserve.compiler.builder import Block, Builder, Given
from fitserve.compiler.composition import steps_of
from fitserve.compiler.dispatch import predict
from fitserve.compiler.frames import Feed
from fitserve.compiler.proof import Proof
from fitserve.compiler.ties import settle_ties
from fitserve.schema.columns import Schema
from fitserve.scoring.decision import Decision
from fitserve.scoring.plan import Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.steps import Columns
from fitserve.store.manifest import Probe


@dataclass(frozen=True)
class Compiled:
    """A proven plan. `largest_error` is the largest difference that the proof met."""

    plan: Plan
    scorer: Scorer
    probes: tuple[Probe, ...]
    largest_error: float
    decision: Decision
    """The rule by which the pipeline's own `predict` chooses a class."""


def compile_pipeline(
    pipeline: Any, schema: Schema, columns: Columns, feed: Feed | None = None
) -> Compiled:
    """Compile and prove on `columns` and on edge rows, or raise CannotCompile.

    With no `feed`, the pipeline takes what `to_frame` gives.
    """
    feed = feed or Feed.of(schema)
    positions = {name: at for at, name in enumerate(schema.names)}
    builder = Builder(len(positions), {positions[name]: own for name, own in feed.levels.items()})
    fitted_on = getattr(steps_of(pipeline)[0], "feature_names_in_", feed.names)
    # An input that the schema lacks is one that no step reads.
    block = Block([Given(positions.get(name, -1)) for name in fitted_on])
    with warnings.catch_warnings():
        # scikit-learn warns of the unseen categories and extremes that it is shown on purpose.
        warnings.simplefilter("ignore")
        prediction = predict(builder, pipeline, block)
        settle_ties(builder, lambda: feed.chunks(schema, columns))
        plan = assemble(builder, prediction, columns)
        # What is proven is what a server will read back.
        plan = Plan.from_files(plan.to_files())
        scorer = Scorer(schema, plan)
        decision = builder.decision(prediction)
        proof = Proof(pipeline, feed, schema, plan, scorer, decision)
        largest_error = proof.run(columns)
        return Compiled(plan, scorer, proof.probes(columns), largest_error, decision)
