"""Finds out how a pipeline that was fitted elsewhere reads each of its inputs."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from fitserve.compiler.builder import Block, Builder, Given, Wire
from fitserve.compiler.composition import steps_of
from fitserve.compiler.dispatch import predict
from fitserve.compiler.frames import unseen_among
from fitserve.compiler.refusals import Refusal, refusal
from fitserve.scoring.graph import columns_behind


@dataclass
class Use:
    """What a pipeline does with one input. With no `kinds`, it never reads it."""

    kinds: set[Literal["number", "category", "date", "text", "mark"]] = field(default_factory=set)
    categories: list[Any] = field(default_factory=list)
    gap: Any = math.nan
    """What a gap was in fitting: NaN, None or an imputer's own mark."""
    expects_gaps: bool = False
    """Whether an imputer fills it, or an encoder has a category for a gap."""

    @property
    def levels(self) -> list[Any]:
        return [*self.categories, unseen_among(self.categories), self.gap]


@dataclass(frozen=True)
class Inputs:
    """`names` is None unless the pipeline was fitted on a data frame."""

    form: Literal["frame", "array", "texts"]
    names: tuple[str, ...] | None
    uses: list[Use]


def survey(pipeline: Any) -> Inputs:
    """The pipeline's inputs. Raises CannotCompile, naming every step that has no plan."""
    steps = steps_of(pipeline)
    names = getattr(steps[0], "feature_names_in_", None)
    count = getattr(steps[0], "n_features_in_", None)
    surveyor = _Surveyor(count or 1)
    with warnings.catch_warnings(action="ignore"):
        predict(surveyor, pipeline, Block([Given(at) for at in range(count or 1)]))
    if surveyor.obstacles:
        raise Refusal(surveyor.obstacles)
    if names is not None:
        return Inputs("frame", tuple(names), surveyor.uses)
    return Inputs("array" if count else "texts", None, surveyor.uses)


class _Surveyor(Builder):
    """A builder that notes what each step asks of a given column. Its steps are thrown away."""

    def __init__(self, columns: int) -> None:
        super().__init__(columns, {})
        self.uses = [Use() for _ in range(columns)]

    def refuse(self, error: Refusal) -> None:
        self.obstacles += error.obstacles

    def number(self, step: Any, wire: Wire) -> int:
        if not isinstance(wire, Given):
            return super().number(step, wire)
        self._use(wire).kinds.add("number")
        return wire.column

    def is_category(self, wire: Given) -> bool:
        return True

    def levels(self, wire: Wire, encoder: Any = None, position: int = 0) -> list[Any] | None:
        if not isinstance(wire, Given):
            return None
        use, fitted = self._use(wire), encoder.categories_[position]
        known = [category for category in fitted.tolist() if not pd.isna(category)]
        if fitted.dtype.kind in "mM" or not all(isinstance(c, str | int | float) for c in known):
            raise refusal(encoder, "on categories that are not texts, numbers or booleans")
        use.kinds.add("category")
        use.categories = [*dict.fromkeys(use.categories + known)]
        gaps = [category for category in fitted.tolist() if pd.isna(category)]
        if gaps:
            use.gap, use.expects_gaps = gaps[-1], True
        return use.levels

    def text(self, step: Any, block: Block) -> int:
        column = super().text(step, block)
        self.uses[column].kinds.add("text")
        return column

    def dates(self, step: Any, block: Block) -> list[int]:
        slots = self.numbers(step, block)
        for slot in slots:
            for column in columns_behind(self.steps, slot):
                self.uses[column].kinds.add("date")
        return slots

    def marked(self, step: Any, wire: Wire, mark: Any) -> int:
        if not isinstance(wire, Given):
            return super().marked(step, wire, mark)
        self.uses[wire.column].kinds.add("mark")
        return self.table(wire.column, [0])

    def filled(self, slot: int, mark: Any, value: float) -> int:
        for column in columns_behind(self.steps, slot):
            self.uses[column].expects_gaps = True
        return super().filled(slot, mark, value)

    def _use(self, wire: Given) -> Use:
        use = self.uses[wire.column]
        if wire.fills:
            mark = wire.fills[0][0]
            use.gap, use.expects_gaps = math.nan if mark is pd.NA else mark, True
        return use
