"""The rows that a model learns from, typed and checked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.compiler.scikit_learn.embeddings import SentenceVectors
from fitserve.errors import UsageError, quoted, suggestion
from fitserve.schema.cells import Coded
from fitserve.schema.columns import Column, Schema
from fitserve.schema.spellings import category_key
from fitserve.scoring.derivation import Derivation
from fitserve.store.manifest import RANDOM, Added, Validation
from fitserve.tasks import Label, Loss, Task, task_of
from fitserve.tasks.metrics import Floats, Scored

MIN_ROWS = 10
MIN_CLASS_ROWS = 3

Positions = NDArray[np.intp]
TypedColumn = tuple[Column, NDArray[Any]]
"""A column and its values."""


@dataclass(frozen=True)
class Target:
    """`truth` holds each row's index into `classes`, or its value in a regression.

    A regression's values may have been written in a `unit`, and with `sentinels` for no value.
    """

    name: str
    truth: NDArray[Any]
    classes: tuple[Label, ...] | None = None
    unit: str | None = None
    sentinels: tuple[str, ...] = ()
    loss: Loss | None = None
    weights: Floats | None = None
    """How many times each row counts, if not once. All are above 0."""
    exposures: Floats | None = None
    """The time or volume that each row's value is over."""

    @property
    def task(self) -> Task:
        return task_of(self.classes, loss=self.loss)

    @property
    def counts(self) -> Floats:
        """How many times each row counts, so that they do once on average."""
        weights = self.weights
        return np.ones(len(self.truth)) if weights is None else weights / weights.mean()

    @property
    def single(self) -> "Target":
        """As one class or one number a row, for a quick look at what predicts it."""
        return self

    def take(self, rows: Positions) -> "Target":
        arrays = {name: getattr(self, name) for name in ("truth", "weights", "exposures")}
        return replace(self, **{n: own[rows] for n, own in arrays.items() if own is not None})

    def scored(self, answers: Floats) -> Scored:
        """Answers for all of its rows, decided with no threshold."""
        predicted = self.task.decide(answers)
        return Scored(
            self.truth, answers, predicted, weights=self.weights, exposures=self.exposures
        )

    def losses(self, answers: Floats) -> Floats:
        """Each row's loss, scaled so that their plain mean is the weighted one."""
        return self.task.losses(self.truth, answers) * self.counts

    def baseline(self, other: "Target") -> Floats:
        """What these rows alone, with no feature, say of some others."""
        rates = self.task.baseline(self.truth, len(other.truth), self.weights, self.exposures)
        return other.exposed(rates)

    def exposed(self, rates: Floats) -> Floats:
        """The answers for its rows, given those for one unit of exposure."""
        return rates if self.exposures is None else rates * self.exposures[:, np.newaxis]

    @property
    def strata(self) -> Positions:
        """Each row's class. A regression has one for all rows."""
        return self.task.strata(self.truth)

    def index(self, label: Label, key: str) -> int:
        """The position of a class that the user names under the given key or option."""
        names = list(map(str, self.classes or ()))
        if str(label) in names:
            return names.index(str(label))
        keys = list(map(category_key, names))
        if category_key(str(label)) not in keys:
            raise UsageError(
                f"{key} names {quoted(str(label))}, which is not a class of {quoted(self.name)}. "
                + suggestion(str(label), names)
            )
        return keys.index(category_key(str(label)))


@dataclass(frozen=True)
class Structure:
    """How rows depend on each other. `keys` number each row's group, or its place in time."""

    validation: Validation
    keys: Positions | None = None
    cells: Sequence[str | None] | None = None
    """Each row's group as it was written, by which a later version knows it again."""
    times: Positions | None = None
    """Each row's place in time, where groups are held out in time too."""

    def take(self, rows: Positions) -> "Structure":
        keys, times = (None if each is None else each[rows] for each in (self.keys, self.times))
        return Structure(self.validation, keys, times=times)


INDEPENDENT = Structure(RANDOM)


@dataclass(frozen=True)
class Inputs:
    """What a request sends, as the training rows have it, and the steps from there to features."""

    schema: Schema
    columns: list[NDArray[Any]]
    derivation: Derivation
    added: tuple[Added, ...]


@dataclass(frozen=True)
class Dataset:
    """One array for each column of the schema, the target, and what preparing them found."""

    schema: Schema
    columns: list[NDArray[Any]]
    target: Target
    structure: Structure = INDEPENDENT
    other_structures: tuple[Structure, ...] = ()
    """The other readings of the table, under which the chosen model is scored too."""
    notes: tuple[Finding, ...] = ()
    monotonic: Mapping[str, int] = field(default_factory=dict)
    """1 where the value or the last class's probability must rise with a column, and else -1."""
    exposure: str | None = None
    """The column of the target's `exposures`. It multiplies the answer, and is no feature."""
    inputs: Inputs | None = None
    """Where a request does not send the `schema`'s columns themselves."""
    protected: Mapping[str, Coded] = field(default_factory=dict)
    """The cells of the columns for whose groups results are reported."""
    embeddings: SentenceVectors | None = None
    """What makes a vector of each text, with --embeddings."""

    @property
    def groups(self) -> Positions | None:
        """Each row's group, if the model is for new groups."""
        return self.structure.keys if self.structure.validation.by_groups else None

    def __len__(self) -> int:
        return len(self.target.truth)

    @property
    def task(self) -> Task:
        return self.target.task

    @property
    def width(self) -> int:
        return self.task.width

    def totals(self, losses: NDArray[np.float64], rows: Positions) -> NDArray[np.float64]:
        """These rows' losses, summed for each group: its rows are one piece of evidence."""
        if self.groups is None:
            return losses
        return np.bincount(value_codes(self.groups[rows]), losses).astype(np.float64)

    def of_type(self, *types: str) -> list[TypedColumn]:
        """The features of these types."""
        pairs = zip(self.schema.columns, self.columns, strict=True)
        return [(c, values) for c, values in pairs if c.type in types and c.name != self.exposure]

    def take(self, rows: Positions) -> "Dataset":
        columns = [values[rows] for values in self.columns]
        target, structure = self.target.take(rows), self.structure.take(rows)
        return replace(
            self, columns=columns, target=target, structure=structure, other_structures=()
        )

    @classmethod
    def of(
        cls, pairs: Collection[TypedColumn], target: Target, structure: Structure = INDEPENDENT
    ) -> "Dataset":
        schema = Schema(columns=tuple(column for column, _ in pairs))
        return cls(schema, [values for _, values in pairs], target, structure)


def value_codes(values: NDArray[Any]) -> Positions:
    """Equal values, missing ones too, get equal numbers, counted from 0 in order of appearance."""
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0], dtype=np.intp)
