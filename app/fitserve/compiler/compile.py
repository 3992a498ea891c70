"""Turns a fitted pipeline into a plan, and proves that the plan gives the pipeline's answers."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fitserve.compiler.assembly import assemble
from fitserve.compiler.builder import Block, Builder, Given
from fitserve.compiler.dispatch import predict, steps_of
from fitserve.compiler.frames import Feed
from fitserve.compiler.probes import make_probes
from fitserve.compiler.proof import Proof, Reference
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
    pipeline: Any, schema: Schema, columns: Columns, reference: Reference | None = None
) -> Compiled:
    """Compile and prove on `columns` and on edge rows, or raise CannotCompile.

    With no `reference`, the plan is held to the pipeline itself, on what `to_frame` gives.
    """
    if reference is None:
        fitted_on = getattr(steps_of(pipeline)[0], "feature_names_in_", schema.names)
        feed = replace(Feed.of(schema), names=tuple(fitted_on))
        reference = Reference(pipeline, feed, feed.values(schema, columns))
    feed, values = reference.feed, reference.values
    # An input that the schema lacks is one that no step reads.
    positions = dict.fromkeys(feed.names, -1) | {name: at for at, name in enumerate(schema.names)}
    builder = Builder(
        len(schema.columns),
        {positions[name]: list(own) for name, own in feed.levels.items()},
        [positions[name] for name in feed.float32],
    )
    block = Block([Given(positions[name]) for name in feed.names])
    with warnings.catch_warnings():
        # scikit-learn warns of the unseen categories and extremes that it is shown on purpose.
        warnings.simplefilter("ignore")
        prediction = predict(builder, pipeline, block)
        settle_ties(builder, lambda: feed.chunks(values))
        plan = assemble(builder, prediction, columns)
        # What is proven is what a server will read back.
        plan = Plan.from_files(files := plan.to_files())
        scorer = Scorer(schema, plan)
        decision = builder.decision(prediction)
        proof = Proof(reference, schema, plan, scorer, decision)
        largest_error = proof.run(columns)
        probes = make_probes(schema, columns, proof.safe_answers)
        return Compiled(files, scorer, probes, largest_error, decision, plan)
