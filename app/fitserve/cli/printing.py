"""The tables and lines that several commands print. Users' text is printed inert."""

from collections.abc import Iterator, Sequence
from itertools import chain

from rich.cells import cell_len

from fitserve.monitoring.drift import Drift
from fitserve.monitoring.state import State, VersionState
from fitserve.monitoring.verdict import trial_verdict, verdict
from fitserve.report.fairness import GroupTable
from fitserve.report.wording import METRICS, counted, metric_name, named, percent, score
from fitserve.tasks import Label
from fitserve.tasks.metrics import TopScored

_GROUPS_A_LINE = 3


def aligned(rows: Sequence[Sequence[str]], numbers: bool = False, most: int = 60) -> Iterator[str]:
    """Cells in columns, by their width on a terminal. Numbers stand to the right."""
    shown = rows[:most]
    widths = [max(map(cell_len, cells)) for cells in zip(*shown, strict=True)]
    for row in shown:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            pad + cell if numbers and position else cell + pad
            for position, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ]
        yield f"  {'  '.join(cells)}".rstrip()
    if len(rows) > len(shown):
        yield f"  and {len(rows) - len(shown):,} more"


def top_scored_lines(top: Sequence[TopScored], positive: Label | None) -> Iterator[str]:
    if top and positive is not None:
        yield f"Among the rows likeliest to be {named(positive)}"
        rows = [[f"Top {percent(t.share)}", score(t.precision), score(t.recall)] for t in top]
        yield from aligned([["", "precision", "recall"], *rows], numbers=True)


def group_lines(table: GroupTable, source: str) -> Iterator[str]:
    """A column for each group, and so many in one block as fit on a line."""
    yield f"By {named(table.protected.name)}, for {source}"
    rows = [["", *((name, "") for name in table.names)]]
    rows += [["Rows", *((f"{group.rows:,}", "") for group in table.groups)]]
    for title, cells in table.figures.items():
        rows.append([title, *((value, f"({ends})") for value, ends in cells)])
    for start in range(1, len(table.groups) + 1, _GROUPS_A_LINE):
        block = [[str(row[0]), *chain(*row[start : start + _GROUPS_A_LINE])] for row in rows]
        yield from aligned(block, numbers=True)
    yield table.remark


def state_lines(state: State) -> Iterator[str]:
    yield verdict(state)
    yield from drift_lines(state.drift, state.prediction_drift)
    for version in (*state.versions, *state.earlier):
        rows, outcomes = counted(version.rows, "row"), counted(version.outcomes, "outcome")
        yield f"\nVersion {version.version} ({version.role}): {rows}, {outcomes}"
        yield from aligned([_real_score(version, key) for key in METRICS if key in version.metrics])
    if state.trial:
        yield f"\n{trial_verdict(state, state.trial)}"
    if state.trial and (paired := state.trial.paired):
        own = {state.versions[0].version: paired.live_metrics, state.trial.version: paired.metrics}
        table = [[f"On the same {counted(paired.scored, 'row')}", *(f"Version {n}" for n in own)]]
        for key in filter(paired.differences.__contains__, METRICS):
            table.append([metric_name(key), *(score(each[key]) for each in own.values())])
        yield from aligned(table, numbers=True)


def drift_lines(columns: Sequence[Drift], predictions: Drift | None) -> Iterator[str]:
    for each in (*columns, predictions):
        if each and each.change:
            yield f"  {named(each.feature)}: {each.change}"


def _real_score(version: VersionState, key: str) -> list[str]:
    line = score(version.metrics[key])
    if ends := version.intervals.get(key):
        line += f" ({score(ends[0])} to {score(ends[1])})"
    if key in version.promised:
        line += f", {score(version.promised[key])} in training"
    return [metric_name(key), line]
