"""A model as plain data: a list of steps, and the slots that hold its outputs.

This is the stored format, which docs/reference/format.md describes. A new kind of step is a class,
whose docstring defines what it computes, and a name in `AnyStep`.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from fitserve.scoring.decision import Intervals, Quantiles
from fitserve.scoring.derivation import Derivation
from fitserve.scoring.embeddings import EMBEDDING_FILES, Embedding
from fitserve.scoring.features import FeatureStep
from fitserve.scoring.forecasts import Forecasts
from fitserve.scoring.functions import Apply, Bounds, Function, Interpolation
from fitserve.scoring.heads import Gaussians
from fitserve.scoring.linear import Linear
from fitserve.scoring.links import Float32Link, Link
from fitserve.scoring.outputs import Affine, Average, Multiply
from fitserve.scoring.steps import NUMBER, Record, Shape, Step
from fitserve.scoring.support_vectors import SupportVectors
from fitserve.scoring.text import Text
from fitserve.scoring.trees import Trees
from fitserve.scoring.votes import Coupling, Vote, Wins

PLAN_FILE = "plan.json"
WEIGHTS_FILE = "weights.npz"
TOLERANCE = 1e-9
MOST_TOLERANCE = 1e-3

_Heads = Linear | Trees | SupportVectors | Gaussians | Forecasts
_Curves = Link | Float32Link | Apply | Bounds | Interpolation
_Combinations = Affine | Average | Multiply | Vote | Wins | Coupling
AnyStep = FeatureStep | Function | Text | Embedding | _Heads | _Curves | _Combinations
Upgrade = Callable[[dict[str, Any], dict[str, NDArray[Any]]], None]


class Outputs(Record):
    """The slots that a plan is run for. Each holds a vector."""

    kind: Literal["value", "probabilities", "label"]
    answers: int = Field(description="The value, the probabilities, or a 1 for the class.")
    ranking: int | None = Field(None, description="Its largest names the class, if not `answers`.")
    score: int | None = Field(None, description="What an explanation adds up to, if there is one.")
    error_size: int | None = Field(None, description="What a regression's intervals scale with.")

    def slots(self) -> dict[str, int]:
        return {name: slot for name, slot in self if isinstance(slot, int)}


class Plan(Record):
    columns: int = Field(gt=0, description="How many features it reads.")
    derivation: Derivation | None = Field(
        None, exclude_if=lambda own: own is None, description="If they are not the inputs."
    )
    steps: tuple[Annotated[AnyStep, Field(discriminator="kind")], ...]
    outputs: Outputs
    intervals: Intervals | Quantiles | None = None
    tolerance: float = Field(TOLERANCE, gt=0, le=MOST_TOLERANCE, description="For its probes.")

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        shapes, slots = self.shapes(), self.outputs.slots()
        if not all(0 <= at < len(shapes) and shapes[at].kind == "vector" for at in slots.values()):
            raise ValueError("an output is not a vector's slot")
        sizes = {name: shapes[slot].size for name, slot in slots.items()}
        # Of two classes, the score may be the second's alone.
        if (sizes.get("score"), sizes["answers"]) == (1, 2):
            del sizes["score"]
        if len(set(sizes.values())) > 1 or (sizes["answers"] == 1) != (
            self.outputs.kind == "value"
        ):
            raise ValueError("the outputs' sizes do not fit each other")
        if sizes.get("error_size") != (1 if self.intervals else None):
            raise ValueError("intervals need one size of error for each row")
        return self

    def by_slot(self) -> dict[int, Step]:
        return dict(enumerate(self.steps, self.columns))

    def shapes(self) -> list[Shape]:
        """What each slot holds."""
        shapes = [NUMBER] * self.columns
        for step in self.steps:
            if not all(0 <= source < len(shapes) for source in step.sources):
                raise ValueError("a step reads a slot that is not there")
            shapes.append(step.shape([shapes[source] for source in step.sources]))
        return shapes

    def to_files(self, compressed: bool = True) -> dict[str, bytes]:
        """The plan's files by name. Equal plans give equal bytes."""
        arrays: dict[str, Any] = {}
        plan = self.model_dump_json(context=arrays)
        files = {name: arrays.pop(name) for name in EMBEDDING_FILES if name in arrays}
        weights = io.BytesIO()
        (np.savez_compressed if compressed else np.savez)(weights, allow_pickle=False, **arrays)
        return {PLAN_FILE: plan.encode(), WEIGHTS_FILE: weights.getvalue(), **files}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], *upgrades: Upgrade) -> Self:
        """Read what `to_files` gave, running no code. Raises ValueError if it is malformed.

        Each of the `upgrades` first changes the JSON and the arrays in place.
        """
        try:
            with np.load(io.BytesIO(files[WEIGHTS_FILE]), allow_pickle=False) as weights:
                arrays = dict(weights)
            plan = json.loads(files[PLAN_FILE])
            for upgrade in upgrades:
                upgrade(plan, arrays)
            return cls.model_validate(plan, context={**arrays, **files})
        except (LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"the plan cannot be read: {error!r}") from error
