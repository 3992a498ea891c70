"""The rules by which a new version may replace the live one without anyone's say."""

import math
from collections.abc import Iterator

from fitserve.errors import listed, quoted
from fitserve.schema.columns import (
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    Remark,
)
from fitserve.store.manifest import Manifest


def objections(live: Manifest, new: Manifest) -> list[str]:
    """Each way in which the new version could break the live one's callers or serve them worse."""
    return [*_changed_answers(live, new), *_changed_fields(live, new), *_worse_scores(live, new)]


def _changed_answers(live: Manifest, new: Manifest) -> Iterator[str]:
    if new.task != live.task:
        yield f"it is a {new.task}, not a {live.task}"
    elif repr(new.classes) != repr(live.classes):  # Unlike ==, repr tells 1 from True.
        ours, theirs = (listed(map(str, each.classes or ())) for each in (new, live))
        yield f"its classes are {ours}, which differ from {theirs}"
    elif new.positive_class != live.positive_class:
        yield f"its positive class is {quoted(str(new.positive_class))}, which differs"
    elif new.target != live.target and None not in (new.target, live.target):
        yield f"it predicts {quoted(str(new.target))}, not {quoted(str(live.target))}"


def _changed_fields(live: Manifest, new: Manifest) -> Iterator[str]:
    before, after = live.inputs, new.inputs
    if added := [name for name in after.names if name not in before.names]:
        yield f"it adds the fields {listed(added)}"
    if lost := [name for name in before.names if name not in after.names]:
        yield f"it lacks the fields {listed(lost)}"
    if added or lost:
        return
    if before.names != after.names:
        yield "its fields are in another order, which matters to callers who send bare rows"
        return
    if refused := [name for name in before.ignored if name not in after.ignored]:
        yield f"it refuses the fields {listed(refused)}, which the live one ignores"
    for old, column in zip(before.columns, after.columns, strict=True):
        for demand in _new_demands(old, column):
            yield f"{quoted(column.name)} {demand}"


def _new_demands(old: Column, new: Column) -> Iterator[str]:
    if old.type != new.type:
        yield f"has the type {new.type}, not {old.type}"
        return
    if (old.nullable and not new.nullable) or (old.fillable and not new.fillable):
        yield "may no longer be missing"
    spellings = [*old.gaps]
    if isinstance(old, NumberColumn) and isinstance(new, NumberColumn):
        if any(now > before for before, now in zip(_bounds(old), _bounds(new), strict=True)):
            yield "has stricter bounds"
        if old.unit not in (None, new.unit):
            yield f"no longer takes values in {quoted(str(old.unit))}"
    elif isinstance(old, CategoryColumn) and isinstance(new, CategoryColumn):
        if new.closed and not old.closed:
            yield "no longer takes values unseen in training"
        spellings += old.categories
    elif isinstance(old, BooleanColumn):
        spellings += old.spellings
    elif isinstance(old, DateColumn) and isinstance(new, DateColumn):
        lost = [form for form in old.formats if form not in new.formats]
        if lost:
            yield f"no longer takes dates as {listed(lost)}"
    if refused := [spelling for spelling in spellings if _refuses(new, spelling)]:
        yield f"no longer takes {listed(refused)}"


def _refuses(column: Column, spelling: str) -> bool:
    read = column.read(spelling)
    return isinstance(read, Remark) and read.value is None and read.kind != "missing"


def _bounds(column: NumberColumn) -> tuple[tuple[float, bool], tuple[float, bool], tuple[bool]]:
    """The declared rules, each in a form that is greater when it is stricter."""
    lower = [(column.minimum, False), (column.above, True)]
    upper = [(column.maximum, False), (column.below, True)]
    none = (-math.inf, False)
    return (
        max(((bound, strict) for bound, strict in lower if bound is not None), default=none),
        max(((-bound, strict) for bound, strict in upper if bound is not None), default=none),
        (column.whole,),
    )


def _worse_scores(live: Manifest, new: Manifest) -> Iterator[str]:
    if new.scores.beats_baseline is None:
        yield "it has no scores on unseen rows to compare"
    elif not new.scores.beats_baseline:
        yield "it does no better than the baseline"
    for metric in ("mcc", "r2"):
        before, now = live.scores.metrics.get(metric), new.scores.metrics.get(metric)
        spread = max(live.scores.spread.get(metric, 0), new.scores.spread.get(metric, 0))
        if before is not None and now is not None and now < before - spread:
            yield (
                f"its {metric} is {now:.3f} against {before:.3f}, "
                f"worse by more than the folds' spread of {spread:.3f}"
            )
