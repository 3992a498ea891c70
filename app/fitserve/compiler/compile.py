"""Turns a fitted pipeline into a plan, and proves that the plan gives the pipeline's answers."""

import warnings
from dataclasses import dataclass
from typing import Any

from fitserve.compiler.assembly import assemble, steps_of
from fitserve.compiler.builder import Block, Builder, Given
from fitserve.compiler.frames import Feed
from fitserve.compiler.proof import Proof
from fitserve.compiler.ties import settle_ties
from fitserve.schema.columns import Schema
from fitserve.scoring.features import Columns
from fitserve.scoring.plan import Plan
from fitserve.scoring.scorer import Scorer
from fitserve.store.manifest import Probe


@dataclass(frozen=True)
class Compiled:
    """A proven plan. `largest_error` is the largest difference that the proof met."""

    plan: Plan
    scorer: Scorer
    probes: tuple[Probe, ...]
    largest_error: float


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
        plan = assemble(builder, pipeline, block, columns)
        plan = settle_ties(plan, pipeline, feed.chunks(schema, columns))
        # What is proven is what a server will read back.
        plan = Plan.from_files(plan.to_files())
        scorer = Scorer(schema, plan)
        proof = Proof(pipeline, feed, schema, scorer)
        largest_error = proof.run(plan, columns)
        return Compiled(plan, scorer, proof.probes(columns), largest_error)
