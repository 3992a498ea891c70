"""The classes as the report shows them: the largest by name, and the others as one."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.report.canvas import LOOKS, OTHER, Key, Look
from fitserve.report.evidence import ModelReport
from fitserve.report.labels import distinct
from fitserve.report.wording import named

_SAYS_NOTHING = re.compile(r"[-+.\d]+|.|yes|no|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class Group:
    """One class, or all the small ones together."""

    label: str
    members: tuple[int, ...]
    look: Look

    @property
    def key(self) -> Key:
        return Key(self.label, self.look.colour, self.look.glyph)

    def holds(self, classes: NDArray[Any]) -> NDArray[np.bool_]:
        return np.isin(classes, self.members)


def class_names(report: ModelReport) -> list[str]:
    return distinct(report.manifest.classes or ())


def class_title(report: ModelReport, index: int) -> str:
    """A class as a sentence names it. One like 0 or Yes needs the target's name to mean a thing."""
    name, target = class_names(report)[index], report.manifest.target
    return f"“{named(target)}: {name}”" if target and _SAYS_NOTHING.fullmatch(name) else f"“{name}”"


def class_sizes(report: ModelReport) -> NDArray[np.intp]:
    """Rows in each class: all 0 when the truth is not known, and none in a regression."""
    count = len(report.manifest.classes or ())
    if report.truth is None or not count:
        return np.zeros(count, dtype=np.intp)
    return np.bincount(report.truth, minlength=count)


def largest_classes(report: ModelReport, limit: int) -> list[int]:
    """The classes with the most rows, in the model's order."""
    return sorted(np.argsort(-class_sizes(report), kind="stable")[:limit].tolist())


def positive_index(report: ModelReport) -> int | None:
    """Which class the threshold applies to. None unless there are two."""
    manifest = report.manifest
    return manifest.decision.positive if len(manifest.classes or ()) == 2 else None


def threshold(report: ModelReport) -> float:
    return 0.5 if report.manifest.threshold is None else report.manifest.threshold


def class_groups(report: ModelReport, limit: int = len(LOOKS)) -> list[Group]:
    names, shown = class_names(report), largest_classes(report, limit)
    # The positive class is orange whichever comes first.
    looks = LOOKS[1::-1] if positive_index(report) == 0 else LOOKS * limit
    groups = [
        Group(names[index], (index,), look) for index, look in zip(shown, looks, strict=False)
    ]
    rest = tuple(index for index in range(len(names)) if index not in shown)
    if rest:
        label = names[rest[0]] if len(rest) == 1 else f"{len(rest):,} others"
        groups.append(Group(label, rest, OTHER))
    return groups
