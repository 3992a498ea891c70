"""Turns a fitted pipeline into a plan, and proves that the plan gives the pipeline's answers."""

import warnings
from collections.abc import Mapping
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
from fitserve.store.version import AnyScorer


@dataclass(frozen=True)
class Proven:
    """A model's files, ready to be saved. `largest_error` is the largest difference met."""

    files: Mapping[str, bytes]
    scorer: AnyScorer
    probes: tuple[Probe, ...]
    largest_error: float
    decision: Decision
    """The rule by which the pipeline's own `predict` chooses a class."""


@dataclass(frozen=True)
class Compiled(Proven):
    scorer: Scorer
    plan: Plan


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
        plan = Plan.from_files(files := plan.to_files())
        scorer = Scorer(schema, plan)
        decision = builder.decision(prediction)
        proof = Proof(pipeline, feed, schema, plan, scorer, decision)
        largest_error = proof.run(columns)
        return Compiled(files, scorer, proof.probes(columns), largest_error, decision, plan)
