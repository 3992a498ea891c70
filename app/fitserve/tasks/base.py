"""All that differs between kinds of target, so that no other code asks which kind it has.

A row's *truth* is its class's position or its value, and its *answers* are each class's
probability or the one value. Most metrics are functions of a few sums over the rows. Sums add up
over the chunks of a file, and taking some rows' sums away gives the metric without them, as the
jackknife needs.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.cells import Coded
from fitserve.schema.spellings import NO_VALUE, category_key, class_key
from fitserve.scoring.decision import Decision
from fitserve.tasks.metrics import Floats, Integers, Scored, TopScored, clearly_lower, finite

Label = bool | int | float | str
TaskName = Literal["classification", "regression", "multilabel"]
Loss = Literal["squared", "absolute", "poisson", "gamma", "tweedie"]
Picked = TypeVar("Picked")

_CHANCE = 3
"""How many standard errors from zero a correlation must be, not to be taken for luck."""


class LabelReader:
    """Reads true answers, as a file or a caller spells them, in a model's own terms."""

    def __init__(
        self, parse: Callable[[str], float], label: Callable[[float], Label], missing: Iterable[str]
    ) -> None:
        self._label = label
        self._parse, self._missing = parse, {*NO_VALUE, *map(category_key, missing)}

    def read(self, cells: Sequence[str | None]) -> Floats:
        """Each cell's truth. NaN for one that has none."""
        values = {cell: self._parse((cell or "").strip()) for cell in set(cells)}
        return np.array([values[cell] for cell in cells], dtype=np.float64)

    def can_read(self, cells: Sequence[str | None]) -> NDArray[np.bool_]:
        return ~np.isnan(self.read(cells))

    def outcomes(self, cells: Sequence[str | None]) -> list[Any]:
        """Each cell's truth as users know it, or None."""
        return [None if math.isnan(x) else self._label(x) for x in self.read(cells).tolist()]

    def unlearnt(self, cells: Sequence[str | None]) -> Floats | None:
        """For `Scored`, where a row may have labels that the model lacks beside others."""
        return None

    def is_missing(self, cell: str | None) -> bool:
        """Whether a cell that `read` gave nothing for is empty, as opposed to unknown."""
        return category_key(cell or "") in self._missing


@dataclass(frozen=True)
class Task(ABC):
    classes: tuple[Label, ...] = ()
    positive_class: Label | None = None
    miss_cost: float | None = None
    """Of a missed positive, in false alarms."""
    unscored: tuple[int, ...] = ()
    """The classes too small to count in a mean over the classes."""

    name: ClassVar[TaskName]
    class_counts: ClassVar[range]
    dtype: ClassVar[type[np.generic]]
    """Of the truth."""
    usual: ClassVar[str]
    """What the baseline always answers, such as 'the mean'."""
    baseline_title: ClassVar[str]
    expected: ClassVar[str]
    """What a label must be, such as 'a number'."""
    loss: ClassVar[Loss | None] = None
    """What a regression minimises."""
    variance_power: ClassVar[float] = 0.0
    """The power of its mean that a count's or an amount's variance grows with. Else 0."""
    loss_metric: ClassVar[str]
    loss_power: ClassVar[float]
    """The power of the mean of `losses` that is the `loss_metric`."""
    skill_metric: ClassVar[str]
    """One that is 0 for the baseline and 1 for a perfect model."""
    judged_by: ClassVar[tuple[str, ...]]
    """The metrics by which a version is judged, unless it was tuned for others."""
    takes_threshold: ClassVar[bool] = False
    takes_interval: ClassVar[bool] = False
    has_distances: ClassVar[bool] = False
    """Whether two predictions are some way apart, and not merely the same or different."""
    answers_own_rows: ClassVar[bool] = True
    """Whether a model takes the rows that it was made from, so that a test must leave them out."""
    answers_each_class: ClassVar[bool] = False
    """Whether each class is decided and explained on its own, so that none is *the* prediction."""

    def pick(self, by_kind: Mapping[type[Any], Picked]) -> Picked:
        """What a higher layer keeps for this kind of task, or else for its nearest ancestor."""
        return next(by_kind[kind] for kind in type(self).__mro__ if kind in by_kind)

    # The target's coding

    @property
    def width(self) -> int:
        """How many numbers a model answers for one row."""
        return len(self.classes) or 1

    @property
    def outputs(self) -> int:
        """How many it must compute. Of two probabilities, one gives the other."""
        return self.width if self.width > 2 else 1

    @property
    def positive(self) -> int | None:
        """The position of the class that a threshold is for."""
        return None

    @abstractmethod
    def reader(
        self, renamed: Mapping[str, Label] | None = None, missing: Iterable[str] = ()
    ) -> LabelReader:
        """`renamed` and `missing` are the recipe's `labels` and its spellings of no value."""

    @abstractmethod
    def label(self, truth: Any) -> Any:
        """One row's truth or prediction, as users know it."""

    @abstractmethod
    def labels(self, truth: NDArray[Any]) -> NDArray[Any]:
        """Like `label`, for many rows."""

    @abstractmethod
    def strata(self, truth: NDArray[Any]) -> Integers:
        """What folds and samples keep in proportion."""

    def event_share(self, truth: NDArray[Any]) -> float:
        """The share of the rows that a score mostly rests on, such as the rarer of two classes."""
        return 1

    def tallies(self, predicted: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
        """The rows, and the class or value of each. A row comes once for each of its classes."""
        return slice(None), predicted

    @abstractmethod
    def measures(self, truth: NDArray[Any]) -> Iterable[NDArray[Any]]:
        """What each of a model's answers estimates, one at a time."""

    def ideal_answers(self, truth: NDArray[Any]) -> Floats:
        """Those of a model that is never wrong."""
        return np.column_stack([*self.measures(truth)]).astype(np.float64)

    # The decision and the result

    @property
    def has_thresholds(self) -> bool:
        """For the positive class, or for each class."""
        return self.takes_threshold or self.answers_each_class

    def decision(self, threshold: float | None = None, strict: bool = False) -> Decision:
        return Decision(threshold, 1 if self.positive is None else self.positive, strict)

    @abstractmethod
    def predicted(self, answers: Floats, chosen: Integers) -> NDArray[Any]:
        """Each row's prediction, coded like the truth, from what a scorer gives."""

    def column(self, predicted: NDArray[Any]) -> Coded | Floats:
        """The predictions as a column of results."""
        return Coded(predicted, self.classes) if self.classes else predicted

    def lone_label(self, answers: Sequence[float], chosen: Any) -> Any:
        """The label of one row's prediction, with no array."""
        return self.classes[chosen]

    def as_text(self, prediction: Any) -> str:
        """For a protocol that has only texts."""
        return class_key(prediction)

    def explained(self, answers: Floats, chosen: Any, top: int | None) -> tuple[Any, Integers]:
        """The rows and the classes that are explained: one pair for each explanation."""
        return slice(None), chosen

    def most_explained(self, top: int | None) -> int:
        """How many explanations a row may have."""
        return 1

    def direction(self, score: float, baseline: float) -> int:
        """The sign of the contributions that are a prediction's reasons."""
        return 1

    def decide(self, answers: Floats, decision: Decision | None = None) -> NDArray[Any]:
        return self.predicted(answers, (decision or self.decision()).many(answers))

    @property
    @abstractmethod
    def prediction_type(self) -> type: ...

    @property
    @abstractmethod
    def prediction_schema(self) -> dict[str, Any]:
        """The JSON Schema of a prediction, and of an outcome."""

    # Losses and metrics

    @abstractmethod
    def losses(self, truth: NDArray[Any], answers: Floats) -> Floats:
        """Each row's loss, by which models are chosen."""

    @abstractmethod
    def sums(self, scored: Scored, origin: float, units: Integers | None = None) -> Floats:
        """The sums of each unit's rows, or of all as one unit: an array of (unit, sum, class).

        Values are counted from `origin`, one of them, so that their squares lose no digits.
        """

    @abstractmethod
    def from_sums(self, totals: Floats) -> dict[str, Any]:
        """The metrics of one unit's sums, or arrays of them for many units'."""

    def from_ranks(self, scored: Scored) -> dict[str, tuple[float, Floats]]:
        """The metrics that sums cannot give, each with what each row adds to it."""
        return {}

    def top_scored(self, scored: Scored) -> tuple[TopScored, ...]:
        return ()

    def abstention(self, scored: Scored) -> list[dict[str, float]]:
        """What is gained by answering only the rows of some `min_probability`."""
        return []

    @abstractmethod
    def cases(self, metric: str, totals: Floats) -> float:
        """How many rows a metric rests on."""

    @abstractmethod
    def rates(self, scored: Scored) -> dict[str, tuple[Any, Any]]:
        """What groups of people are compared by: each row's part of a numerator and a denominator.

        The name of one that is for a class ends in a colon and its label.
        """

    def measure(self, scored: Scored) -> dict[str, float]:
        """All the metrics that these rows allow."""
        ranked = {name: value for name, (value, _) in self.from_ranks(scored).items()}
        return finite(self.from_sums(self.sums(scored, scored.truth[0])[0]) | ranked)

    # The baseline

    @property
    def baseline_name(self) -> str:
        """The heading of its scores. The cheaper constant answer need not be the usual one."""
        return "baseline" if self.miss_cost else self.baseline_title

    def baseline(
        self,
        known: NDArray[Any],
        rows: int,
        weights: Floats | None = None,
        exposures: Floats | None = None,
    ) -> Floats:
        """What can be answered for so many rows with no column at all.

        `weights` and `exposures` are the known rows'. With exposures, the answer is a rate.
        """
        means = [np.average(each, weights=weights) for each in self.measures(known)]
        size = 1 if exposures is None else np.average(exposures, weights=weights)
        return np.tile(np.divide(means, size), (rows, 1))

    def flat(self, scored: Scored) -> Scored:
        """The same rows, as their own baseline answers them."""
        answers = self.baseline(scored.truth, len(scored.truth), scored.weights, scored.exposures)
        if scored.exposures is not None:
            answers *= scored.exposures[:, np.newaxis]
        return replace(scored, answers=answers, predicted=self.decide(answers))

    @abstractmethod
    def baseline_metrics(self, totals: Floats, sample: Scored) -> dict[str, float]:
        """Of the best constant answer for the rows with these sums, given a sample of them."""

    def beats(self, scored: Scored, baseline: Floats) -> bool:
        """Whether the model is better than the baseline by more than luck.

        Accuracy cannot tell, since with skewed classes a useful model may never predict the small
        one. The loss can, unless class weights or a few outliers blur it: then ranks decide.
        """
        truth, counts = scored.truth, scored.counts
        losses, others = (counts * self.losses(truth, own) for own in (scored.answers, baseline))
        if clearly_lower(losses, others, errors=2):
            return True
        correlation = self._correlation(scored, losses.sum() < others.sum())
        return bool(correlation * np.sqrt(len(truth)) > _CHANCE)

    def set_aside(self, answers: Floats, baseline: Floats, classes: NDArray[np.bool_]) -> Floats:
        """The answers, made no better and no worse than the baseline's for the marked classes."""
        return np.where(classes, baseline, answers)

    @abstractmethod
    def _correlation(self, scored: Scored, is_lower: bool) -> float: ...

    # Comparing versions

    def is_comparable(self, other: "Task") -> bool:
        """Whether the answers of the two can be scored against the same labels."""
        return self.name == other.name

    def can_replace(self, other: "Task") -> bool:
        """Whether callers get the same kind of answer. Unlike ==, repr tells 1 from True."""
        return (self.name, repr(self.classes)) == (other.name, repr(other.classes))

    def agreement(self, one: Label, other: Label) -> tuple[bool, float]:
        """Whether two versions' predictions for a row agree, and how far apart they are."""
        return one == other, 0

    def among(self, tasks: Iterable["Task"], more: Iterable[Label] = ()) -> Self:
        """With the classes of all these tasks and `more`, so that all code a label alike."""
        labels = [*(label for task in tasks for label in task.classes), *more]
        return replace(self, classes=tuple(dict.fromkeys(labels)))

    def for_rows(self, truth: NDArray[Any], fewest: int) -> Self:
        """Leaving out of its means each class that has under `fewest` of these rows."""
        small = np.flatnonzero(np.bincount(self.strata(truth)) < fewest)
        return replace(self, unscored=tuple(small.tolist()))

    def scored(
        self, truth: NDArray[Any], answers: Floats, chosen: Integers, own: "Task | None" = None
    ) -> Scored:
        """What a scorer gave, beside the truth. `own` is the model's task, if this one is wider."""
        return Scored(truth.astype(self.dtype), answers, self.predicted(answers, chosen))
