"""Checks that a new version takes and gives what the live one's callers rely on."""

from collections.abc import Iterator
from typing import Any

from fitserve.checks import Finding
from fitserve.errors import listed, quoted
from fitserve.options import flag
from fitserve.publishing.context import LIMITS, Context, hold_back
from fitserve.schema.columns import Column, NumberColumn
from fitserve.store.manifest import Manifest
from fitserve.store.version import RECIPE, SavedRecipe, saved_recipe


def changed_target(context: Context) -> Iterator[Finding]:
    live, new = context.live, context.new
    if new.task_name != live.task_name:
        change = f"it is a {new.task_name}, not a {live.task_name}"
    elif not new.task.can_replace(live.task):
        ours, theirs = (listed(map(str, each.task.classes)) for each in (new, live))
        change = f"its classes are {ours}, which differ from {theirs}"
    elif new.positive_class != live.positive_class:
        change = f"its positive class is {quoted(str(new.positive_class))}, which differs"
    elif new.target != live.target and None not in (new.target, live.target):
        change = f"it predicts {quoted(str(new.target))}, not {quoted(str(live.target))}"
    else:
        return
    yield hold_back("target_changed", change)


def changed_label_set(context: Context) -> Iterator[Finding]:
    """Rare labels come and go with the rows. A common one that is gone was lost on the way."""
    before, after = context.live.label_shares, context.new.label_shares
    if not (before and after):
        return
    if added := [label for label in after if label not in before]:
        yield Finding("labels_added", f"It also gives the new labels {listed(added)}.")
    if lost := {label: share for label, share in before.items() if label not in after}:
        is_common = max(lost.values()) * context.new.rows >= LIMITS.fewest_expected
        if is_common or sum(lost.values()) > LIMITS.lost_labels * sum(before.values()):
            names = listed(sorted(lost, key=lambda label: -lost[label]))
            yield hold_back("labels_lost", f"it lacks the labels {names}")
        else:
            yield Finding("rare_labels_lost", f"It no longer gives the rare labels {listed(lost)}.")


def changed_fields(context: Context) -> Iterator[Finding]:
    live, new = context.live, context.new
    before, after, retired = live.inputs, new.inputs, retired_field(context)
    if added := [name for name in after.names if name not in before.names]:
        yield hold_back("fields_added", f"it adds the fields {listed(added)}")
    kept = [column for column in before.columns if column.name != retired]
    if lost := [column.name for column in kept if column.name not in after.names]:
        yield hold_back("fields_lost", f"it lacks the fields {listed(lost)}")
    if added or lost:
        return
    if tuple(column.name for column in kept) != after.names:
        reason = "its fields are in another order, which matters to callers who send bare rows"
        yield hold_back("fields_reordered", reason)
        return
    if refused := [name for name in before.ignored if name not in after.ignored]:
        reason = f"it refuses the fields {listed(refused)}, which the live one ignores"
        yield hold_back("fields_refused", reason)
    for old, column in zip(kept, after.columns, strict=True):
        for demand in column.breaking_changes(old):
            yield hold_back("field_stricter", f"{quoted(old.name)} {demand}", old.name)
        if ratio := _rescaling(old, column, live.example.get(old.name), new.example.get(old.name)):
            yield hold_back(
                "field_rescaled",
                f"{quoted(old.name)} is about {float(f'{ratio:.2g}'):,g} times its size in the "
                "live version, as if it were in another unit",
                old.name,
            )
    if retired:
        note = f"It ignores {quoted(retired)}, which rows without names must now leave out."
        yield Finding("field_retired", note, retired)


def retired_field(context: Context) -> str | None:
    """The column of groups or time, if a stricter validation has shown that it is no feature."""
    name = context.validation.column
    dropped = name in context.live.inputs.names and name in context.new.inputs.ignored
    return name if dropped and context.is_stricter else None


def _rescaling(old: Column, new: Column, typical: Any, now: Any) -> float | None:
    """By how much a number's typical value and its range have both grown, if they agree on it."""
    if not (isinstance(old, NumberColumn) and isinstance(new, NumberColumn)) or new.rising:
        return None
    if not ({type(typical), type(now)} <= {int, float} and typical and old.high > old.low):
        return None
    ratio, wider = float(now / typical), (new.high - new.low) / (old.high - old.low)
    if min(ratio, wider) >= LIMITS.other_unit or max(ratio, wider) <= 1 / LIMITS.other_unit:
        return ratio if wider / LIMITS.same_growth < ratio < wider * LIMITS.same_growth else None
    return None


def uncompiled(context: Context) -> Iterator[Finding]:
    if context.live.compiled and not context.new.compiled:
        reason = "it is uncompiled, so a server runs it only with --trust-pickles"
        yield hold_back("uncompiled", reason)


def live_uncompiled(context: Context) -> Iterator[Finding]:
    if not context.live.compiled:
        reason = "the live version is uncompiled, and its pickle was not run to compare the two"
        yield hold_back("live_uncompiled", reason)


def changed_decision(context: Context) -> Iterator[Finding]:
    """What was asked for counts, since a threshold that was sought moves with the data."""
    path = context.live_path
    both = (context.live, saved_recipe(path)), (context.new, context.recipe)
    by_default = all(manifest.scores.metrics and not _asked(recipe) for manifest, recipe in both)
    before, after = (_rule(manifest, recipe, by_default) for manifest, recipe in both)
    if before != after:
        reason = f"its decision rule is {after}, and the live version's is {before}"
        yield hold_back("decision_changed", reason)
        if (path / RECIPE).is_file():
            command = f"fitserve retrain {path.parent.name} FILE"
            yield Finding("use_retrain", f"To keep the live version's options, use: {command}")


def _asked(recipe: SavedRecipe) -> dict[str, Any]:
    return {key: value for key, value in sorted(recipe.threshold.items()) if key != "positive"}


def _rule(manifest: Manifest, recipe: SavedRecipe, by_default: bool) -> str:
    asked = _asked(recipe)
    if not (manifest.task.takes_threshold or manifest.thresholds):
        rule = "the likeliest class"
    elif by_default or (manifest.thresholds and not asked):
        rule = "the default threshold"
    elif asked.keys() <= {"value"}:
        usual = asked.get("value", 0.5)
        rule = f"a threshold of {usual if manifest.threshold is None else manifest.threshold}"
    else:
        rule = " ".join(f"{flag(key)} {value}" for key, value in asked.items())
    if weights := recipe.model.get("class_weight"):
        weights = dict(sorted(weights.items())) if isinstance(weights, dict) else weights
        rule += f" with the class weights {weights!r}"
    return rule


def refused_requests(context: Context) -> Iterator[Finding]:
    """What a new version may stop taking once it is live, but not while the two take turns."""
    if name := retired_field(context):
        reason = f"it would refuse rows without names that hold {quoted(name)}"
        yield hold_back("field_retired", reason, name)
    if context.live.has_intervals and not context.new.has_intervals:
        yield hold_back("intervals_lost", "it would refuse requests for an interval")
    theirs, ours = (each.inputs.horizon for each in (context.live, context.new))
    if ours and not (theirs and {*theirs.periods} <= {*ours.periods}):
        yield hold_back("periods_lost", "it would refuse periods that the live version answers")
