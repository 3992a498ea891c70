"""Turns a fitted pipeline into a plan, and proves that the plan gives the pipeline's answers."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitserve.compiler.builder import Block, Builder, Given, Prediction, numbers_of
from fitserve.compiler.dispatch import predict, steps_of
from fitserve.compiler.domains import Domains
from fitserve.compiler.edges import with_error_sizes
from fitserve.compiler.frames import Feed
from fitserve.compiler.proof import Proof, Reference, differences
from fitserve.errors import CannotCompile
from fitserve.schema.columns import NumberColumn, Schema
from fitserve.scoring.decision import Decision, Intervals, Quantiles
from fitserve.scoring.explanations import head_baselines
from fitserve.scoring.features import Element, Lookup, Quotient
from fitserve.scoring.functions import Function
from fitserve.scoring.heads import SmoothHead
from fitserve.scoring.plan import MOST_TOLERANCE, Outputs, Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.steps import Batch, Columns, Floats, Step, needed, renumbered
from fitserve.scoring.trees import Trees
from fitserve.store.manifest import Probe
from fitserve.store.version import AnyScorer

_CHUNK_ROWS = 20_000
_RELATIVE_MARGIN = 1e-12
_PROVEN_ROWS = 20_000
_MOST_PROVEN = 2_000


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

    With no `reference`, the plan is held to the pipeline itself, on what `to_frame` gives. Of
    many rows it takes some, spread evenly.
    """
    if reference is None:
        columns = [values[:: max(1, len(values) // _PROVEN_ROWS)] for values in columns]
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
        _settle_ties(builder, lambda: feed.chunks(values))
        domains = Domains(builder)

        def proof_of(prediction: Prediction) -> Proof:
            plan, places = _assemble(builder, prediction, columns)
            # What is proven is what a server will read back. Compressing it would take longest.
            plan, decision = (
                Plan.from_files(plan.to_files(compressed=False)),
                builder.decision(prediction),
            )
            float32 = [places[slot] for slot in builder.float32 if slot in places]
            return Proof(reference, schema, plan, Scorer(schema, plan), decision, domains, float32)

        proof = proof_of(prediction)
        if (guarded := proof.guarded(prediction, columns)) is not prediction:
            proof = proof_of(guarded)
        largest_error = proof.run(columns)
        probes, tolerance = proof.probes(columns)
    if proof.scorer.sentence_model:
        tolerance = MOST_TOLERANCE  # Each processor rounds its float32 sums in its own way.
    plan = proof.plan.model_copy(update={"tolerance": tolerance})
    return Compiled(plan.to_files(), proof.scorer, probes, largest_error, proof.decision, plan)


def _assemble(
    builder: Builder, prediction: Prediction, columns: Columns
) -> tuple[Plan, dict[int, int]]:
    """The plan of a prediction, and each slot's place there. `columns` give the average row."""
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
        if isinstance(step, SmoothHead):
            means = _means(steps, numbers_of(builder.steps, step), columns)
            step = step.model_copy(update={"means": means})
        steps[slot] = step
    plan = Plan(
        columns=builder.columns,
        steps=[
            step.model_copy(update={"sources": tuple(places[at] for at in step.sources)})
            for step in steps.values()
        ],
        outputs=outputs.model_copy(update={k: places[at] for k, at in outputs.slots().items()}),
    )
    return plan, places


def _means(steps: dict[int, Step], slots: tuple[int, ...], columns: Columns) -> Floats:
    """Each slot's mean over the rows, with all earlier heads at their baselines."""
    totals, rows = np.zeros(len(slots)), len(columns[0])
    for start in range(0, rows, _CHUNK_ROWS):
        chunk = [column[start : start + _CHUNK_ROWS] for column in columns]
        batch = Batch(steps, chunk, head_baselines(steps, len(chunk[0])))
        totals += [batch.once(slot).sum() for slot in slots]
    return totals / rows


def _settle_ties(builder: Builder, chunks: Callable[[], Iterable[Any]]) -> None:
    """Settle the rows that lie on a tree's threshold after a PCA, or another inexact step.

    Histogram boosting puts thresholds on training values. After a matrix product, the side that
    such a row takes hangs on the last bit. So the threshold is moved slightly away from the row, to
    the side that keeps the library's answer. `chunks` gives the rows as the pipeline takes them.
    """
    inexact, relative = set[int](), set[int]()
    for slot, step in builder.steps.items():
        # These round in proportion to each value, where a sum does so to its largest term.
        if isinstance(step, Function | Quotient) and step.sources[0] not in inexact:
            relative.add(slot)
        # What a table gives is one of its own values.
        is_table = isinstance(step, Lookup) and step.other is not None
        is_fed_inexactly = not (is_table or inexact.isdisjoint(step.sources))
        if is_fed_inexactly or not step.exact:
            inexact.add(slot)
        if (
            is_fed_inexactly
            and isinstance(step, Trees)
            and numbers_of(builder.steps, step) == step.sources
        ):
            matrix = np.vstack([_matrix(builder.paths[step.sources], rows) for rows in chunks()])
            builder.steps[slot] = _settled(step, matrix, inexact, relative)


def _settled(head: Trees, matrix: Floats, inexact: set[int], relative: set[int]) -> Trees:
    thresholds = head.threshold.copy()
    for position, slot in enumerate(head.sources):
        values = np.sort(matrix[np.isfinite(matrix[:, position]), position])
        if slot in inexact and len(values):
            nodes = np.flatnonzero(head.input == position)
            own = thresholds[nodes]
            sizes = np.abs(own).clip(max=1e300) if slot in relative else np.abs(values).max()
            margin = _RELATIVE_MARGIN * sizes
            near = values.take(values.searchsorted(own - margin), mode="clip")
            moved = np.where(near <= own, near + margin, near - margin)
            thresholds[nodes] = np.where(np.abs(near - own) <= margin, moved, own)
    return head.model_copy(update={"threshold": thresholds})


def _matrix(path: Sequence[Any], rows: Any) -> Any:
    for step in path:
        rows = step.transform(rows)
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows, dtype=np.float64)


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
    probes = with_error_sizes(
        model.probes, schema, lambda rows: alone.scorer.many([*rows, scorer.many(rows)[:, 0]])[:, 0]
    )
    return replace(model, files=files, scorer=scorer, plan=plan, probes=probes)


def add_quantiles(model: Compiled, schema: Schema, quantiles: Quantiles) -> Compiled:
    """These intervals scale with the prediction itself."""
    outputs = model.plan.outputs.model_copy(update={"error_size": model.plan.outputs.answers})
    files = model.plan.model_copy(update={"outputs": outputs, "intervals": quantiles}).to_files()
    plan = Plan.from_files(files)
    probes = tuple(own.model_copy(update={"error_size": own.answer[0]}) for own in model.probes)
    return replace(model, files=files, scorer=Scorer(schema, plan), plan=plan, probes=probes)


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
