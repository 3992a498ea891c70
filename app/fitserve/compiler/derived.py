"""Puts a derivation before a compiled model, and proves that the whole answers as its parts do."""

from dataclasses import replace

import numpy as np

from fitserve.compiler.compile import Compiled
from fitserve.compiler.edges import make_probes
from fitserve.compiler.proof import differences
from fitserve.errors import CannotCompile
from fitserve.schema.columns import Schema
from fitserve.schema.validator import Validator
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
    singly = [scorer.one(row) for row in zip(*(values.tolist() for values in some), strict=True)]
    unit = max(1.0, float(np.median(np.abs(expected))))
    for found in (scorer.many(some), np.array(singly)):
        if differences(found, expected, unit).max() > plan.tolerance:
            raise CannotCompile("The derived columns changed as they were compiled.")
    probes = make_probes(inputs, columns, lambda rows: model.scorer.many(derivation.many(rows)))
    if plan.intervals:
        rows = Validator(inputs).records([probe.row for probe in probes], fill=True).columns
        sizes = model.scorer.error_sizes(derivation.many(rows)).tolist()
        probes = tuple(
            probe.model_copy(update={"error_size": size})
            for probe, size in zip(probes, sizes, strict=True)
        )
    return replace(model, files=files, scorer=scorer, plan=plan, probes=probes)
