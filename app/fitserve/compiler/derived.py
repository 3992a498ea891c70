"""Puts a derivation before a compiled model, and proves that the whole answers as its parts do."""

from dataclasses import replace

from fitserve.compiler.compile import Compiled
from fitserve.compiler.edges import make_probes, with_error_sizes
from fitserve.compiler.proof import differences, one_by_one, unit_of
from fitserve.errors import CannotCompile
from fitserve.schema.columns import Schema
from fitserve.scoring.derivation import Derivation
from fitserve.scoring.plan import Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.steps import Columns

_MOST_PROVEN = 500


def with_derivation(
    model: Compiled, inputs: Schema, derivation: Derivation, columns: Columns
) -> Compiled:
    """The model for requests of these `inputs`. It was compiled for the derivation's features."""
    files = model.plan.model_copy(update={"derivation": derivation}).to_files()
    scorer = Scorer(inputs, plan := Plan.from_files(files))
    some = [values[:: len(values) // _MOST_PROVEN + 1] for values in columns]
    expected = model.scorer.many(derivation.many(some))
    for found in (scorer.many(some), one_by_one(scorer, some)):
        if differences(found, expected, unit_of(expected)).max() > plan.tolerance:
            raise CannotCompile("The derived columns changed as they were compiled.")
    probes = make_probes(inputs, columns, lambda rows: model.scorer.many(derivation.many(rows)))
    if plan.intervals:
        probes = with_error_sizes(
            probes, inputs, lambda rows: model.scorer.error_sizes(derivation.many(rows))
        )
    return replace(model, files=files, scorer=scorer, plan=plan, probes=probes)
