"""What `monitor` prints, and `evaluate` of drift. Users' text is printed inert."""

from collections.abc import Iterator, Sequence

from fitserve.monitoring.drift import Drift
from fitserve.monitoring.state import State, VersionState
from fitserve.monitoring.verdict import trial_verdict, verdict
from fitserve.report.wording import METRICS, counted, metric_name, named, score


def state_lines(state: State) -> Iterator[str]:
    yield verdict(state)
    yield from drift_lines(state.drift, state.prediction_drift)
    for version in (*state.versions, *state.earlier):
        rows, outcomes = counted(version.rows, "row"), counted(version.outcomes, "outcome")
        yield f"\nVersion {version.version} ({version.role}): {rows}, {outcomes}"
        yield from (_score_line(version, key) for key in METRICS if key in version.metrics)
    if state.trial:
        yield f"\n{trial_verdict(state, state.trial)}"


def drift_lines(columns: Sequence[Drift], predictions: Drift | None) -> Iterator[str]:
    for each in (*columns, predictions):
        if each and each.change:
            yield f"  {named(each.feature)}: {each.change}"


def _score_line(version: VersionState, key: str) -> str:
    line = f"  {metric_name(key):<10} {score(version.metrics[key]):>7}"
    if ends := version.intervals.get(key):
        line += f" ({score(ends[0])} to {score(ends[1])})"
    return line + (
        f", {score(version.promised[key])} in training" if key in version.promised else ""
    )
