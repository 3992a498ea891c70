"""Finds out how a pipeline that was fitted elsewhere reads each of its inputs."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from fitserve.compiler.boosters.booster import fitted_inputs
from fitserve.compiler.builder import AnyHead, Block, Builder, Given, Refusal, Wire, refusal
from fitserve.compiler.dispatch import predict, steps_of
from fitserve.compiler.domains import column_limits
from fitserve.compiler.edges import splits
from fitserve.compiler.frames import unseen_among
from fitserve.scoring.steps import Floats, columns_behind, needed

# A midpoint of two float32s, or a sum of many, has far fewer significant bits than float64's 53.
_THRESHOLD_BITS = 32
_SUM_BITS = 44
# These hold some of an input's own values, or points midway between two.
_SAMPLED = ("data_min_", "data_max_", "max_abs_", "center_", "bin_edges_")
# Other trees round every input to float32, so their thresholds tell nothing.
_SPLIT_AS_GIVEN = ("HistGradientBoosting", "LGBM")


@dataclass(frozen=True)
class Shown:
    """What the data shows of an input: its cells, and whether it is a pandas categorical."""

    cells: Iterable[str | None] = ()
    is_categorical: bool = False


@dataclass
class Use:
    """What a pipeline does with one input. With no `kinds`, it never reads it."""

    kinds: set[Literal["number", "category", "date", "text", "mark"]] = field(default_factory=set)
    categories: list[Any] = field(default_factory=list)
    missing: Any = math.nan
    """What a missing value was in fitting: NaN, None or an imputer's own mark."""
    expects_missing: bool = False
    """Whether an imputer fills it, or an encoder has a category for missing values."""
    native: Any = None
    """Its levels as a pandas categorical, if a booster reads it as a category itself."""
    closed: bool = False
    """Whether the model knows categories that the data lacks, so that it takes no unseen one."""
    rule: tuple[str, float] | None = None
    """The bound within which a function of it is defined, such as ("above", 0.0)."""
    float32: bool = False
    """Whether what a step has learnt shows that it had this type in fitting."""

    @property
    def levels(self) -> Any:
        if self.native is not None:
            return self.native
        return [*self.categories, unseen_among(self.categories), self.missing]


def survey(pipeline: Any, shown: Callable[[int], Shown] = lambda position: Shown()) -> list[Use]:
    """The use of each input. Raises CannotCompile, naming every step that has no plan.

    `shown` gives the data's column for an input, since a booster may keep no names of categories.
    """
    surveyor = _Surveyor(fitted_inputs(steps_of(pipeline)[0])[1] or 1, shown)
    with warnings.catch_warnings(action="ignore"):
        predict(surveyor, pipeline, Block([Given(at) for at in range(surveyor.columns)]))
    if surveyor.obstacles:
        raise Refusal(surveyor.obstacles)
    for column in surveyor.float32_columns():
        surveyor.uses[column].float32 = True
    for column, rule in column_limits(surveyor.steps).items():
        surveyor.uses[column].rule = rule
    return surveyor.uses


class _Surveyor(Builder):
    """A builder that notes what each step asks of a given column. Its steps are thrown away."""

    def __init__(self, columns: int, shown: Callable[[int], Shown]) -> None:
        super().__init__(columns, {})
        self.uses = [Use() for _ in range(columns)]
        self._shown = shown
        self._read: dict[int, tuple[Any, list[int]]] = {}
        self._split_in_float32: list[int] = []

    def float32_columns(self) -> list[int]:
        shown = [own for step, own in self._read.values() if _learnt_in_float32(step)]
        for step, own in self._read.values():
            # Terms are not among the slots, so positions hold only for a step that reads none.
            if len(own) >= getattr(step, "n_features_in_", 0):
                shown.append([own[position] for position in _sampled_in_float32(step)])
        slots = needed(self.steps, chain(self._split_in_float32, *shown))
        return [slot for slot in slots if slot < self.columns]

    def refuse(self, error: Refusal) -> None:
        self.obstacles += error.obstacles

    def number(self, step: Any, wire: Wire) -> int:
        if isinstance(wire, Given):
            self._use(wire).kinds.add("number")
        slot = wire.column if isinstance(wire, Given) else super().number(step, wire)
        self._read.setdefault(id(step), (step, []))[1].append(slot)
        return slot

    def wired(self, step: Any, head: AnyHead, block: Block) -> AnyHead:
        head = super().wired(step, head, block)
        slots, thresholds = splits(self.steps, head)
        self._split_in_float32 += [
            slot
            for slot in np.unique(slots).tolist()
            if _split_in_float32(step, np.unique(thresholds[slots == slot]))
        ]
        return head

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
        if use.native is None:
            use.categories = [*dict.fromkeys(use.categories + known)]
        missing = [category for category in fitted.tolist() if pd.isna(category)]
        if len(blanks := [*missing, *[""] * ("" in known)]) > 1:
            both = " and ".join(map(repr, blanks))
            raise refusal(encoder, f"with {both} as categories, which a file cannot tell apart,")
        if missing:
            use.missing, use.expects_missing = missing[0], True
        return list(use.levels)

    def observed(self, wire: Wire) -> list[str]:
        cells = self._shown(wire.column).cells if isinstance(wire, Given) else ()
        return [cell for cell in dict.fromkeys(cells) if cell]

    def is_categorical(self, wire: Wire) -> bool:
        return isinstance(wire, Given) and self._shown(wire.column).is_categorical

    def native(self, wire: Given, levels: pd.Categorical, closed: bool = False) -> list[Any]:
        use = self._use(wire)
        use.kinds.add("category")
        *use.categories, _, missing = levels.tolist()
        if not pd.isna(missing):
            use.missing = missing
        use.expects_missing |= isinstance(missing, str)
        use.native, use.closed = levels, use.closed or closed
        return list(levels)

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
            self.uses[column].expects_missing = True
        return super().filled(slot, mark, value)

    def _use(self, wire: Given) -> Use:
        use = self.uses[wire.column]
        if wire.fills:
            mark = wire.fills[0][0]
            use.missing, use.expects_missing = math.nan if mark is pd.NA else mark, True
        return use


def _learnt_in_float32(step: Any) -> bool:
    """Whether what a step has learnt shows that all its inputs were float32. No text file says."""
    if type(step) is StandardScaler and step.mean_ is not None:
        return _mostly_short(step.mean_ * step.n_samples_seen_, _SUM_BITS, 0.6)
    learnt = (own[0] if type(own) is list and own else own for own in vars(step).values())
    return any(isinstance(own, np.ndarray) and own.dtype == np.float32 for own in learnt)


def _sampled_in_float32(step: Any) -> Iterator[int]:
    """The positions of inputs that were float32, even if the step widened them beside others."""
    for name in _SAMPLED:
        if (learnt := getattr(step, name, None)) is not None:
            for position, numbers in enumerate(learnt):
                telling = _telling(np.array(numbers, dtype=np.float64, ndmin=1))
                if (_is_short(telling, 25) & ~_is_short(telling, 18)).any():
                    yield position


def _split_in_float32(step: Any, thresholds: Floats) -> bool:
    """Whether the input that a step's trees split at these values was float32."""
    name = getattr(step, "name", type(step).__name__)
    return name.startswith(_SPLIT_AS_GIVEN) and _mostly_short(thresholds, _THRESHOLD_BITS, 0.9)


def _mostly_short(numbers: Floats, bits: int, share: float) -> bool:
    telling = _telling(numbers)
    return len(telling) > 0 and bool(_is_short(telling, bits).mean() >= share)


def _telling(numbers: Floats) -> Any:
    """Whole numbers, halves and the like are left out, since they are short in any type."""
    numbers = numbers[(abs(numbers) > 1e-30) & (abs(numbers) < 1e30)]
    return numbers[~(_is_short(numbers, 12) | _near(numbers, np.round(4 * numbers) / 4))]


def _is_short(numbers: Floats, bits: int) -> Any:
    fraction, exponent = np.frexp(numbers)
    return _near(numbers, np.ldexp(np.round(fraction * 2.0**bits), exponent - bits))


def _near(numbers: Floats, others: Floats) -> Any:
    return abs(numbers - others) <= abs(np.spacing(numbers))
