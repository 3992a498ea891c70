"""Checks that the challenger scores no worse than the champion, by the fairest comparison."""

from collections.abc import Iterator, Mapping

import numpy as np

from fitserve.checks import Finding
from fitserve.evaluation.comparison import compare
from fitserve.publishing.context import LIMITS, Context, Replay, hold_back, validation_of
from fitserve.report.wording import audience, counted
from fitserve.store.manifest import Manifest, Validation
from fitserve.tasks.metrics import LOSSES, Scored


def below_baseline(context: Context) -> Iterator[Finding]:
    beats_baseline = context.new.scores.beats_baseline
    if beats_baseline is None:
        yield hold_back("no_scores", "it has no scores on unseen rows to compare")
    elif not beats_baseline and not (context.is_stricter and context.has_same_data):
        yield hold_back("below_baseline", "it does no better than the baseline")


def worse_scores(context: Context) -> list[Finding]:
    """The first of three comparisons that can decide does so."""
    if not len(context.tested):
        return _by_own_scores(context, "its rows are not at hand")
    if validation_of(context.live) != context.validation:
        why = "the two were validated differently"
    elif context.validation.time:
        why = "both groups and time were held out"
    elif context.seen is None:
        why = "the rows that the live version saw cannot be told"
    elif findings := _on_unseen_rows(context, context.seen.recognised):
        return findings
    else:
        why = "too few rows are new to the live version"
    return _on_seen_rows(context, why) or _by_own_scores(context, why)


class _Paired:
    """The live version's answers beside the new one's held-out ones, for the same rows."""

    def __init__(self, context: Context, replay: Replay) -> None:
        held, task = context.evidence.held_out, context.new.task
        assert held is not None
        own = np.searchsorted(held.rows, replay.rows)
        both = [replay.live, Scored(replay.live.truth, held.answers[own], held.predicted[own])]
        theirs, ours = compare(both, [task] * 2, context.validation.dependence, replay.keys).results
        before, now = theirs.metrics, ours.metrics
        judged = _judged(context, before, now)
        self.rows = counted(len(replay.rows), "row")
        self.figures = _against(next(iter(judged), task.loss_metric), before, now)
        self.significant_losses = [
            _against(name, before, now)
            for name in judged
            if (change := ours.differences.get(name))
            and change.interval
            and min(_loss(name, end) for end in change.interval) > _allowance(name, before[name])
        ]
        self.is_doubtful = all(
            _loss(name, now[name] - before[name])
            > (LIMITS.doubtful_cost * before[name] if name == "cost" else LIMITS.doubtful_loss)
            for name in judged
        )


def _on_unseen_rows(context: Context, recognised: float) -> list[Finding]:
    validation, rows = context.validation, context.tested_unseen
    # Having seen part of a period, the live version would know more of the rest than a fold.
    if validation.by_time and len(rows) <= LIMITS.wholly_new * recognised * len(context.tested):
        return []
    if not (replay := context.replay(rows)) or len(replay.rows) < LIMITS.fewest_unseen:
        return []
    if validation.by_groups and len(np.unique(replay.keys)) < LIMITS.fewest_groups:
        return []
    paired = _Paired(context, replay)
    where = f"on {paired.rows} that the live version never saw"
    if losses := paired.significant_losses:
        return [hold_back("worse_score", f"{losses[0]}, significantly worse {where}")]
    return [] if paired.is_doubtful else [_note(f"Compared {where}: {paired.figures}")]


def _on_seen_rows(context: Context, why: str) -> list[Finding]:
    """The live version may have been fitted on these rows, so they can acquit but not convict."""
    if not (replay := context.replay(context.tested)):
        return []
    paired, is_imported = _Paired(context, replay), not context.live.scores.metrics
    if not paired.significant_losses and (is_imported or not paired.is_doubtful):
        where = f"on {paired.rows} that the live version may have seen"
        return [_note(f"Compared {where}, since {why}: {paired.figures}")]
    if not is_imported:
        return []
    return [
        hold_back("worse_score", f"{paired.significant_losses[0]} on the same rows"),
        _note(
            "The live version was imported, so it has no held-out scores, and may have been "
            "fitted on these rows. Compare the two on new ones with fitserve evaluate"
        ),
    ]


def _by_own_scores(context: Context, why: str) -> list[Finding]:
    """Each version's own held-out scores, under a kind of validation that both have."""
    live, new = context.live, context.new
    theirs, ours = _by_validation(live), _by_validation(new)
    shared = next((validation for validation in ours if validation in theirs), None)
    if shared is None or not (judged := _judged(context, theirs[shared], ours[shared])):
        return [_note(f"Scores were not compared, since {why}")]
    # Random folds reward the memorising that stricter ones choose against.
    if context.is_stricter and shared != context.validation:
        chosen_anew = (new.estimator, new.inputs.names) != (live.estimator, live.inputs.names)
        if chosen_anew or context.has_same_data:
            whom = audience(context.validation)
            return [_note(f"Scores were not compared: the live version has none for {whom}")]
    method = f"Compared by each one's own held-out score for {audience(shared)}, since {why}"
    name, before, now = judged[0], theirs[shared], ours[shared]
    spreads = [m.scores.spread.get(name, 0) for m in (live, new) if validation_of(m) == shared]
    margin, figures = max([_allowance(name, before[name]), *spreads]), _against(name, before, now)
    if _loss(name, now[name] - before[name]) <= margin:
        return [_note(f"{method}: {figures}")]
    reason = f"{figures}, worse by more than the folds' spread of {margin:.3f}"
    return [hold_back("worse_score", reason), _note(method)]


def _by_validation(manifest: Manifest) -> dict[Validation, dict[str, float]]:
    others = {other.validation: other.metrics for other in manifest.scores.other_scores}
    return {validation_of(manifest): manifest.scores.metrics} | others


def _judged(context: Context, before: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
    """The metrics that decide, foremost first. Where errors have a cost, nothing else does."""
    shared, usual = before.keys() & now.keys(), (context.new.task.skill_metric, "roc_auc")
    return ["cost"] if "cost" in shared else [name for name in usual if name in shared]


def _loss(metric: str, change: float) -> float:
    return change if metric in LOSSES else -change


def _allowance(metric: str, score: float) -> float:
    """What a fold's model may lose by being fitted on fewer rows than the served one."""
    if metric == "cost":
        return LIMITS.cost_allowance * score
    return min(max(LIMITS.allowance * (1 - score), LIMITS.least_allowance), LIMITS.most_allowance)


def _against(metric: str, before: Mapping[str, float], now: Mapping[str, float]) -> str:
    return f"its {metric} is {now.get(metric, np.nan):.3f} against {before.get(metric, np.nan):.3f}"


def _note(sentence: str) -> Finding:
    return Finding("comparison", f"{sentence}.")
