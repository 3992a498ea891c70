"""A model as plain data: features, text features and one head. This is the stored format.

Every later release must open it, so it holds only what defines the answers. What makes scoring
fast is derived when a `Scorer` is built.
"""

import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)

from fitserve.scoring.features import Feature, Integers, Record, Slots

PLAN_FILE = "plan.json"
WEIGHTS_FILE = "weights.npz"

Link = Literal["identity", "exp", "logistic", "softmax", "share"]


def _stored(array: NDArray[Any], info: SerializationInfo) -> str:
    arrays: dict[str, NDArray[Any]] = info.context  # type: ignore[assignment]
    name = f"array_{len(arrays)}"
    arrays[name] = array
    return name


def _loaded(value: Any, info: ValidationInfo) -> NDArray[Any]:
    array = info.context.get(str(value)) if info.context is not None else value
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "bif":
        raise ValueError(f"{WEIGHTS_FILE} lacks this array")
    wide = {"b": np.bool_, "i": np.int64, "f": np.float64}[array.dtype.kind]
    return np.ascontiguousarray(array, dtype=wide)


# In the JSON, an array is its name in the weights file.
Array = Annotated[NDArray[Any], PlainValidator(_loaded), PlainSerializer(_stored)]


class Text(Record):
    """One feature for each term of a vocabulary: its count in a text column, weighted.

    The count is made `binary` or `sublinear`, multiplied by `idf`, divided by the text's `norm`
    and multiplied by `scale`, in that order.
    """

    column: int = Field(ge=0)
    analyzer: Literal["word", "char", "char_wb"]
    sizes: tuple[int, int] = Field(description="The shortest and the longest n-gram.")
    lowercase: bool
    strip_accents: Literal["ascii", "unicode"] | None
    token_pattern: str | None
    stop_words: tuple[str, ...]
    terms: tuple[str, ...] = Field(min_length=1)
    binary: bool
    sublinear: bool = False
    idf: Array | None = None
    norm: Literal["l1", "l2"] | None = None
    scale: Array | None = None


class Linear(Record):
    """Each output is its bias plus a weighted sum of the inputs."""

    kind: Literal["linear"] = "linear"
    bias: Array = Field(description="(outputs,)")
    weights: Array = Field(description="(outputs, inputs and terms)")
    means: Array = Field(description="(inputs,), over the training rows. Explanations start here.")

    def fits(self, inputs: int, terms: int) -> bool:
        shapes = self.weights.shape, self.means.shape
        return shapes == ((*self.bias.shape, inputs + terms), (inputs,))


class Trees(Record):
    """Each output is its bias plus the sum of its trees' leaves, divided by `divisor`.

    A row goes left when its input is at most the threshold or, at a node with a subset, when its
    input is a position that the subset marks. A child comes after its parent.
    """

    kind: Literal["trees"] = "trees"
    bias: Array = Field(description="(outputs,)")
    divisor: float = Field(gt=0)
    roots: Array = Field(description="(trees,)")
    starts: Array = Field(description="The first tree of each output; [0] if all share the trees.")
    input: Array = Field(description="(nodes,), the input or term that is tested; -1 at a leaf.")
    threshold: Array = Field(description="(nodes,)")
    subset: Array = Field(description="(nodes,), a row of `subsets`, or -1.")
    subsets: Array = Field(description="(subsets, 256)")
    gap_left: Array = Field(description="(nodes,), whether a missing input goes left.")
    left: Array = Field(description="(nodes,)")
    right: Array = Field(description="(nodes,)")
    value: Array = Field(description="(nodes, outputs a tree). At a split, the mean of its leaves.")

    def fits(self, inputs: int, terms: int) -> bool:
        nodes = len(self.value)
        arrays = self.input, self.threshold, self.subset, self.gap_left, self.left, self.right
        if {array.shape for array in arrays} != {(nodes,)} or self.value.ndim != 2:
            return False
        splits = np.flatnonzero(self.input >= 0)
        children = np.stack([self.left[splits], self.right[splits]])
        return bool(
            (children > splits).all()
            and np.array_equal(np.sort(np.append(children, self.roots)), np.arange(nodes))
            and (self.input < inputs + terms).all()
            and (self.subset < len(self.subsets)).all()
            and self.bias.shape == (len(self.starts) * self.value.shape[1],)
        )

    def levels(self) -> list[Integers]:
        """The splits at each depth, from the roots down."""
        levels, nodes = [], self.roots
        while len(splits := nodes[self.input[nodes] >= 0]):
            levels.append(splits)
            nodes = np.append(self.left[splits], self.right[splits])
        return levels


class Plan(Record):
    """The head reads the `inputs` slots and then each text's terms. The link gives the answer."""

    columns: int = Field(gt=0, description="How many columns the schema has.")
    features: tuple[Feature, ...]
    inputs: tuple[int, ...]
    texts: tuple[Text, ...]
    head: Linear | Trees = Field(discriminator="kind")
    link: Link

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        reads = [(slot, feature.sources) for slot, feature in self.slots().features.items()]
        reads += [(self.columns + len(self.features), self.inputs)]
        reads += [(self.columns, (text.column,)) for text in self.texts]
        if not all(0 <= source < end for end, sources in reads for source in sources):
            raise ValueError("a feature reads a slot that is not there")
        if not self.head.fits(len(self.inputs), sum(len(text.terms) for text in self.texts)):
            raise ValueError("the head's arrays do not fit each other or the features")
        return self

    def slots(self) -> Slots:
        return Slots(self.columns, self.features)

    def term_ranges(self) -> list[slice]:
        """Where each text's terms lie among all that the head reads."""
        ends = np.cumsum([len(self.inputs), *(len(text.terms) for text in self.texts)]).tolist()
        return list(map(slice, ends, ends[1:]))

    def to_files(self) -> dict[str, bytes]:
        """The plan's files by name. Equal plans give equal bytes."""
        arrays: dict[str, Any] = {}
        plan = self.model_dump_json(context=arrays)
        weights = io.BytesIO()
        np.savez_compressed(weights, allow_pickle=False, **arrays)
        return {PLAN_FILE: plan.encode(), WEIGHTS_FILE: weights.getvalue()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        """Read what `to_files` gave, running no code. Raises ValueError if it is malformed."""
        try:
            with np.load(io.BytesIO(files[WEIGHTS_FILE]), allow_pickle=False) as weights:
                arrays = dict(weights)
            return cls.model_validate_json(files[PLAN_FILE], context=arrays)
        except (LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"the plan cannot be read: {error!r}") from error
