"""Quick fits on a sample, by which preparation asks what a column or a structure is worth."""

import numpy as np
from numpy.typing import NDArray

from fitserve.evaluation.metrics import Floats, baseline_answers, clearly_lower, row_losses
from fitserve.training.dataset import (
    INDEPENDENT,
    Dataset,
    Positions,
    Structure,
    Target,
    TypedColumn,
    value_codes,
)
from fitserve.training.recipe.sections import FeatureSettings, ModelSettings
from fitserve.training.selection.candidates import families, quick_candidates
from fitserve.training.selection.fitting import Fitter
from fitserve.training.selection.search import affordable_rows, least_loss
from fitserve.training.validation.splitters import Fold, outsized, sample_rows, splitter_for

_MOST_ROWS = 3_000
_MOST_COLUMNS = 200
_LEAST_BLOCKS = 100
_DECISIVE_GAIN = 0.15
_MATERIAL_LOSS = 1.05


def improves_fit(
    pair: TypedColumn, others: list[TypedColumn], target: Target, structure: Structure
) -> bool:
    """Whether a column cuts a quick model's loss by so much that luck cannot be the cause."""
    others = others[:: 1 + len(others) // _MOST_COLUMNS]
    data = Dataset.of([*others, pair], target, structure)
    splitter = splitter_for(data, structure)
    rows = sample_rows(np.arange(len(data)), _size(data), target.strata)

    def loss(pairs: list[TypedColumn]) -> float:
        part = Dataset.of(pairs, target, structure)
        tried = families(part.take(rows), FeatureSettings(), ModelSettings(kind="linear"))
        # A line gets all there is to get out of words, but a number may act along a curve.
        if pair[0].type != "text":
            tried += [(each,) for each in quick_candidates(part) if each.trees]
        return least_loss(part, tried, splitter, rows)

    if others:
        without = loss(others)
    else:
        truth = target.truth[rows]
        without = row_losses(truth, baseline_answers(truth, data.width, len(truth))).mean()
    return bool(loss([*others, pair]) < (1 - _DECISIVE_GAIN) * without)


def optimism(data: Dataset, structure: Structure, *, likely: bool) -> float | None:
    """How many times the error grows from random folds to the structure's, if beyond noise.

    A structure that is `likely` from its signs needs less evidence.
    """
    rows = _sample(data, structure)
    data, structure = data.take(rows), structure.take(rows)
    pairs = zip(data.schema.columns, data.columns, strict=True)
    if not (filled := [(column, each) for column, each in pairs if column.filled(each).any()]):
        return None
    data = Dataset.of(filled, data.target)
    fitter = Fitter(data)
    cautious = _errors(fitter, splitter_for(data, structure).folds())
    usual = _errors(fitter, splitter_for(data, INDEPENDENT).folds())
    tested = telling = ~np.isnan(cautious[0])
    if likely and structure.validation.kind == "group":
        # A row that is alone in its group is scored alike either way, and only adds noise.
        assert structure.keys is not None
        telling = tested & (np.bincount(structure.keys)[structure.keys] > 1)
    worse, better = (min(each, key=lambda e: e[telling].sum()) for each in (cautious, usual))

    def ratio(rows: NDArray[np.bool_]) -> float:
        return float(worse[rows].sum() / max(better[rows].sum(), np.finfo(float).eps))

    is_real = ratio(telling) > _MATERIAL_LOSS and clearly_lower(
        better[telling], worse[telling], errors=2 if likely else 3
    )
    return ratio(tested) if is_real else None


def _errors(fitter: Fitter, folds: list[Fold]) -> list[Floats]:
    """For each quick candidate, each row's error, or NaN where it was never held out.

    It is the Brier score or the absolute error, which a few rows cannot swamp.
    """
    data, found = fitter.data, []
    truth = data.target.truth
    wanted = np.eye(data.width)[truth] if data.target.classes else truth[:, np.newaxis]
    for candidate in quick_candidates(data):
        errors = np.full(len(data), np.nan)
        for fold in folds:
            misses = fitter.held_out(candidate, fold) - wanted[fold.test]
            errors[fold.test] = (misses**2 if data.target.classes else abs(misses)).sum(axis=1)
        found.append(errors)
    return found


def _sample(data: Dataset, structure: Structure) -> Positions:
    """Whole groups or stretches of time, since it is a row's neighbours that give it away."""
    assert structure.keys is not None
    size, blocks = _size(data), structure.keys
    rows = np.arange(len(data))
    if structure.validation.kind == "group":
        # Holding out all guests at once would show only that they are unlike the customers.
        rows = rows[~outsized(blocks)]
        blocks = value_codes(blocks[rows])
    if len(rows) <= size:
        return rows
    if structure.validation.kind == "time":
        blocks = np.argsort(np.argsort(blocks, kind="stable")) * _LEAST_BLOCKS // size
    count = blocks.max() + 1
    wanted = max(_LEAST_BLOCKS, count * size // len(rows))
    rows = rows[np.isin(blocks, np.linspace(0, count - 1, wanted).round())]
    return sample_rows(rows, size, data.target.strata)


def _size(data: Dataset) -> int:
    return min(_MOST_ROWS, affordable_rows(data))
