"""Collects a plan's steps while the compiler follows the data through a pipeline."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from fitserve.errors import CannotCompile
from fitserve.scoring.decision import Decision
from fitserve.scoring.embeddings import Embedding
from fitserve.scoring.features import Element, Feature, Float32, Lookup, Scale
from fitserve.scoring.heads import Head
from fitserve.scoring.linear import Linear
from fitserve.scoring.links import Link, LinkName
from fitserve.scoring.outputs import Affine, OutputStep
from fitserve.scoring.steps import Integers, Step
from fitserve.scoring.text import Text
from fitserve.scoring.votes import Vote

Fill = tuple[Any, Any]
AnyHead = TypeVar("AnyHead", bound=Head)


class Refusal(CannotCompile):
    """`obstacles` name the steps, each with the option or the use that is at fault."""

    def __init__(self, obstacles: Sequence[str]) -> None:
        self.obstacles = obstacles = list(dict.fromkeys(obstacles))
        named, them = obstacles[0], "it"
        if len(obstacles) > 1:
            *first, last = (obstacle.removesuffix(",") for obstacle in obstacles)
            named, them = f"{'; '.join(first)}; and {last}", "them"
        super().__init__(
            f"{named} cannot be compiled. Fit the pipeline without {them}, or let `fitserve train` "
            "fit a model. docs/reference/models.md lists what can be compiled."
        )


class Misplaced(Refusal):
    """A step that could be compiled, but not on the input that it is given."""


def refusal(step: Any, what: str = "") -> Refusal:
    """The error for a step, or for one of its options."""
    return Refusal([f"{type(step).__name__} {what}".strip()])


def misplaced(step: Any, where: str) -> Misplaced:
    return Misplaced([f"{type(step).__name__} {where}"])


@dataclass(frozen=True)
class Given:
    """A column as it was given, but for `fills`: each imputer's missing value, and its filling."""

    column: int
    fills: tuple[Fill, ...] = ()


@dataclass(frozen=True)
class Selection:
    """Some or all of a text's terms, by their positions in its vocabulary."""

    text: Text | Embedding
    terms: Integers

    @classmethod
    def of(cls, text: Text | Embedding) -> "Selection":
        return cls(text, np.arange(len(text.terms)))

    def alone(self) -> Text:
        """The text that knows only these terms. Its norm, if it has one, is no longer the same."""
        text, terms = self.text, self.terms
        assert isinstance(text, Text)
        weights = {"idf": text.idf, "scale": text.scale}
        update = {name: own[terms] for name, own in weights.items() if own is not None}
        return text.model_copy(update={"terms": tuple(text.terms[at] for at in terms), **update})


# One column of a step's input or output, given or in a slot, or the columns of a text's terms.
Wire = Given | int | Selection


@dataclass(frozen=True)
class Block:
    """What one step hands to the next. Scalers round differently on a sparse matrix."""

    wires: Sequence[Wire]
    sparse: bool = False
    path: tuple[Any, ...] = ()
    """The transformers by which the pipeline makes it of its input."""
    unknown: bool = False
    """Whether it comes from a step that was refused."""


@dataclass(frozen=True)
class Prediction:
    """The slots of an estimator's vectors. `Outputs` explains the first four fields."""

    kind: Literal["value", "probabilities", "label"]
    answers: int
    score: int | None
    ranking: int | None = None
    margins: int | None = None
    """What its `decision_function` gives, if it has one."""
    decision: Decision | None = None
    """How it decides between two classes, unless the likelier wins and a tie goes to the first."""


def widths(block: Block) -> list[int]:
    """How many columns of the library's matrix each wire stands for."""
    return [len(wire.terms) if isinstance(wire, Selection) else 1 for wire in block.wires]


def has_terms(block: Block) -> bool:
    return any(isinstance(wire, Selection) for wire in block.wires)


def refuse_terms(step: Any, block: Block) -> None:
    if has_terms(block):
        raise misplaced(step, "after a text vectorizer")


def numbers_of(steps: Mapping[int, Step], head: Head) -> tuple[int, ...]:
    """A head's sources, without the texts that follow them."""
    return tuple(at for at in head.sources if not isinstance(steps.get(at), Text | Embedding))


def is_marked(value: Any, mark: Any) -> bool:
    """Whether an imputer with these `missing_values` takes the value for missing."""
    if mark is pd.NA:
        return bool(pd.isna(value))
    if isinstance(mark, float) and math.isnan(mark):
        return isinstance(value, float) and math.isnan(value)
    return bool(value == mark)


class Builder:
    """`levels` holds, by position, what each code of a column is to the pipeline: see `Feed`.

    `float32` holds the columns that the pipeline takes in that type.
    """

    def __init__(
        self, columns: int, levels: Mapping[int, Sequence[Any]], float32: Collection[int] = ()
    ) -> None:
        self.columns = columns
        self.steps: dict[int, Step] = {}
        self.paths: dict[Any, tuple[Any, ...]] = {}
        """By a head's sources, the `path` of the block that it reads."""
        self.obstacles: list[str] = []
        self._levels = levels
        self.float32 = set(float32)
        """The slots that the library holds in that type."""
        self._numbers: dict[Given, int] = {}
        self._known: dict[tuple[Any, ...], int] = {}

    def add(self, step: Step) -> int:
        """The slot of a step. The members of an ensemble share those that they have in common."""
        slot = self.columns + len(self.steps)
        if not isinstance(step, Head):
            arrays: dict[str, Any] = {}
            key = step.model_dump_json(context=arrays), *map(bytes, arrays.values())
            slot = self._known.setdefault(key, slot)
        self.steps[slot] = step
        return slot

    def head(self, step: Any, head: Head, block: Block) -> int:
        """The slot of a head whose arrays count its inputs as the columns of the block's matrix."""
        return self.add(self.wired(step, head, block))

    def wired(self, step: Any, head: AnyHead, block: Block) -> AnyHead:
        numbers = [self.number(step, w) for w in block.wires if isinstance(w, Given | int)]
        texts: list[int] = []
        positions: list[Integers] = []
        size = len(numbers)
        for wire in block.wires:
            if isinstance(wire, Given | int):
                positions.append(np.array([len(positions) - len(texts)]))
                continue
            positions.append(size + wire.terms)
            texts.append(self.add(wire.text))
            size += len(wire.text.terms)
        sources = (*numbers, *texts)
        self.paths[sources] = block.path
        return head.moved(np.concatenate(positions), size).model_copy(update={"sources": sources})

    def affine(self, sources: Sequence[int], weights: Any, bias: Any = 0) -> int:
        """The slot of `weights @ x + bias`, where x is some vectors laid end to end."""
        weights = np.asarray(weights, dtype=np.float64)
        return self.add(
            Affine(sources=sources, weights=weights, bias=np.zeros(len(weights)) + bias)
        )

    def elements(self, vector: int) -> list[int]:
        """A slot for each number of a vector, which a later step can read as a column."""
        return [
            self.add(Element(sources=(vector,), position=at)) for at in range(self.size(vector))
        ]

    def linked(self, raw: int, link: LinkName) -> Prediction:
        """The prediction that a link makes of a vector."""
        if link == "identity":
            return Prediction("value", raw, raw)
        answers = self.add(Link(sources=(raw,), function=link))
        if link == "exp":
            return Prediction("value", answers, answers)
        if link == "share":
            return Prediction("probabilities", answers, raw if self.size(raw) > 1 else answers)
        return Prediction("probabilities", answers, raw, margins=raw)

    def decision(self, prediction: Prediction) -> Decision:
        """The rule by which an estimator's `predict` chooses a class."""
        if prediction.ranking is not None or self.size(prediction.answers) != 2:
            return Decision()
        return prediction.decision or Decision(0.5, strict=True)

    def size(self, slot: int) -> int:
        """How many numbers a vector holds."""
        step = self.steps[slot]
        if isinstance(step, OutputStep):
            return step.size(sum(map(self.size, step.sources)))
        assert isinstance(step, Head)
        return len(step.baseline())

    def refuse(self, error: Refusal) -> None:
        """A builder that notes the `obstacles`, and does not raise, is shown every step."""
        raise error

    def placeholder(self, step: Any) -> Prediction:
        """A prediction of the right size, in place of an estimator that was refused."""
        size = max(len(getattr(step, "classes_", ())), 1)
        outputs = size if size > 2 else 1
        head = Linear(bias=np.zeros(outputs), weights=np.zeros((outputs, 0)), means=np.zeros(0))
        return self.linked(self.add(head), "identity" if size == 1 else "logistic")

    def numbers(self, step: Any, block: Block) -> list[int]:
        return [self.number(step, wire) for wire in block.wires]

    def number(self, step: Any, wire: Wire) -> int:
        if isinstance(wire, Selection):
            raise misplaced(step, "after a text vectorizer")
        if isinstance(wire, int):
            return wire
        if wire not in self._numbers:
            self._numbers[wire] = self._given_number(step, wire)
        return self._numbers[wire]

    def is_float32(self, block: Block) -> bool:
        """Whether NumPy holds the block in float32."""
        slots = (wire.column if isinstance(wire, Given) else wire for wire in block.wires)
        return bool(block.wires) and all(isinstance(s, int) and s in self.float32 for s in slots)

    def rounded(self, slot: int) -> int:
        """The slot of a number as float32 holds it."""
        slot = self.add(Float32(sources=(slot,)))
        self.float32.add(slot)
        return slot

    def is_category(self, wire: Given) -> bool:
        return wire.column in self._levels

    def levels(self, wire: Wire, encoder: Any = None, position: int = 0) -> list[Any] | None:
        """What each code of a category column has become. None for any other wire.

        An encoder that asks names itself, and the wire's position among its inputs.
        """
        if not isinstance(wire, Given) or not self.is_category(wire):
            return None
        levels = list(self._levels[wire.column])
        for mark, value in wire.fills:
            levels = [value if is_marked(level, mark) else level for level in levels]
        return levels

    def observed(self, wire: Wire) -> list[str]:
        """A column's distinct values, for a library that keeps too little about its categories."""
        return [*map(str, (self.levels(wire) or [])[:-2])]

    def is_categorical(self, wire: Wire) -> bool:
        """Whether the data says that a column is a pandas categorical."""
        return False

    def native(self, wire: Given, levels: pd.Categorical, closed: bool = False) -> list[Any]:
        """The `levels` of a column that a library itself reads as a category, as it names them.

        `closed` says that an unseen value cannot be answered.
        """
        return self.levels(wire) or []

    def text(self, step: Any, block: Block) -> int:
        """The column that a vectorizer reads."""
        match block.wires:
            # A missing text is the empty string already.
            case [Given(column, fills)] if all(filling == "" for _, filling in fills):
                return column
        raise misplaced(step, "on anything but one text column")

    def dates(self, step: Any, block: Block) -> list[int]:
        """The slots of a block that a step reads as dates."""
        return self.numbers(step, block)

    def marked(self, step: Any, wire: Wire, mark: Any) -> int:
        """The slot of a 1 where an imputer finds a value missing, and a 0 elsewhere."""
        if isinstance(wire, Given) and (levels := self.levels(wire)) is not None:
            return self.table(wire.column, [is_marked(level, mark) for level in levels])
        sources = (self.number(step, wire),)
        if is_marked(math.nan, mark):
            return self.then(Lookup(sources=sources, gap=1.0))
        return self.then(Lookup(sources=sources, keys=(mark,), values=(1.0,)))

    def table(self, column: int, values: Any) -> int:
        """The slot of a number for each level of a column. A missing boolean is the last level."""
        codes = np.flatnonzero(values)
        keys, found = codes.tolist(), np.asarray(values, dtype=np.float64)[codes].tolist()
        return self.add(Lookup(sources=(column,), keys=keys, values=found, gap=float(values[-1])))

    def filled(self, slot: int, mark: Any, value: float) -> int:
        if is_marked(math.nan, mark):
            return self.then(Scale(sources=(slot,), gap=value))
        keys, values = (mark,), (value,)
        return self.then(
            Lookup(sources=(slot,), keys=keys, values=values, other=None, gap=math.nan)
        )

    def then(self, feature: Feature) -> int:
        """Add a feature of one source, merged into that source where no bit changes by it."""
        source = self.steps.get(feature.sources[0])
        merged: Feature = feature
        if isinstance(source, Lookup) and source.other is not None:
            *values, other, gap = feature.many(np.array([*source.values, source.other, source.gap]))
            merged = Lookup(
                sources=source.sources, keys=source.keys, values=values, other=other, gap=gap
            )
        elif isinstance(source, Scale) and isinstance(feature, Scale) and source.only_fills:
            gap = float(feature.many(np.array([source.gap]))[0])
            merged = feature.model_copy(update={"sources": source.sources, "gap": gap})
        return self.add(merged)

    def _given_number(self, step: Any, wire: Given) -> int:
        if (levels := self.levels(wire)) is not None:
            if any(isinstance(level, str) for level in levels[:-2]):
                raise misplaced(step, "on categories that no encoder has turned into numbers")
            numbers = [math.nan if isinstance(level, str) else level for level in levels]
            return self.table(wire.column, np.array(numbers, dtype=np.float64))
        slot = self.rounded(wire.column) if wire.column in self.float32 else wire.column
        for mark, value in wire.fills:
            slot = self.filled(slot, mark, value)
        return slot


def response_method(estimator: Any, methods: Sequence[str]) -> str:
    """The first of the methods that the estimator has."""
    return next(method for method in methods if hasattr(estimator, method))


def response(builder: Builder, estimator: Any, prediction: Prediction, method: str) -> int:
    """The slot of what a method gives. Of two classes' probabilities, it holds the second alone."""
    if method == "decision_function":
        if prediction.margins is None:
            raise refusal(estimator, "inside an estimator that calls its decision_function")
        return prediction.margins
    if method == "predict" and prediction.kind != "value":
        return builder.affine([vote(builder, prediction)], [estimator.classes_])
    if builder.size(prediction.answers) == 2:
        return builder.affine([prediction.answers], [[0, 1]])
    return prediction.answers


def vote(builder: Builder, prediction: Prediction) -> int:
    """The slot of a 1 for the predicted class, and a 0 for the others."""
    ranking, decision = prediction.ranking, prediction.decision
    if ranking is None and decision and decision.threshold is not None and not decision.strict:
        own = builder.affine([prediction.answers], np.eye(2)[[decision.positive]])
        ranking = at_least(builder, own, decision.threshold, decision.positive)
    return builder.add(Vote(sources=(prediction.answers if ranking is None else ranking,)))


def at_least(builder: Builder, score: int, threshold: float, positive: int = 1) -> int:
    """The ranking of two classes in which the positive one wins from the threshold up."""
    if positive == 0:
        return builder.affine([score], [[1], [0]], [0, threshold])
    return builder.affine([score], [[0], [1]], [np.nextafter(threshold, -np.inf), 0])


def by_margins(builder: Builder, margins: int) -> Prediction:
    """Labels only: the class of the largest margin or, of two, the second from above 0."""
    ranking = margins if builder.size(margins) > 1 else builder.affine([margins], [[0], [1]])
    return ranked(builder, Prediction("label", margins, margins, margins=margins), ranking)


def ranked(builder: Builder, prediction: Prediction, ranking: int) -> Prediction:
    """The prediction, with its class taken from a ranking. Any probabilities stay as they are."""
    answers = prediction.answers
    if prediction.kind == "label":
        answers = builder.add(Vote(sources=(ranking,)))
    return replace(prediction, answers=answers, ranking=ranking, decision=None)
