"""Whether a new version scores worse than the live one, by the fairest comparison to be had."""

from dataclasses import dataclass

import numpy as np

from fitserve.evaluation.comparison import Comparison, compare
from fitserve.evaluation.metrics import LOSSES, Scored
from fitserve.publishing.replay import Replay, changed_labels, replay
from fitserve.publishing.seen import read_seen
from fitserve.report.evidence import Evidence, HeldOut
from fitserve.report.wording import audience, counted
from fitserve.store.manifest import RANDOM, Manifest, Scores, Validation
from fitserve.store.version import Version

_FEWEST_ROWS = 40
_FEWEST_GROUPS = 5
_DOUBTFUL = 0.03
"""If every metric loses this much and that is still within noise, the rows are too few to tell."""
_DOUBTFUL_COST, _COST_ALLOWANCE = 0.1, 0.04
"""As shares of the live version's cost."""


@dataclass(frozen=True)
class Verdict:
    """Why a version must not go live, if anything says so, and a remark on how that was found."""

    objections: tuple[str, ...] = ()
    remark: str = ""


def contest(live: Version, new: Manifest, evidence: Evidence | None) -> Verdict:
    """For two versions that answer the same question."""
    if evidence is None or evidence.truth is None or evidence.held_out is None:
        return _like_with_like(live.manifest, new, "its rows are not at hand")
    held, rows = evidence.held_out, evidence.held_out.rows
    in_time = _validation(new.scores).kind == "time"
    if in_time and held.fold is not None:
        rows = rows[held.fold == held.fold.max()]  # Earlier folds were fitted on far fewer rows.
    seen = read_seen(live.path)
    if asked := replay(live, new, evidence, np.arange(len(evidence.truth))):
        parts = {"the new rows": seen.unseen(new.inputs, evidence, asked.rows)} if seen else {}
        parts[f"the rows after the first {live.manifest.rows:,}"] = asked.rows >= live.manifest.rows
        if in_time:
            parts["the latest rows"] = np.isin(asked.rows, rows)
        if change := changed_labels(asked, new, parts):
            return Verdict((change,))
    if _validation(live.manifest.scores) != _validation(new.scores):
        why = "the two were validated differently"
    elif _validation(new.scores).time:
        why = "both groups and time were held out"
    elif seen is None:
        why = "the rows that the live version saw cannot be told"
    else:
        why = "too few rows are new to the live version"
        unseen = seen.unseen(new.inputs, evidence, rows)
        # Having seen part of a period, the live version would know more of the rest than a fold.
        fair = not in_time or unseen.mean() > 0.8 * seen.recognised
        asked = replay(live, new, evidence, rows[unseen]) if fair else None
        if asked and (verdict := _on_unseen_rows(asked, held, new)):
            return verdict
    # The live version may have been fitted on these rows, so they can acquit but not convict.
    if asked := replay(live, new, evidence, rows):
        paired = _paired(asked, held, new)
        losses = _clear_losses(paired)
        if not losses and not (live.manifest.scores.metrics and _is_doubtful(paired)):
            return Verdict(
                remark=f"Compared on {counted(paired.rows, 'row')} that the live version may have "
                f"seen, since {why}: {_figures(paired)}."
            )
        if not live.manifest.scores.metrics:
            return Verdict(
                (f"{losses[0]} on the same rows",),
                "The live version was imported, so it has no held-out scores, and may have been "
                "fitted on these rows. Compare the two on new ones with fitserve evaluate.",
            )
    return _like_with_like(live.manifest, new, why)


def is_stricter(live: Manifest, new: Manifest) -> bool:
    """Whether the new version alone holds out by some group or by time."""
    ours = _validation(new.scores)
    return ours.dependence is not None and ours != _validation(live.scores)


def _on_unseen_rows(asked: Replay, held: HeldOut, new: Manifest) -> Verdict | None:
    few_groups = asked.dependence == "group" and len(np.unique(asked.keys)) < _FEWEST_GROUPS
    if len(asked.rows) < _FEWEST_ROWS or few_groups:
        return None
    paired = _paired(asked, held, new)
    rows = f"{counted(paired.rows, 'row')} that the live version never saw"
    if losses := _clear_losses(paired):
        return Verdict((f"{losses[0]}, worse beyond noise on {rows}",))
    if _is_doubtful(paired):
        return None
    return Verdict(remark=f"Compared on {rows}: {_figures(paired)}.")


def _is_doubtful(paired: Comparison) -> bool:
    theirs, ours = (result.metrics for result in paired.results)
    return all(
        _worsening(name, ours[name] - theirs[name])
        > (_DOUBTFUL_COST * theirs[name] if name == "cost" else _DOUBTFUL)
        for name in _judged(ours, theirs)
    )


def _paired(asked: Replay, held: HeldOut, new: Manifest) -> Comparison:
    own = np.searchsorted(held.rows, asked.rows)
    ours = Scored(asked.live.truth, held.answers[own], held.predicted[own])
    return compare([asked.live, ours], [new.task] * 2, asked.dependence, asked.keys)


def _judged(ours: dict[str, float], theirs: dict[str, float]) -> list[str]:
    """The metrics that decide, foremost first. Where errors have a cost, nothing else does."""
    shared = ours.keys() & theirs.keys()
    return (
        ["cost"] if "cost" in shared else [*filter(shared.__contains__, ("mcc", "r2", "roc_auc"))]
    )


def _worsening(metric: str, change: float) -> float:
    return change if metric in LOSSES else -change


def _clear_losses(paired: Comparison) -> list[str]:
    theirs, ours = paired.results
    return [
        _against(name, ours.metrics[name], theirs.metrics[name])
        for name in _judged(ours.metrics, theirs.metrics)
        if (change := ours.differences.get(name))
        and change.interval
        and min(_worsening(name, end) for end in change.interval)
        > _allowance(name, theirs.metrics[name])
    ]


def _like_with_like(live: Manifest, new: Manifest, why: str) -> Verdict:
    """Each version's own held-out scores, under a kind of validation that both have."""
    theirs, ours = _by_validation(live.scores), _by_validation(new.scores)
    shared = next((validation for validation in ours if validation in theirs), None)
    if shared is None or not live.scores.metrics or not new.scores.metrics:
        return Verdict(remark=f"Scores were not compared, since {why}.")
    # Random folds reward the memorising that stricter ones choose against.
    if is_stricter(live, new) and shared != _validation(new.scores):
        chosen_anew = (new.estimator, new.inputs.names) != (live.estimator, live.inputs.names)
        if chosen_anew or new.data_sha256 == live.data_sha256:
            whom = audience(_validation(new.scores))
            return Verdict(
                remark=f"Scores were not compared: the live version has none for {whom}."
            )
    method = f"Compared by each one's own held-out score for {audience(shared)}, since {why}"
    for name in _judged(ours[shared], theirs[shared]):
        if name != "roc_auc":
            before, now = theirs[shared][name], ours[shared][name]
            both = (live.scores, new.scores)
            spreads = [each.spread.get(name, 0) for each in both if _validation(each) == shared]
            noise, figures = max([_allowance(name, before), *spreads]), _against(name, now, before)
            if _worsening(name, now - before) > noise:
                worse = f"{figures}, worse by more than the folds' spread of {noise:.3f}"
                return Verdict((worse,), f"{method}.")
            method += f": {figures}"
    return Verdict(remark=f"{method}.")


def _allowance(metric: str, score: float) -> float:
    """What a fold's model may lose by being fitted on fewer rows than the served one."""
    if metric == "cost":
        return _COST_ALLOWANCE * score
    return min(max(0.1 * (1 - score), 0.002), 0.02)


def _validation(scores: Scores) -> Validation:
    """A fixed split, like random folds, gives the score for rows like these."""
    return scores.validation if scores.validation and scores.validation.dependence else RANDOM


def _by_validation(scores: Scores) -> dict[Validation, dict[str, float]]:
    others = {other.validation: other.metrics for other in scores.other_scores}
    return {_validation(scores): scores.metrics} | others


def _figures(paired: Comparison) -> str:
    theirs, ours = (result.metrics for result in paired.results)
    name = next(iter(_judged(ours, theirs)), "rmse")
    return _against(name, ours.get(name, np.nan), theirs.get(name, np.nan))


def _against(metric: str, ours: float, theirs: float) -> str:
    return f"its {metric} is {ours:.3f} against {theirs:.3f}"
