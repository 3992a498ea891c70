"""What all the steps of a plan have in common.

A plan numbers its slots: first the schema's columns, then its steps in order. A step reads earlier
slots, its `sources`, and fills its own with one of three things:

    shape    for one row                  for a batch       filled by
    number   a float                      (rows,)           a feature
    terms    positions and their values   a sparse matrix   a text's vectorizer or embedding
    vector   a list of floats             (rows, size)      a head or an output step
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
)

from fitserve.schema.columns import Schema

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Columns = Sequence[NDArray[Any]]
RowStep = Callable[[list[Any]], Any]
Credits = Iterable[tuple[int, Any]]


def _stored(array: NDArray[Any], info: SerializationInfo) -> str:
    arrays: dict[str, NDArray[Any]] = info.context  # type: ignore[assignment]
    name = f"array_{len(arrays)}"
    arrays[name] = array
    return name


def _loaded(value: Any, info: ValidationInfo) -> NDArray[Any]:
    array = info.context.get(str(value)) if info.context is not None else value
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "bif":
        raise ValueError("the weights lack this array")
    wide = {"b": np.bool_, "i": np.int64, "f": np.float64}[array.dtype.kind]
    return np.ascontiguousarray(array, dtype=wide)


# In the JSON, an array is its name in the weights file.
Array = Annotated[NDArray[Any], PlainValidator(_loaded), PlainSerializer(_stored)]


def stored_as(name: str) -> tuple[PlainValidator, PlainSerializer]:
    """For bytes that are a file of their own beside the plan. In the JSON they are its name."""

    def stored(content: bytes, info: SerializationInfo) -> str:
        files: dict[str, bytes] = info.context  # type: ignore[assignment]
        files[name] = content
        return name

    def loaded(value: Any, info: ValidationInfo) -> Any:
        return value if info.context is None else info.context[name]

    return PlainValidator(loaded), PlainSerializer(stored)


class Shape(NamedTuple):
    kind: Literal["number", "terms", "vector"]
    size: int = 1


NUMBER = Shape("number")


class Record(BaseModel):
    """A part of a plan. NaN and the infinities are stored as strings, to keep the JSON strict."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class Step(Record):
    """A step as it is stored: only what defines the answers."""

    exact: ClassVar[bool] = False
    """Whether it gives the very bits that its library does, which matters to a tree after it."""
    smooth: ClassVar[bool] = True
    """Whether a slight change in its sources changes it slightly, where others may jump."""

    sources: tuple[int, ...] = ()

    def shape(self, sources: Sequence[Shape]) -> Shape:
        """What it gives for sources of these shapes. Raises ValueError if it cannot read them."""
        raise NotImplementedError

    def prepare(self, context: "Context") -> "Runner":
        """The step, ready to run. Whatever makes it fast is derived here."""
        raise NotImplementedError


class Runner(Protocol):
    """A step that is ready to run, from any thread."""

    @property
    def sources(self) -> Sequence[int]:
        """The slots that `one` reads."""

    @property
    def cells(self) -> int:
        """How many numbers it holds at once for each row of a batch."""

    @property
    def work(self) -> float:
        """About how many microseconds it takes for each row of a batch."""

    def one(self, *at: int) -> RowStep:
        """Its form for one row, a list that holds the sources at these places."""

    def run(self, batch: "Batch") -> Any:
        """Its value for a batch. No bit of a row's value may depend on the other rows."""

    def explain(self, batch: "Batch", baselines: "Batch", credit: Any) -> Credits:
        """Hand the credit for its own slot on to earlier slots. See `explanations`."""


@dataclass(frozen=True)
class Context:
    """What a step may consult as it is prepared. It may add features to `steps`.

    No runner may keep it: in that cycle, a dropped model would wait for a garbage collection.
    """

    schema: Schema
    steps: dict[int, Step]
    shapes: Sequence[Shape]
    runners: dict[int, Runner] = field(default_factory=dict)
    """Those of the earlier steps."""

    def add(self, step: Step) -> int:
        slot = len(self.schema.columns) + len(self.steps)
        self.steps[slot] = step
        return slot


class Batch:
    """The values of slots for some rows, computed when they are first asked for."""

    def __init__(
        self, runners: Mapping[int, Any], columns: Columns, known: Mapping[int, Any] | None = None
    ) -> None:
        self.size = len(columns[0])
        self.columns = columns
        self.runners, self._values = runners, dict(known or {})

    def __getitem__(self, slot: int) -> Any:
        if slot not in self._values:
            self._values[slot] = self.once(slot)
        return self._values[slot]

    def matrix(self, slots: Sequence[int]) -> Floats:
        """Numbers side by side, as (rows, slots)."""
        columns = np.empty((len(slots), self.size))
        for column, slot in zip(columns, slots, strict=True):
            column[:] = self.once(slot)
        return np.ascontiguousarray(columns.T)

    def once(self, slot: int) -> Any:
        """A slot's value, which is not kept for the next reader."""
        if slot in self._values:
            return self._values[slot]
        if slot < len(self.columns):
            return np.asarray(self.columns[slot], dtype=np.float64)
        return self.runners[slot].run(self)


def require(condition: Any, step: Step) -> None:
    if not condition:
        raise ValueError(f"the parts of a {type(step).__name__} step do not fit its sources")


def needed(steps: Mapping[int, Step] | Mapping[int, Runner], wanted: Iterable[int]) -> list[int]:
    """The wanted slots and all that they take, columns too, each after its sources."""
    found: dict[int, None] = {}
    waiting = [(slot, False) for slot in reversed([*wanted])]
    while waiting:
        slot, has_sources = waiting.pop()
        if has_sources or slot not in steps:
            found[slot] = None
        elif slot not in found:
            waiting += [(slot, True), *((at, False) for at in reversed(steps[slot].sources))]
    return list(found)


def columns_behind(steps: Mapping[int, Step], slot: int) -> list[int]:
    return [source for source in needed(steps, [slot]) if source not in steps]


def renumbered(columns: int, slots: Iterable[int]) -> dict[int, int]:
    """New numbers for the columns and for these slots, once all others are left out."""
    return {slot: place for place, slot in enumerate(dict.fromkeys([*range(columns), *slots]))}


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`itemgetter`, but it gives a sequence for one place or none as well."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
