"""What the monitor route and command give: the state of a model's live version, and of a trial."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np

from fitserve.errors import DamagedModel, NotFound
from fitserve.evaluation.comparison import Difference
from fitserve.monitoring.counts import Counts, Window, moment, period_length
from fitserve.monitoring.drift import Drift, measure_drift
from fitserve.monitoring.scores import (
    Labelled,
    PairedScores,
    RealScores,
    paired_scores,
    real_scores,
    sample_size,
)
from fitserve.monitoring.subject import Subject
from fitserve.report.wording import served_audience
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.store.folder import ModelFolder

Role = Literal["live", "shadow", "canary", "earlier"]
RecordState = Literal["on", "off", "unavailable"]

_MOST_PERIODS = 100
_MOST_EARLIER, _MOST_SOUGHT = 2, 10


class Source(Protocol):
    hours: float

    def total(self, model: str, digest: int) -> Counts: ...

    def lifetime(self, model: str, digest: int) -> Counts: ...

    def labelled(
        self, model: str, digest: int, most: int, shadow: int | None = None
    ) -> Labelled: ...


class WindowSource:
    """The source without a prediction log: one server's recent counts, and no outcomes."""

    def __init__(self, window: Window) -> None:
        self.hours, self._window = window.hours, window

    def total(self, model: str, digest: int) -> Counts:
        return self._window.total(model, digest)

    lifetime = total

    def labelled(self, model: str, digest: int, most: int, shadow: int | None = None) -> Labelled:
        return Labelled()


@dataclass(frozen=True)
class Lineup:
    """A model's versions. One on trial is a canary if it has a `share`, and otherwise a shadow."""

    live: Subject
    trial: Subject | None = None
    share: float | None = None
    others: Sequence[Subject] = ()

    @classmethod
    def read(cls, folder: ModelFolder, name: str) -> Self:
        live, trial = Subject.read(folder, name), folder.trial(name)
        tried = Subject.read(folder, name, trial.version) if trial else None
        return cls(live, tried, trial.share if trial else None, other_versions(folder, live, tried))

    @property
    def serving(self) -> list[Subject]:
        return [self.live, *filter(None, [self.trial])]


def other_versions(folder: ModelFolder, live: Subject, trial: Subject | None) -> list[Subject]:
    """The newest few that are sound, and that answer the same question as the live one."""
    name, others = live.name, []
    for version in reversed(folder.versions(name)[-_MOST_SOUGHT:]):
        with suppress(DamagedModel, NotFound):
            if version not in (live.version, trial and trial.version):
                others.append(Subject.read(folder, name, version))
    question = (live.manifest.task_name, live.manifest.target)
    return [each for each in others if (each.manifest.task_name, each.manifest.target) == question]


@dataclass(frozen=True, kw_only=True)
class VersionState(RealScores):
    version: int
    role: Role
    rows: int
    promised: dict[str, float]
    validation: dict[str, Any] | None
    audience: str
    """Whom that promise is for."""


@dataclass(frozen=True)
class TrialState:
    version: int
    role: Role
    share: float | None
    compared: int
    """The rows that both versions scored."""
    agreement: float | None
    mean_difference: float | None
    """Of a regression, how far apart the two answers are."""
    refused: int
    shed: int
    outcomes: int
    differences: dict[str, Difference]
    paired: PairedScores | None


@dataclass(frozen=True)
class State:
    model: str
    rows: int
    """Those that the live version and a canary answered."""
    record: RecordState
    judged_by: tuple[str, ...]
    """The metrics of the verdicts, with the one to show first."""
    profile: bool
    window: dict[str, float]
    refused: dict[str, int]
    """The rows of the window's refused requests, by the field at fault, with the most first."""
    drift: list[Drift]
    prediction_drift: Drift | None
    traffic: list[dict[str, Any]]
    versions: list[VersionState]
    earlier: list[VersionState]
    trial: TrialState | None


def state_of(lineup: Lineup, source: Source, record: RecordState) -> State:
    live, name = lineup.live, lineup.live.name
    every = (*lineup.serving, *lineup.others)
    counts = {each: source.lifetime(name, each.digest) for each in every}
    versions, trial = [_answering(live, "live", counts[live], source)], None
    if lineup.trial:
        version, trial = _on_trial(lineup, lineup.trial, counts[lineup.trial], source)
        versions.append(version)
    earlier = [each for each in lineup.others if counts[each].rows][:_MOST_EARLIER]
    recent, of_predictions = source.total(name, live.digest), None
    drift: list[Drift] = []
    binned = 0
    if profile := live.profile:
        bins = np.asarray(Counts.total([Counts(bins=np.zeros(profile.size, np.intp)), recent]).bins)
        drift, of_predictions = measure_drift(profile, bins, binned := profile.rows_in(bins))
    return State(
        model=name,
        rows=sum(each.rows for each in versions if each.role != "shadow"),
        record=record,
        judged_by=live.judged_by,
        profile=profile is not None,
        window={"hours": source.hours, "rows": recent.rows, "binned": binned},
        refused=dict(recent.refused.most_common()),
        drift=drift,
        prediction_drift=of_predictions,
        traffic=_traffic(Counts.total(counts.values()).minutes),
        versions=versions,
        earlier=[_answering(each, "earlier", counts[each], source) for each in earlier],
        trial=trial,
    )


def _answering(subject: Subject, role: Role, counts: Counts, source: Source) -> VersionState:
    labelled = source.labelled(subject.name, subject.digest, sample_size(subject.manifest))
    return _version(subject, role, counts.rows, real_scores(subject, labelled))


def _version(subject: Subject, role: Role, rows: int, scores: RealScores) -> VersionState:
    trained = subject.manifest.scores
    return VersionState(
        **vars(scores),
        version=subject.version,
        role=role,
        rows=rows,
        promised=trained.metrics,
        validation=trained.validation.model_dump() if trained.validation else None,
        audience=served_audience(trained.validation),
    )


def _on_trial(
    lineup: Lineup, other: Subject, counts: Counts, source: Source
) -> tuple[VersionState, TrialState]:
    """The live version is a canary's shadow, so in either trial both have scored the same rows."""
    live, name, most = lineup.live, other.name, sample_size(other.manifest)
    both = source.lifetime(name, other.against(live))
    if lineup.share is None:
        paired = source.labelled(name, live.digest, most, other.digest)
        version = _version(other, "shadow", both.rows, real_scores(other, paired, 1))
        rows = paired.rows
    else:
        paired = source.labelled(name, other.digest, most, live.digest)
        version = _answering(other, "canary", counts, source)
        rows = [(row, actual, theirs, own) for row, actual, own, theirs in paired.rows]
    scores = paired_scores(live.manifest, other.manifest, rows)
    is_measured = live.manifest.task.has_distances and both.rows >= FEWEST_ROWS
    return version, TrialState(
        version=other.version,
        role=version.role,
        share=lineup.share,
        compared=both.rows,
        agreement=both.trial["agreed"] / both.rows if both.rows else None,
        mean_difference=both.apart / both.rows if is_measured else None,
        refused=both.trial["refused"],
        shed=both.trial["shed"],
        outcomes=paired.count,
        differences=scores.differences if scores else {},
        paired=scores,
    )


def _traffic(minutes: Counter[int]) -> list[dict[str, Any]]:
    """The rows of each period, from the first that has any to the last."""
    if not minutes:
        return []
    length = period_length(60 * (max(minutes) - min(minutes)), _MOST_PERIODS)
    rows: Counter[int] = Counter()
    for minute, count in minutes.items():
        rows[minute * 60 // length] += count
    return [
        {"start": moment(period * length), "seconds": length, "rows": rows[period]}
        for period in range(min(rows), max(rows) + 1)
    ]
