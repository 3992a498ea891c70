"""The rules by which a new version may replace the live one without anyone's say."""

from collections.abc import Iterator

from fitserve.errors import listed, quoted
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
        for demand in column.new_demands(old):
            yield f"{quoted(column.name)} {demand}"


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
