"""Ends a shadow or a canary on its recorded outcomes, once they show which version is better."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitserve.checks import run_checks
from fitserve.evaluation.comparison import with_shared_classes
from fitserve.evaluation.sequential import ERROR_RATE, sequential_test
from fitserve.monitoring.actuals import logged_truth
from fitserve.monitoring.record.database import Database
from fitserve.monitoring.record.entries import key_text
from fitserve.monitoring.record.reading import Paired, paired_rows
from fitserve.monitoring.scores import ends_in_a_run, scored_answers
from fitserve.monitoring.subject import Subject
from fitserve.publishing.context import Context
from fitserve.publishing.promotion import CALLER_CHECKS, objections
from fitserve.publishing.seen import read_seen
from fitserve.report.wording import counted, percent, score
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.store.folder import ModelFolder
from fitserve.tasks import Task
from fitserve.tasks.metrics import LOSSES, Floats, Scored


@dataclass(frozen=True)
class Conclusion:
    live: bool
    message: str


@dataclass(frozen=True)
class _Cases:
    """Each version's loss on each case: a key, a group or a request, however often it was sent."""

    metric: str
    champion: Floats
    challenger: Floats
    are_one_sided: bool = False
    """Whether the outcomes, or the latest, are all of one class."""


def conclude(
    folder: ModelFolder, name: str, version: int, database: Database, reason: str = ""
) -> Conclusion:
    """Promote the version if it is better, end its trial if it is worse, and otherwise wait."""
    live, new = Subject.read(folder, name), Subject.read(folder, name, version)
    standing, title = folder.standing(name), f"{name} version {version}"
    if live.version == version:
        return Conclusion(True, f"{title} is live already.")
    if not (trial := standing.trial) or (trial.version, trial.live) != (version, live.version):
        advice = f"To try it, run: fitserve promote {name} {version} --shadow"
        return Conclusion(False, f"{title} is not on trial. {advice}")
    context = Context(live.manifest, new.manifest, live.path)
    if reasons := objections(run_checks(CALLER_CHECKS, context)):
        advice = "Once its callers are ready, promote it without --if-better."
        return Conclusion(False, f"{title} is held back: {reasons}. {advice}")
    cases = _cases(live, new, paired_rows(database, live, new, is_canary=trial.share is not None))
    figures = _figures(cases, live)
    if cases.are_one_sided:
        advice = "They are all of one class, or the latest are, so it needs those of the others."
        return Conclusion(False, f"It is too early: {title} has {figures}. {advice}")
    verdict = sequential_test(cases.champion, cases.challenger, _promised(live, cases.metric))
    is_worse = sequential_test(
        cases.challenger, cases.champion, _promised(new, cases.metric)
    ).is_better
    if not (verdict.is_better or is_worse):
        more = counted(verdict.needed, "more outcome")
        return Conclusion(False, f"It is too early: {title} has {figures}. It needs about {more}.")
    way = "better" if verdict.is_better else "worse"
    found = f"significantly {way} (sequential test at {percent(ERROR_RATE)}), with {figures}"
    grounds = "; ".join(filter(None, [reason, found]))
    folder.promote(name, version if verdict.is_better else live.version, grounds, standing)
    end = "It is live" if verdict.is_better else "Its trial has ended"
    return Conclusion(verdict.is_better, f"{title} is {found}. {end}.")


def _figures(cases: _Cases, live: Subject) -> str:
    count = counted(len(cases.champion), "outcome")
    if len(cases.champion) < FEWEST_ROWS:  # The error of one row gives away its outcome.
        return count
    power = _power(live.manifest.task, cases.metric)
    ours, theirs = (score(each.mean() ** power) for each in (cases.challenger, cases.champion))
    metric = cases.metric if cases.metric in LOSSES else "error rate"
    return f"{metric} {ours} against version {live.version}'s {theirs} on {count}"


def _power(task: Task, metric: str) -> float:
    return task.loss_power if metric == task.loss_metric else 1


def _promised(version: Subject, metric: str) -> float:
    """Its mean loss on held-out rows, which may have had large errors that the trial has not."""
    promised = version.manifest.scores.metrics.get(metric, 0) if metric in LOSSES else 0
    return float(promised ** (1 / _power(version.manifest.task, metric)))


def _cases(live: Subject, new: Subject, pages: Iterator[list[Paired]]) -> _Cases:
    task = with_shared_classes([live.manifest.task, new.manifest.task])[0]
    metric = "cost" if task.miss_cost else task.loss_metric
    seen = read_seen(live.path)
    inputs_tell = seen is not None and seen.repeats < 1 / 2
    parts: list[tuple[Any, ...]] = []
    for rows in pages:
        read, truth, _ = logged_truth(task, [row.actual for row in rows])
        if not (rows := [rows[at] for at in read]):
            continue
        answers = zip((live, new), zip(*(row.answers for row in rows), strict=True), strict=True)
        both = [scored_answers(task, each.manifest.task, truth, own) for each, own in answers]
        if not task.miss_cost and any(np.isnan(each.answers).any() for each in both):
            metric = "accuracy"  # One gives only labels.
        losses = [_losses(task, each, metric) for each in both]
        cases = [hash(_case(row, live, inputs_tell)) for row in rows]
        weights = [_weight(row, live) for row in rows]
        parts.append((cases, weights, task.strata(both[0].truth), *losses))
    if not parts:
        return _Cases(metric, np.zeros(0), np.zeros(0))
    keys, counts, strata, *all_losses = map(np.concatenate, zip(*parts, strict=True))
    kept = np.isfinite(all_losses).all(axis=0)
    numbers = np.unique(keys[kept], return_inverse=True)[1]
    shares = counts[kept] / (counts.mean() or 1) / np.bincount(numbers)[numbers]
    champion, challenger = (
        np.bincount(numbers, shares * own[kept]).astype(np.float64) for own in all_losses
    )
    are_one_sided = len({*strata}) == 1 < task.width or ends_in_a_run(strata.tolist())
    return _Cases(metric, champion, challenger, are_one_sided)


def _losses(task: Task, scored: Scored, metric: str) -> Floats:
    if metric == task.loss_metric:
        return task.losses(scored.truth, scored.answers)
    each = task.from_sums(task.sums(scored, 0, np.arange(len(scored.truth))))[metric]
    return np.asarray(each if metric in LOSSES else 1 - each)


def _case(row: Paired, live: Subject, inputs_tell: bool) -> tuple[str, str]:
    """Rows of one case share their luck, so that more of them are no more evidence."""
    validation = live.manifest.scores.validation
    group = row.inputs.get(validation.column or "") if validation and validation.by_groups else None
    if name := key_text(group):
        return "group", name
    if row.key:
        return "key", row.key
    return ("inputs", repr(sorted(row.inputs.items()))) if inputs_tell else ("id", row.id)


def _weight(row: Paired, live: Subject) -> float:
    """1 where the request sent none that can be read."""
    try:
        weight = float(row.inputs.get(live.manifest.weight or "", 1))
    except (TypeError, ValueError):
        return 1
    return weight if 0 <= weight < np.inf else 1
