"""The candidates of a large table, and their fitter, which fits each once and in little memory.

So many rows leave nothing to tune but the rounds of boosting, which stops by itself. The fits take
turns in this process, where boosting has all the cores and no copy of the table is sent anywhere.
"""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from fitserve.compiler.frames import to_frame
from fitserve.progress import Progress, bar
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset, Positions
from fitserve.training.recipe.sections import Recipe
from fitserve.training.selection.candidates import Candidate, Family, families
from fitserve.training.selection.estimators import learners
from fitserve.training.selection.fitting import Fitted, Fitter, Terms
from fitserve.training.selection.members import (
    Boosting,
    EveryValue,
    ExtraTrees,
    Network,
    members,
    share_of_events,
)
from fitserve.training.validation.splitters import Fold, sample_rows

_LARGE_ROWS, _LARGE_CELLS = 100_000, 2_000_000
_MOST_TREES = 1_200
_LEAST_ROUNDS = 150
_PATIENCE = 2
"""The rounds that may pass with no gain, times the learning rate."""
_THOROUGH = 4
_LEAST_PASSES, _MOST_PASSES = 600_000, 5_000_000
_LEAST_EPOCHS = 4
_BATCHES = 128, 512
_BINS = 64
_FOREST_ROWS, _LINEAR_ROWS = 100_000, 300_000
_MOST_ANSWERS = 30_000_000
_ENCODED_CELLS, _CHUNK_CELLS = 6_000_000, 2_000_000


def is_large(data: Dataset) -> bool:
    """Whether one held-out part tells as much as folds would, or they would cost too much."""
    is_costly = len(data) * len(data.columns) * data.task.outputs >= _LARGE_CELLS
    return len(data) >= _LARGE_ROWS / (2 if is_costly else 1)


@dataclass(frozen=True, eq=False)
class LargeBoosting(Boosting):
    stops_early: bool = True
    """Whether its iterations are only a bound, and it ends when held-out rows gain no more."""

    def estimator(self, data: Dataset, rows: int) -> Any:
        model = super().estimator(data, rows)
        if self.small_leaves:
            return model
        least = max(model.min_samples_leaf, min(100, rows // 5_000))
        penalty = max(model.l2_regularization, 10)
        return model.set_params(min_samples_leaf=least, l2_regularization=penalty)


@dataclass(frozen=True, eq=False)
class LargeNetwork(Network):
    def estimator(self, data: Dataset, rows: int) -> Any:
        size = int(np.clip(self.passes // 5_000, *_BATCHES))
        return super().estimator(data, rows).set_params(batch_size=size, dropout=0)


def large_families(data: Dataset, recipe: Recipe) -> list[Family]:
    """Only a text's penalty is still tuned, and the settings that a recipe's model leaves open."""
    usual = families(data, recipe.features, recipe.model)
    if recipe.model.kind != "auto":
        return usual
    has_text, work = bool(data.of_type("text")), _THOROUGH if recipe.effort == "thorough" else 1
    # Of each kind of member the first family is the strongest on many rows.
    more = members(data, recipe.features, recipe.model, "normal")
    own: dict[Any, Any] = {type(each[0]): each[len(each) // 2] for each in reversed(more)}
    found: list[Candidate] = []
    if Boosting in own:
        found.append(_boosting(own[Boosting], data, work))
    if recipe.effort != "quick" or not found:
        passes = work * min(_LEAST_PASSES + 3 * len(data) // 2, _MOST_PASSES) * (1 if found else 2)
        others = [EveryValue] if found else [ExtraTrees]
        found += [_network(own[Network], data, passes)] if Network in own else []
        found += [own[kind] for kind in others if kind in own]
    linear = [each for each in usual if each[0].is_linear]
    linear = linear if has_text else [(each[(len(each) - 1) // 2],) for each in linear]
    return [*((candidate,) for candidate in found), *linear]


def _boosting(usual: Boosting, data: Dataset, work: int) -> LargeBoosting:
    """More rows bear larger trees and longer steps, so the rounds stay about as many."""
    size = math.sqrt(len(data) * share_of_events(data))
    leaves = int(np.clip(size / 8, 12, 63))
    most = max(_LEAST_ROUNDS, work * _MOST_TREES // data.task.outputs)
    rate = max(np.clip(size / 4_500, 0.1, 0.2) / math.sqrt(work), 30 / most)
    settings = {"leaves": leaves, "iterations": most, "learning_rate": round(float(rate), 2)}
    model = usual.model.model_copy(update=settings)
    return replace(LargeBoosting(**vars(usual)), model=model, most=most, depth=usual.depth + 1)


def _network(usual: Network, data: Dataset, passes: int) -> Network:
    passes = round(passes / (1 + len(data.columns) / 200))
    epochs = max(_LEAST_EPOCHS, passes // len(data))
    model = usual.model.model_copy(update={"iterations": epochs})
    return LargeNetwork(usual.features, model, passes=passes, bins=_BINS)


class LargeFitter(Fitter):
    """It keeps each fit. Boosting stops by the test rows of the `choosing` fold."""

    def __init__(self, data: Dataset, choosing: Fold, recipe: Recipe, progress: Progress) -> None:
        super().__init__(data)
        self._choosing, self._progress = choosing, progress
        self._may_sample = recipe.model.kind == "auto"
        self._tried: dict[tuple[Candidate, int], Fitted] = {}
        self._finished: dict[tuple[Candidate, int], Fitted] = {}
        self._rounds: dict[Candidate, int] = {}

    def count_terms(self, candidates: Sequence[Candidate]) -> None:
        """The counts of so many texts are not kept."""

    def as_fitted(self, candidate: Candidate) -> Candidate:
        if (rounds := self._rounds.get(candidate)) is None:
            return candidate
        assert isinstance(candidate, LargeBoosting)
        model = candidate.model.model_copy(update={"iterations": rounds})
        return replace(candidate, model=model, most=rounds, stops_early=False)

    def fitted(self, candidate: Candidate, rows: Positions) -> Fitted:
        if (key := (candidate, hash(rows.tobytes()))) not in self._finished:
            self._finished[key] = super().fitted(candidate, rows)
        return self._finished[key]

    def held_out(self, candidate: Candidate, fold: Fold) -> Floats:
        rates = self.answers(self.fitted(candidate, fold.train).pipeline, fold.test)
        return self.data.target.take(fold.test).exposed(rates)

    def answers(self, pipeline: Any, rows: Positions) -> Floats:
        answers, task = learners(self.data).answers, self.data.task
        with _all_cores():
            return np.concatenate([answers(pipeline, each, task) for each in self._chunks(rows)])

    def _frame_of(self, rows: Positions) -> Any:
        return to_frame(self.data.schema, [values[rows] for values in self.data.columns])

    def _chunks(self, rows: Positions) -> Iterator[Any]:
        size = 1 + _CHUNK_CELLS // len(self.data.columns)
        return (self._frame_of(rows[at : at + size]) for at in range(0, len(rows), size))

    def _fits(self, family: Family, rows: Positions, terms: Terms) -> Iterator[Fitted]:
        first, key = family[0], hash(rows.tobytes())
        if not family[1:] and (first, key) in self._tried:
            yield self._tried[first, key]
            return
        fits = super()._fits(family, self._taken(first, rows), lambda _, plain: plain)
        for candidate, fit in zip(family, fits, strict=True):
            # The next of the family goes on from this one's fit, and so changes it.
            *encoder, last = fit.pipeline.steps
            self._tried[self.as_fitted(candidate), key] = replace(
                fit, pipeline=Pipeline([*encoder, deepcopy(last)])
            )
            yield fit

    def _taken(self, candidate: Candidate, rows: Positions) -> Positions:
        """The rows that the candidate can gain from. A random share comes first, for `_encoded`."""
        most = len(rows)
        if isinstance(candidate, Network):
            most = candidate.passes // _LEAST_EPOCHS
        elif isinstance(candidate, ExtraTrees):
            most = _FOREST_ROWS
        elif self._may_sample and not candidate.trees:
            has_many_weights = self.data.of_type("text") or isinstance(candidate, EveryValue)
            most = _MOST_ANSWERS // self.data.width
            most = most if has_many_weights else min(most, _LINEAR_ROWS)
        rows = sample_rows(rows, most, self.data.target.strata)
        parts = np.split(np.random.default_rng(0).permutation(rows), [self._encoded_rows(rows)])
        return np.concatenate([np.sort(part) for part in parts]) if len(parts[1]) else rows

    def _encoded_rows(self, rows: Positions) -> int:
        return max(len(rows) // 4, _ENCODED_CELLS // len(self.data.columns))

    def _encoded(self, candidate: Candidate, rows: Positions, terms: Terms) -> tuple[Pipeline, Any]:
        """An encoder copies its rows many times, so it learns from some and reads on in parts."""
        self._progress(f"  {candidate.name(self.data)}, on {len(rows):,} rows")
        some, rest = np.split(rows, [self._encoded_rows(rows)])
        encoder, first = super()._encoded(candidate, some, terms)
        dtype = np.float32 if isinstance(candidate, Network) else np.float64
        parts = (encoder.transform(frame) for frame in self._chunks(rest))
        if sparse.issparse(first):
            return encoder, sparse.vstack([first.astype(dtype), *(p.astype(dtype) for p in parts)])
        matrix = np.empty((len(rows), first.shape[1]), dtype, order="F" if candidate.trees else "C")
        done = 0
        for part in chain([first], parts):
            matrix[done : done + len(part)] = part
            done += len(part)
        return encoder, matrix

    def _fit(
        self, candidate: Candidate, whole: Pipeline, matrix: Any, rows: Positions, **more: Any
    ) -> None:
        model = whole[-1]
        if stops_early := isinstance(candidate, LargeBoosting) and candidate.stops_early:
            held = self._choosing.test
            patience = math.ceil(_PATIENCE / model.learning_rate)
            model.set_params(early_stopping=True, n_iter_no_change=patience, tol=0)
            more["X_val"] = whole[:-1].transform(self._frame_of(held))
            more["y_val"] = self._labels[held]
            more["sample_weight_val"] = self._weights(candidate, held).get("sample_weight")
        total = model.max_iter if candidate.boosts else None
        with _all_cores(), bar(self._progress, total, lambda: getattr(model, "n_iter_", 0)):
            super()._fit(candidate, whole, matrix, rows, **more)
        if stops_early:
            self._rounds[candidate] = model.n_iter_


def _all_cores() -> Any:
    """For histogram boosting, whose threads share out whole columns and so change no sum."""
    return threadpool_limits(joblib.cpu_count(only_physical_cores=True), user_api="openmp")
