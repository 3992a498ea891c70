"""A version's profile: the bins of each column and of the predictions, with training's counts.

The bins are fixed at training, so live rows can be counted into them and forgotten, and the counts
of workers and replicas add up.
"""

from collections.abc import Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from fitserve.evaluation.metrics import Floats, Integers
from fitserve.scoring.decision import Decision

PROFILE = "profile.json"

Watch = Literal["both", "rise", "neither"]
Measure = Literal["value", "length", "unknown_words"]

_LARGEST = float(np.finfo(np.float32).max)
_TEXT_READ = 200
"""Words are looked for in so many characters of a text, which bounds the time."""


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Bin(_Stored):
    label: str
    rows: int
    watch: Watch = "both"
    """Which changes of its share are drift. As dates move on, old bins empty and the last fills."""


class Histogram(_Stored):
    """A category's bin is `codes[code]`. A number's is how many `edges` it reaches, or the last."""

    measure: Measure = "value"
    bins: tuple[Bin, ...] = ()
    edges: tuple[float, ...] = ()
    codes: tuple[int, ...] = ()
    words: tuple[str, ...] = ()
    clustering: float = 1
    """How many times further chance moves its counts, in variance, since rows come in groups."""

    @cached_property
    def _lookup(self) -> NDArray[Any]:
        return np.array(self.codes) if self.codes else np.array([*self.edges, np.inf], np.float32)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.words)

    def places(self, values: Any) -> Integers:
        """The bin of each of a column's values."""
        if self.codes:
            return np.asarray(self._lookup[np.asarray(values)])
        return np.asarray(self._lookup.searchsorted(self._measured(values), "right"))

    def count(self, values: Any) -> Integers:
        """How many lie in each bin. Sorting numbers is quicker than finding each one's place."""
        if self.codes:
            return np.bincount(self.places(values), minlength=len(self.bins))
        ends = np.sort(self._measured(values)).searchsorted(self._lookup).tolist()
        return np.asarray(np.subtract([*ends, len(values)], [0, *ends]))

    def _measured(self, values: Any) -> NDArray[np.float32]:
        if self.measure != "value":
            values = lengths(values) if self.measure == "length" else unknown(values, self._known)
        return single(values)


class ColumnProfile(_Stored):
    name: str
    weight: float
    """Its share of the model's influence."""
    histograms: tuple[Histogram, ...]


class Profile(_Stored):
    rows: int
    columns: tuple[ColumnProfile, ...]
    predictions: ColumnProfile

    @cached_property
    def parts(self) -> list[tuple[ColumnProfile, list[tuple[Histogram, slice]]]]:
        """Each column and then the predictions, with their histograms' places in the counts."""
        parts, end = [], 0
        for column in (*self.columns, self.predictions):
            own = []
            for histogram in column.histograms:
                own.append((histogram, slice(end, end := end + len(histogram.bins))))
            parts.append((column, own))
        return parts

    @cached_property
    def size(self) -> int:
        return sum(len(histogram.bins) for _, own in self.parts for histogram, _ in own)

    def count(self, columns: Sequence[Any], answers: Floats, decision: Decision) -> Integers:
        """How many of these rows lie in each bin."""
        values = (*columns, predicted(answers, decision))
        return np.concatenate(
            [
                histogram.count(own)
                for (column, _), own in zip(self.parts, values, strict=True)
                for histogram in column.histograms
            ]
        )


def read_profile(version: Path) -> Profile | None:
    """None if the version has no sound profile, as one of format 1 has not."""
    try:
        return Profile.model_validate_json((version / PROFILE).read_bytes())
    except (OSError, ValueError):
        return None


def predicted(answers: Floats, decision: Decision) -> NDArray[Any]:
    """Each row's value, or its class by the model's own rule, whatever a caller's threshold was."""
    return answers[:, 0] if answers.shape[1] == 1 else decision.many(answers)


def single(values: Any) -> NDArray[np.float32]:
    """In single precision, so that 5.1 lies in one bin whether it came as FP32 or as JSON."""
    numbers = np.asarray(values, np.float64)
    return np.asarray(np.maximum(np.minimum(numbers, _LARGEST), -_LARGEST), np.float32)


def words_of(text: str) -> list[str]:
    return text[:_TEXT_READ].lower().split()


def lengths(texts: Sequence[str]) -> Floats:
    """In characters. An empty text is a gap."""
    sizes = np.fromiter(map(len, texts), np.float64, len(texts))
    return np.where(sizes > 0, sizes, np.nan)


def unknown(texts: Sequence[str], known: Set[str]) -> Floats:
    """The percentage of each text's words that are not among the known."""
    return np.array(
        [
            100 * len(words - known) / len(words) if words else np.nan
            for words in map(set, map(words_of, texts))
        ]
    )
