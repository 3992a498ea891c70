"""The rules by which a new version may replace the live one without anyone's say."""

from collections.abc import Iterator
from typing import Any

from fitserve.errors import listed, quoted
from fitserve.monitoring.profile import Profile
from fitserve.publishing.contest import Verdict, contest, is_stricter
from fitserve.publishing.faults import find_faults
from fitserve.publishing.replay import OTHER_SCALE
from fitserve.report.evidence import Evidence
from fitserve.schema.columns import Column, NumberColumn
from fitserve.store.manifest import Manifest
from fitserve.store.recipe import RECIPE, SavedRecipe, saved_recipe
from fitserve.store.version import Version


def review(
    live: Version,
    new: Manifest,
    recipe: SavedRecipe,
    evidence: Evidence | None,
    profile: Profile | None = None,
) -> Verdict:
    """Each way in which the new version could break the live one's callers or serve them worse."""
    old = live.manifest
    reasons = objections(old, new)
    if any(_changed_answers(old, new)):
        return Verdict(tuple(reasons))
    before, after = _rule(old, saved_recipe(live.path)), _rule(new, recipe)
    if before != after:
        reasons.append(f"its decision rule is {after}, and the live version's is {before}")
        advice = f"To keep the live version's options, use: fitserve retrain {live.name} FILE"
        return Verdict(tuple(reasons), advice if (live.path / RECIPE).is_file() else "")
    faults = find_faults(live, new, evidence, profile) if evidence and profile else Verdict()
    reasons += faults.objections
    scores = contest(live, new, evidence)
    remarks = [scores.remark, faults.remark]
    if not reasons and (retired := _retired(old, new)):
        remarks += [f"It ignores {listed(retired)}, which rows without names must now leave out."]
    return Verdict((*reasons, *scores.objections), " ".join(filter(None, remarks)))


def objections(live: Manifest, new: Manifest) -> list[str]:
    """Those that the two manifests are enough to show."""
    return [*_changed_answers(live, new), *_changed_fields(live, new), *_unproven(live, new)]


def canary_objections(live: Manifest, new: Manifest) -> list[str]:
    """A caller cannot tell which version will answer, so both must take and give the same."""
    reasons = [*_changed_answers(live, new), *_changed_fields(live, new)]
    if retired := _retired(live, new):
        reasons.append(f"it would refuse rows without names that hold {listed(retired)}")
    if live.has_intervals and not new.has_intervals:
        reasons.append("it would refuse requests for an interval")
    if live.compiled and not new.compiled:
        reasons.append("it is uncompiled, so a server runs it only with --trust-pickles")
    return reasons


def shadow_objections(live: Manifest, new: Manifest) -> list[str]:
    """A shadow answers nobody, so it is enough that its answers can be compared."""
    targets = {live.target, new.target} - {None}
    if len(targets) < 2 and live.task.is_comparable(new.task):
        return []
    return list(_changed_answers(live, new))


def unsent_fields(live: Manifest, new: Manifest) -> list[str]:
    """Those that the new version needs and the live one refuses, so that no request has them."""
    taken = {*live.inputs.names, *live.inputs.ignored}
    return [c.name for c in new.inputs.columns if not (c.nullable or c.name in taken)]


def _rule(manifest: Manifest, recipe: SavedRecipe) -> str:
    """What was asked of the decision. A threshold that was sought may move with the data."""
    asked = {key: value for key, value in recipe.threshold.items() if key != "positive"}
    parts = [f"--{key.replace('_', '-')} {value}" for key, value in sorted(asked.items())]
    if len(manifest.classes or ()) != 2:
        parts = ["the likeliest class"]
    elif asked.keys() <= {"value"}:
        parts = [f"a threshold of {0.5 if manifest.threshold is None else manifest.threshold}"]
    if weights := recipe.model.get("class_weight"):
        weights = dict(sorted(weights.items())) if isinstance(weights, dict) else weights
        parts.append(f"with the class weights {weights!r}")
    return " ".join(parts)


def _changed_answers(live: Manifest, new: Manifest) -> Iterator[str]:
    if new.task_name != live.task_name:
        yield f"it is a {new.task_name}, not a {live.task_name}"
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
    kept = [column for column in before.columns if column.name not in _retired(live, new)]
    if lost := [column.name for column in kept if column.name not in after.names]:
        yield f"it lacks the fields {listed(lost)}"
    if added or lost:
        return
    if tuple(column.name for column in kept) != after.names:
        yield "its fields are in another order, which matters to callers who send bare rows"
        return
    if refused := [name for name in before.ignored if name not in after.ignored]:
        yield f"it refuses the fields {listed(refused)}, which the live one ignores"
    for old, column in zip(kept, after.columns, strict=True):
        for demand in column.new_demands(old):
            yield f"{quoted(column.name)} {demand}"
        if ratio := _rescaling(old, column, live.example.get(old.name), new.example.get(old.name)):
            yield (
                f"{quoted(column.name)} is about {float(f'{ratio:.2g}'):,g} times its size in the "
                "live version, as if it were in another unit"
            )


def _rescaling(old: Column, new: Column, typical: Any, now: Any) -> float | None:
    """By how much a number's typical value and its range have both grown, if they agree on it."""
    if not (isinstance(old, NumberColumn) and isinstance(new, NumberColumn)) or new.rising:
        return None
    if not ({type(typical), type(now)} <= {int, float} and typical and old.high > old.low):
        return None
    ratio, wider = float(now / typical), (new.high - new.low) / (old.high - old.low)
    if min(ratio, wider) >= OTHER_SCALE or max(ratio, wider) <= 1 / OTHER_SCALE:
        return ratio if wider / 3 < ratio < wider * 3 else None
    return None


def _retired(live: Manifest, new: Manifest) -> list[str]:
    """The column of groups or time, if a stricter validation has shown that it is no feature."""
    name = new.scores.validation.column if new.scores.validation else None
    dropped = name in live.inputs.names and name in new.inputs.ignored
    return [name] if name and dropped and is_stricter(live, new) else []


def _unproven(live: Manifest, new: Manifest) -> Iterator[str]:
    if live.compiled and not new.compiled:
        yield "it is uncompiled, so a server runs it only with --trust-pickles"
    only_stricter = is_stricter(live, new) and new.data_sha256 == live.data_sha256
    if new.scores.beats_baseline is None:
        yield "it has no scores on unseen rows to compare"
    elif not new.scores.beats_baseline and not only_stricter:
        yield "it does no better than the baseline"
