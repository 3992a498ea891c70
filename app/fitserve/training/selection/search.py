"""Chooses among candidates by cross-validation, and again within each fold that is scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitserve.options import Effort
from fitserve.report.evidence import CandidateScore
from fitserve.tasks.metrics import Floats, clearly_lower
from fitserve.training.dataset import Dataset, Positions, Target
from fitserve.training.recipe.sections import Recipe
from fitserve.training.selection.blends import Blend, best_blend, weighed
from fitserve.training.selection.candidates import Family, families
from fitserve.training.selection.estimators import learners
from fitserve.training.selection.fitting import Fitter
from fitserve.training.selection.large import is_large, large_families
from fitserve.training.selection.members import members, share_of_events
from fitserve.training.selection.workers import Workers
from fitserve.training.validation.splitters import Fold, Splitter, sample_rows

_MOST_ROWS = 10_000
_MOST_CELLS = 250_000
_MOST_CHARACTERS = 1_000_000
_LEAST_ROWS = 500
_MANY_ANSWERS = 50_000
_TIMES_THE_ROWS = {"normal": 2, "thorough": 10}
_PLENTY_OF_ANSWERS = 3_000
_LEAST_EVENTS = 0.4


@dataclass(frozen=True)
class Trials:
    """What to try, on how many rows at most, and whether to blend it."""

    families: Sequence[Family]
    rows: int
    blends: bool = False
    effort: Effort = "normal"

    @classmethod
    def of(cls, data: Dataset, recipe: Recipe) -> "Trials":
        if is_large(data):
            tried = large_families(data, recipe)
            blends = recipe.model.kind == "auto" and not tried[0][0].is_linear
            return cls(tried, len(data), blends and recipe.effort != "quick", recipe.effort)
        usual = families(data, recipe.features, recipe.model)
        more = members(data, recipe.features, recipe.model, recipe.effort)
        rows = affordable_rows(data)
        if recipe.effort != "quick" and (more or not usual[0][0].has_chances):
            # Weights and a temperature suit only models that have seen about as many rows.
            rows = max(rows, _rows_within(data, _TIMES_THE_ROWS[recipe.effort]))
        rows = round(rows / max(share_of_events(data), _LEAST_EVENTS))
        if not more:
            return cls(usual, rows)
        linear = [family for family in usual if family[0].is_linear]
        return cls([*more, *linear], rows, blends=True, effort=recipe.effort)

    def are_long(self, data: Dataset) -> bool:
        """Whether to share the fits out among processes. A large table's would each copy it."""
        return not is_large(data) and (self.blends or len(data) * data.width > _MANY_ANSWERS)


@dataclass(frozen=True)
class Choice:
    """The winner, and how the best of each family did."""

    model: Blend
    leaderboard: tuple[CandidateScore, ...] = ()


@dataclass(frozen=True)
class _Result:
    """A model's answers and losses for the test rows of some folds, laid end to end."""

    model: Blend
    answers: Floats
    losses: Floats

    @classmethod
    def of(cls, model: Blend, answers: Sequence[Floats], tested: Target) -> "_Result":
        return cls(model, blended := model.answers(answers), tested.losses(blended))

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def optimism(self, data: Dataset) -> float:
        """What a row's loss gains from weights fitted on these very rows."""
        fitted = len(self.model.members) - 1 + (self.model.sharpness is not None)
        return fitted * learners(data).optimism(self.loss) / len(self.losses)


class _Search:
    """One family's fits, made only as far as is asked. Folds that train alike share theirs."""

    def __init__(self, fitter: Fitter, family: Family, folds: Sequence[Fold]) -> None:
        self._family, self._fitter, self._data = family, fitter, fitter.data
        sharing: dict[bytes, list[Fold]] = defaultdict(list)
        for fold in folds:
            sharing[fold.train.tobytes()].append(fold)
        self._tested = {
            key: np.unique(np.concatenate([fold.test for fold in alike]))
            for key, alike in sharing.items()
        }
        self._paths = {
            key: fitter.path(family, alike[0].train, self._tested[key])
            for key, alike in sharing.items()
        }
        self._answers: dict[bytes, list[Floats]] = defaultdict(list)

    def best(self, folds: Sequence[Fold]) -> _Result:
        """Go up the family while it pays on these folds."""
        results: list[_Result] = []
        tested, data = self._data.target.take(_tested(folds)), self._data
        for step, candidate in enumerate(self._family):
            answers = np.concatenate([self._answered(step, fold) for fold in folds])
            alone = Blend((self._fitter.as_fitted(candidate),))
            model = alone if candidate.has_chances else weighed({candidate: answers}, tested, data)
            results.append(_Result.of(model, [answers], tested))
            if step and results[-1].loss > (1 - candidate.least_gain) * results[-2].loss:
                break
        return min(results, key=lambda result: result.loss)

    def _answered(self, step: int, fold: Fold) -> Floats:
        key = fold.train.tobytes()
        tested, steps = self._tested[key], self._answers[key]
        if step == len(steps):
            steps.append(next(self._paths[key]))
        return steps[step][np.searchsorted(tested, fold.test)]


def choose(
    fitter: Fitter,
    trials: Trials,
    splitter: Splitter,
    rows: Positions,
    outer: Sequence[int | None],
    workers: Workers,
) -> list[Choice]:
    """One choice for each of `outer`: a fold whose test rows it must not see, or None to see all.

    `rows` are all that the splitter divides. Where they are many, a sample of them chooses.
    """
    tried, data, sample = trials.families, fitter.data, None
    if sum(map(len, tried)) == 1 and tried[0][0].has_chances:
        return [Choice(Blend(tried[0]))] * len(outer)
    if len(rows) > 1.25 * trials.rows:
        sample = sample_rows(rows, trials.rows, data.target.strata)
        workers.progress(f"Choosing the model on a sample of {len(sample):,} rows")
        fitter = Fitter(data.take(sample))
    few = trials.blends or _are_plenty(len(rows if sample is None else sample), fitter.data)
    inner = [splitter.inner_folds(number, few=few) for number in outer]
    if sample is not None:
        inner = [_in_sample(folds, sample) for folds in inner]
    fitter.count_terms([family[0] for family in tried])
    names = ", ".join(dict.fromkeys(family[0].name(data) for family in tried))
    results = workers.run(f"Trying {names}", [partial(_best_of, fitter, f, inner) for f in tried])
    choices = []
    for folds, found in zip(inner, zip(*results, strict=True), strict=True):
        choice = _winner([*found], folds, fitter.data, trials)
        ratio = len(rows) / len(fitter.data if sample is not None else rows)
        # Its members were fitted on three fifths of the rows.
        ratio *= 1.5 if trials.blends else 1
        choices.append(replace(choice, model=choice.model.for_more_rows(ratio, data)))
    return choices


def _best_of(fitter: Fitter, family: Family, inner: Sequence[Sequence[Fold]]) -> list[_Result]:
    search = _Search(fitter, family, [fold for folds in inner for fold in folds])
    return [search.best(folds) for folds in inner]


def _tested(folds: Sequence[Fold]) -> Positions:
    return np.concatenate([fold.test for fold in folds])


def least_loss(
    data: Dataset, tried: Sequence[Family], splitter: Splitter, rows: Positions
) -> float:
    """The cross-validated loss of the best candidate, on a sample of the splitter's rows.

    It is infinite if they give no fold, as the rows of one group or of one day do.
    """
    fitter = Fitter(data.take(rows))
    folds = splitter.inner_folds(None, few=_are_plenty(len(rows), fitter.data))
    if not (folds := _in_sample(folds, rows)):
        return np.inf
    return min(_Search(fitter, family, folds).best(folds).loss for family in tried)


def _in_sample(folds: Sequence[Fold], rows: Positions) -> list[Fold]:
    sampled = (fold.among(rows) for fold in folds)
    return [fold for fold in sampled if len(fold.train) and len(fold.test)]


def affordable_rows(data: Dataset) -> int:
    """How many rows to choose on, so that choosing takes no longer as the table grows."""
    rows = _rows_within(data, 1) * min(1, 4 / data.width)
    return max(_LEAST_ROWS, 30 * data.width, round(rows))


def _rows_within(data: Dataset, times: int) -> int:
    characters = sum(len(text) for _, values in data.of_type("text") for text in values)
    by_text = _MOST_CHARACTERS * len(data) / max(characters, 1)
    return round(times * min(_MOST_ROWS, _MOST_CELLS / len(data.columns), by_text))


def _are_plenty(rows: int, data: Dataset) -> bool:
    return rows * data.width >= _PLENTY_OF_ANSWERS or rows >= affordable_rows(data) / 4


def _winner(results: list[_Result], folds: Sequence[Fold], data: Dataset, trials: Trials) -> Choice:
    """The lowest loss, but a linear model where it is within one standard error of that."""
    rows = _tested(folds)
    tested = data.target.take(rows)
    if trials.blends:
        answers = {r.model.members[0]: r.answers for r in results if r.model.sharpness is None}
        blend = best_blend(answers, tested, data, trials.effort)
        if blend.members[1:]:
            own = [answers[member] for member in blend.members]
            results = [*results, _Result.of(blend, own, tested)]
    ranked = sorted(results, key=lambda result: result.loss)
    winner = ranked[0]
    linear = next((result for result in ranked if result.model.is_linear), winner)
    best, simplest = (
        data.totals(each.losses + each.optimism(data), rows) for each in (winner, linear)
    )
    if not clearly_lower(best, simplest, errors=1):
        winner = linear
    return Choice(winner.model, tuple(_score(each, winner, folds, data) for each in results))


def _score(
    result: _Result, winner: _Result, folds: Sequence[Fold], data: Dataset
) -> CandidateScore:
    metric, power = data.task.loss_metric, data.task.loss_power
    by_fold = np.split(result.losses, np.cumsum([len(fold.test) for fold in folds[:-1]], dtype=int))
    first, *others = result.model.members
    name = "the blend" if others else first.title(data)
    shares = dict(zip(winner.model.members, winner.model.weights, strict=True))
    if not others and result is not winner and first in shares:
        name += f" ({shares[first]:.0%} of the blend)"
    return CandidateScore(
        name=name,
        metric=metric,
        score=result.loss**power,
        spread=float(np.std([losses.mean() ** power for losses in by_fold])),
        chosen=result is winner,
    )
