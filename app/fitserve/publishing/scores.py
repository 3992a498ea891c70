"""Checks that the challenger scores no worse than the champion, by the fairest comparison."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from fitserve.checks import Finding
from fitserve.evaluation.comparison import Comparison, compare
from fitserve.publishing.context import LIMITS, Context, hold_back, validation_of
from fitserve.report.wording import audience, counted, score
from fitserve.store.manifest import Manifest, TestScores, Validation
from fitserve.tasks import Task
from fitserve.tasks.metrics import LOSSES

Metrics = Mapping[str, float]


def as_scores(comparison: Comparison) -> TestScores:
    """Those of the new version, which is the last, beside those of any live one."""
    *theirs, ours = comparison.results
    return TestScores(
        rows=comparison.rows,
        metrics=ours.metrics,
        intervals=ours.intervals,
        baseline=comparison.baseline,
        live_metrics=theirs[0].metrics if theirs else {},
        differences={name: ends for name, d in ours.differences.items() if (ends := d.interval)},
    )


@dataclass(frozen=True)
class Paired:
    """Two versions' scores on the same rows, by the metrics that decide."""

    scores: TestScores
    judged: list[str]
    allowance: float

    @classmethod
    def on_test(cls, task: Task, scores: TestScores) -> "Paired":
        """Neither was fitted on these rows, so the loss counts too, and with it the calibration."""
        judged = _judged(task, scores.live_metrics, scores.metrics, task.loss_metric)
        return cls(scores, judged, LIMITS.test_allowance)

    def loss(self, name: str) -> float:
        return _loss(name, self.scores.metrics.get(name, 0) - self.scores.live_metrics.get(name, 0))

    def figures(self, name: str) -> str:
        return _against(name, self.scores.live_metrics, self.scores.metrics)

    @property
    def significant_loss(self) -> str | None:
        """The first metric whose whole interval lies beyond the allowance."""
        for name in self.judged:
            ends = self.scores.differences.get(name, (0,))
            if min(_loss(name, end) for end in ends) > self.allowance * self._room(name):
                return name
        return None

    @property
    def worse_by(self) -> str | None:
        """That metric, or else the first if all lose much, though the rows cannot prove it."""
        if all(self.loss(name) > LIMITS.doubtful_loss * self._room(name) for name in self.judged):
            return self.significant_loss or next(iter(self.judged), None)
        return self.significant_loss

    def _room(self, name: str) -> float:
        return _room(name, self.scores.live_metrics, self.scores.baseline)


def worse_on_test(context: Context) -> Iterator[Finding]:
    test = context.new.test
    assert test
    paired = Paired.on_test(context.new.task, test)
    where = f"on {counted(test.rows, 'test row')}"
    if str(test.live) != context.live_path.name:
        reason = f"it was tested against version {test.live}, which is no longer live"
        yield hold_back("superseded", reason)
    elif name := paired.significant_loss:
        yield hold_back("worse_score", f"{paired.figures(name)}, significantly worse {where}")
    elif name := paired.worse_by:
        reason = f"{paired.figures(name)} {where}, which are too few to show that it is no worse"
        yield hold_back("worse_score", reason)
    elif paired.judged:
        yield _note(f"Compared {where}: {paired.figures(paired.judged[0])}")


def failed_test(new: Manifest) -> Iterator[Finding]:
    """What the test says of a version by itself. Its promise counts if it had no rival."""
    if (test := new.test) is None:
        return
    where = f"on {counted(test.rows, 'test row')}"
    if not test.metrics:
        seen = f", once the {test.seen:,} that a version was made from are left out" * (
            test.seen > 0
        )
        reason = f"--test has only {counted(test.rows, 'row')} to score{seen}"
        yield hold_back("test_too_small", f"{reason}. It needs {LIMITS.fewest_tested} new ones")
        return
    judged = _judged(new.task, test.baseline, test.metrics, new.task.loss_metric)
    # Where its folds have shown that it is more than luck, the test need only agree.
    ends = {} if new.scores.beats_baseline else test.intervals
    if not any(
        all(_loss(name, end - test.baseline[name]) < 0 for end in ends.get(name, [value]))
        for name, value in test.metrics.items()
        if name in judged
    ):
        yield hold_back("below_baseline", f"it does no better than the baseline {where}")
        return
    promised = new.scores.metrics
    for name in _judged(new.task, promised, test.intervals) if test.live is None else ():
        room = _room(name, promised, new.scores.baseline)
        margin = max(LIMITS.broken_promise * room, 2 * new.scores.spread.get(name, 0))
        if min(_loss(name, end - promised[name]) for end in test.intervals[name]) > margin:
            figures = f"its {name} is {score(test.metrics[name])} {where}"
            reason = f"{figures}, far worse than the {score(promised[name])} of its folds"
            yield hold_back("below_promise", reason)
            return


def below_baseline(context: Context) -> Iterator[Finding]:
    beats_baseline = context.new.scores.beats_baseline
    if beats_baseline is None:
        yield hold_back("no_scores", "it has no scores on unseen rows. Give it some with --test")
    elif not beats_baseline and not (context.is_stricter and context.has_same_data):
        yield hold_back("below_baseline", "it does no better than the baseline")


def worse_scores(context: Context) -> list[Finding]:
    """On the new version's held-out rows, which favour the live one if it was fitted on them."""
    held, task, validation = context.evidence.held_out, context.new.task, context.validation
    if held is None:
        return _by_own_scores(context, "the new version has no held-out rows")
    if not (replay := context.replay(context.tested)):
        return _by_own_scores(context, "the live version could not score its rows")
    ours = held.take(held.rows.searchsorted(replay.rows))
    both = [replace(replay.live, unlearnt=ours.unlearnt), ours]
    scores = as_scores(compare(both, [task] * 2, validation.dependence, replay.keys))
    paired = Paired(scores, _judged(task, scores.live_metrics, scores.metrics), LIMITS.allowance)
    where = f"on {scores.rows:,} of its held-out rows"
    if paired.judged and not paired.worse_by:
        return [_note(f"Compared {where}: {paired.figures(paired.judged[0])}")]
    are_new = replay.overlap and replay.overlap.share < LIMITS.mostly_new
    is_fair = are_new and validation_of(context.live) == validation and not validation.time
    # An imported version has no scores of its own to go by.
    if (name := paired.significant_loss) and (is_fair or not context.live.scores.metrics):
        return [hold_back("worse_score", f"{paired.figures(name)}, significantly worse {where}")]
    return _by_own_scores(context, "the live version may have seen its rows")


def _by_own_scores(context: Context, why: str) -> list[Finding]:
    """Each version's own held-out scores, under a kind of validation that both have."""
    live, new = context.live, context.new
    theirs, ours = _by_validation(live), _by_validation(new)
    shared = next((validation for validation in ours if validation in theirs), None)
    if shared is None or not (judged := _judged(new.task, theirs[shared], ours[shared])):
        return [_note(f"Scores were not compared, since {why}")]
    # Random folds reward the memorising that stricter ones choose against.
    if context.is_stricter and shared != context.validation:
        chosen_anew = (new.estimator, new.inputs.names) != (live.estimator, live.inputs.names)
        if chosen_anew or context.has_same_data:
            whom = audience(context.validation)
            return [_note(f"Scores were not compared: the live version has none for {whom}")]
    method = f"Compared by each one's own held-out score for {audience(shared)}, since {why}"
    before, now = theirs[shared], ours[shared]
    figures = _against(judged[0], before, now)
    for name in judged:
        spreads = [m.scores.spread.get(name, 0) for m in (live, new) if validation_of(m) == shared]
        # On other rows, each of the two scores has luck of its own.
        spread = max(spreads, default=0) if context.has_same_data else math.hypot(*spreads)
        allowance = LIMITS.allowance * _room(name, before, live.scores.baseline)
        if _loss(name, now[name] - before[name]) <= max(allowance, spread):
            return [_note(f"{method}: {figures}")]
    reason = f"{figures}, worse by more than the folds' spread"
    return [hold_back("worse_score", reason), _note(method)]


def _by_validation(manifest: Manifest) -> dict[Validation, dict[str, float]]:
    others = {other.validation: other.metrics for other in manifest.scores.other_scores}
    return {validation_of(manifest): manifest.scores.metrics} | others


def _judged(task: Task, before: Metrics, now: Collection[str], *more: str) -> list[str]:
    """The metrics that decide, foremost first. Where errors have a cost, nothing else does."""
    shared = {*before} & {*now}
    # Two versions of different losses may have only R² in common.
    skill = task.skill_metric if task.skill_metric in shared else "r2"
    names = ["cost"] if "cost" in shared else dict.fromkeys([skill, "roc_auc", *more])
    return [name for name in names if name in shared]


def _loss(metric: str, change: float) -> float:
    return change if metric in LOSSES else -change


def _room(metric: str, scores: Metrics, baseline: Metrics) -> float:
    """The scale on which a change in a score is large or small."""
    perfect, own, usual = float(metric not in LOSSES), scores[metric], baseline.get(metric, 0)
    return max(min(abs(own - usual), abs(own - perfect)), LIMITS.least_room * abs(perfect - usual))


def _against(metric: str, before: Metrics, now: Metrics) -> str:
    return f"its {metric} is {score(now[metric])} against {score(before[metric])}"


def _note(sentence: str) -> Finding:
    return Finding("comparison", f"{sentence}.")
