"""Asks the live version about a new version's rows, and checks that their labels mean the same."""

import math
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import quoted
from fitserve.evaluation.intervals import Dependence, left_out, margin_of, units_of
from fitserve.evaluation.metrics import Floats, Integers, Scored, auc, rank_correlation
from fitserve.report.findings import Evidence
from fitserve.schema.validator import Validator
from fitserve.store.manifest import Manifest
from fitserve.store.version import Version

_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_FALSE_ALARMS = 0.002
"""How often a live version that merely guesses may be taken for one that is worse than chance."""
OTHER_SCALE = 4
"""Numbers that have grown or shrunk so many times are taken to be in another unit."""


@dataclass(frozen=True)
class Replay:
    """The live version's answers for some of the new version's rows."""

    rows: Integers
    live: Scored
    dependence: Dependence
    keys: NDArray[Any]
    """Each row's group, or its place in time."""


def replay(live: Version, new: Manifest, evidence: Evidence, rows: Integers) -> Replay | None:
    """For a sample of these rows, less any that the live version refuses. None if none is left."""
    assert evidence.truth is not None
    schema, validation = live.manifest.inputs, new.scores.validation
    most = min(_MOST_ROWS, _MOST_CELLS // len(schema.columns))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
    cells: dict[str, Any] = {
        column.name: list(map(column.show, values[rows].tolist()))
        for column, values in zip(new.inputs.columns, evidence.columns, strict=True)
    }
    dependence, keys = validation.dependence if validation else None, rows
    if validation and validation.column and evidence.groups is not None:
        groups = cells[validation.column] = [evidence.groups[row] for row in rows]
        keys = np.unique([group or "" for group in groups], return_inverse=True)[1]
    elif validation and validation.column in new.inputs.names:
        keys = evidence.columns[new.inputs.names.index(validation.column)][rows]
    asked = {name: cells.get(name, [None] * len(rows)) for name in schema.names}
    batch = Validator(schema).columns(asked, fill=True, keep_going=True)
    taken = np.setdiff1d(np.arange(len(rows)), [problem.row or 0 for problem in batch.problems])
    if len(taken) < 2:
        return None
    columns = [values[taken] for values in batch.columns]
    answers, chosen = live.scorer.predict(columns, live.manifest.decision)
    predicted = chosen if new.classes else answers[:, 0]
    scored = Scored(evidence.truth[rows[taken]], answers, predicted)
    return Replay(rows[taken], scored, dependence, keys[taken])


def changed_labels(asked: Replay, new: Manifest) -> str | None:
    """Why the labels cannot mean what they did. A version that has decayed is only near chance."""
    truth, answers = asked.live.truth, asked.live.answers
    units = units_of(asked.keys, asked.dependence)
    if new.classes is None:
        if _is_reversed(truth > np.median(truth), answers[:, 0], units, 1):
            return (
                "the live version is clearly worse than chance on the new labels, as if their "
                "order were reversed"
            )
        return _rescaled(truth, answers[:, 0])
    members = {index: np.flatnonzero(truth == index) for index in np.unique(truth).tolist()}
    means = {index: answers[rows].mean(axis=0) for index, rows in members.items()}
    for one, other in combinations(members, 2):
        if means[one][one] - means[one][other] >= means[other][one] - means[other][other]:
            continue
        rows = np.concatenate([members[one], members[other]])
        lead = answers[rows, one] - answers[rows, other]
        if _is_reversed(truth[rows] == one, lead, units[rows], math.comb(len(members), 2)):
            first, second = (quoted(str(new.classes[index])) for index in (one, other))
            return (
                f"the live version is clearly worse than chance on the new labels, as if {first} "
                f"and {second} were swapped"
            )
    return None


def _is_reversed(hits: NDArray[np.bool_], scores: Floats, units: Integers, tests: int) -> bool:
    """Whether misses outscore hits by more than luck, in one of so many tests."""
    if not 0 < hits.sum() < len(hits):
        return False
    area, influence = auc(hits, scores)
    by_chance = math.sqrt((len(hits) + 1) / (12 * hits.sum() * (~hits).sum()))
    units = np.unique(units, return_inverse=True)[1]
    error = max(by_chance, margin_of(left_out(area, influence, units)) / 1.96)
    return (area - 0.5) / error < NormalDist().inv_cdf(_FALSE_ALARMS / tests)


@np.errstate(all="ignore")
def _rescaled(truth: Floats, predicted: Floats) -> str | None:
    """Labels that the live version still ranks well, at many times its size, changed their unit."""
    ratio = np.abs(truth).mean() / np.abs(predicted).mean()
    if 1 / OTHER_SCALE < ratio < OTHER_SCALE or rank_correlation(truth, predicted) < 0.5:
        return None
    return (
        f"the new labels are {ratio:.3g} times the size of the live version's answers, as if they "
        "were in another unit"
    )
