"""What `evaluate` prints. Users' text is printed inert."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from fitserve.batch.evaluating import Evaluation
from fitserve.cli.options import say
from fitserve.cli.printing import aligned, drift_lines, group_lines, top_scored_lines
from fitserve.errors import quoted
from fitserve.evaluation.comparison import Comparison, Difference, Result
from fitserve.monitoring.actuals import unlearnt_labels
from fitserve.monitoring.drift import FEWEST_JUDGED
from fitserve.monitoring.verdict import NO_PROFILE, changed_columns, many_refused
from fitserve.report.fairness import GroupTable
from fitserve.report.wording import METRICS, counted, metric_name, named, score
from fitserve.schema.spellings import find_column
from fitserve.serving.model import Model

_MOST_LABELS = 20
_LEFT_OUT = {
    "refused": "that the model refuses",
    "unlabelled": "with no label",
    "unknown_label": "with a label that the model cannot give",
}


def as_dict(found: Evaluation, models: Sequence[Model]) -> dict[str, Any]:
    """What --json prints."""

    def described(comparison: Comparison) -> dict[str, Any]:
        pairs = zip(models, comparison.results, strict=True)
        versions = [{"version": model.version, **asdict(result)} for model, result in pairs]
        return {"rows": comparison.rows, "versions": versions, "baseline": comparison.baseline}

    columns, predictions = found.drift or ([], None)
    return described(found.whole) | {
        "rows": found.rows,
        "miss_cost": found.file.task.miss_cost,
        "weight": found.weight,
        "profile": found.drift is not None,
        "drift": list(map(asdict, columns)),
        "prediction_drift": predictions and asdict(predictions),
        "unlearnt_labels": found.file.unlearnt,
        "left_out": {reason: found.file.left_out[reason] for reason in _LEFT_OUT},
        "slices": [{"value": value, **described(each)} for value, each in found.slices.items()],
        "labels": [
            {"version": model.version, "labels": [*map(asdict, own)]}
            for model, own in zip(models, found.labels, strict=False)
        ],
        "protected": [_protected(tables, models) for tables in found.groups],
    }


def _protected(tables: Sequence[GroupTable], models: Sequence[Model]) -> dict[str, Any]:
    versions = [
        {"version": model.version, "groups": [*map(asdict, table.groups)]}
        for model, table in zip(models, tables, strict=True)
    ]
    return tables[0].protected.model_dump(mode="json") | {"versions": versions}


def print_evaluation(found: Evaluation, models: Sequence[Model], by: str | None) -> None:
    rows = counted(found.rows, "row")
    rows += f" weighted by {named(found.weight)}" if found.weight else ""
    print(f"{models[0].name} on {rows}, with 95% intervals{_allowing_for(found)}")
    if cost := found.file.task.miss_cost:
        print(f"A miss costs {cost:g}, and a false alarm 1")
    print(*_table(found, found.whole, models), sep="\n", flush=True)
    for model, result in zip(models, found.whole.results, strict=True):
        if lines := [*top_scored_lines(result.top_scored, model.manifest.positive_class)]:
            print(f"\n{lines[0]}, by version {model.version}", *lines[1:], sep="\n", flush=True)
    if found.labels:
        print("\nEach label", *_by_label(found, models), sep="\n", flush=True)
    for tables in found.groups:
        for model, table in zip(models, tables, strict=True):
            print("", *group_lines(table, f"version {model.version}"), sep="\n", flush=True)
    for value, comparison in found.slices.items():
        which = f"is {named(value)}" if value else "is empty"
        print(f"\nWhere {named(str(by))} {which}: {counted(comparison.rows, 'row')}")
        print(*_table(found, comparison, models), sep="\n", flush=True)


def print_drift(found: Evaluation, model: Model) -> None:
    if found.drift is None:
        return
    columns, predictions = found.drift
    said = f"{changed_columns(columns)} version {model.version}."
    if found.rows < FEWEST_JUDGED:
        said = "The rows are too few to judge drift."
    said = many_refused({"": found.file.left_out["refused"]}, found.rows) + said
    blank = "\n" if found.file.target else ""
    print(blank + said, *drift_lines(columns, predictions), sep="\n", flush=True)


def say_caveats(found: Evaluation, models: Sequence[Model]) -> None:
    source = found.file.source
    for note in dict.fromkeys(source.notes):
        say(f"Note: {note}")
    if found.drift is None:
        say(f"Note: {NO_PROFILE}.")
    for reason, count in found.file.left_out.items():
        first = named(found.file.first[reason], 400)
        say(f"Left out {counted(count, 'row')} {_LEFT_OUT[reason]}. The first is {first}")
    if found.file.target is None:
        target = models[0].manifest.target
        cause = (
            f"{source.title} has no column {quoted(target)}"
            if target
            else "The model has no target"
        )
        say(
            f"{cause}, so its {counted(found.rows, 'row')} got no scores. Name the column of "
            "labels with --target."
        )
        return
    if found.file.unlearnt:
        say(f"Note: {unlearnt_labels(found.file.unlearnt)}")
    if not found.weight and (weight := models[0].manifest.weight):
        say(f"Note: {source.title} has no column {quoted(weight)}, so each row counted once.")
    trained = (model.manifest.scores.validation for model in models)
    if any(each and each.by_groups for each in trained) and not found.validation.by_groups:
        say(
            f"Warning: {source.title} lacks the column of the model's groups. Unless each group's "
            "rows lie together, the intervals are too narrow."
        )
    for name in dict.fromkeys(each.name for model in models for each in model.manifest.protected):
        if find_column(name, source.names) is None:
            say(f"Note: {source.title} lacks {quoted(name)}, so its groups have no results.")
    digest = source.sha256()
    for model in models:
        if model.manifest.data_sha256 == digest:
            say(
                f"Warning: version {model.version} was made from this very file. On rows that it "
                "was fitted on, it scores better than it will on new ones."
            )


def _allowing_for(found: Evaluation) -> str:
    column = found.validation.column
    if found.validation.by_groups:
        return f" that take each {named(str(column))} as one case"
    if found.validation.by_time:
        stretch = f"period of {named(column)}" if column else "stretch of the file"
        return f" that take each {stretch} as one case"
    return ""


def _table(found: Evaluation, comparison: Comparison, models: Sequence[Model]) -> Iterator[str]:
    results, positives = comparison.results, {m.manifest.positive_class for m in models}
    keys = [key for key in METRICS if any(key in result.metrics for result in results)]
    names = {key: metric_name(key, *positives if len(positives) == 1 else ()) for key in keys}
    head = [cell for model in models for cell in (f"version {model.version}", "")]
    rows = [["", *head, found.file.task.baseline_name]]
    for key in keys:
        cells = [cell for result in results for cell in _estimate(result, key)]
        usual = score(comparison.baseline[key]) if key in comparison.baseline else ""
        rows.append([names[key], *cells, usual])
    yield from aligned(rows, numbers=True)
    for model, result in zip(models[1:], results[1:], strict=True):
        changes = [(key, result.differences[key]) for key in keys if key in result.differences]
        yield f"\n  Version {model.version} less version {models[0].version}"
        yield from aligned([[names[key], *_change(key, each)] for key, each in changes], True)


def _by_label(found: Evaluation, models: Sequence[Model]) -> Iterator[str]:
    """The commonest first. Of several versions, only the F1."""
    figures = ("f1",) if models[1:] else ("precision", "recall", "f1")
    head = (
        [f"F1 of version {m.version}" for m in models] if models[1:] else map(metric_name, figures)
    )
    rows = [["", "Support", *head]]
    for each in sorted(zip(*found.labels, strict=True), key=lambda each: -each[0].support):
        cells = (score(getattr(own, figure)) for own in each for figure in figures)
        rows.append([named(each[0].label), f"{each[0].support:,.0f}", *cells])
    return aligned(rows, numbers=True, most=_MOST_LABELS + 1)


def _estimate(result: Result, key: str) -> list[str]:
    if key not in result.metrics:
        return ["", ""]
    return [score(result.metrics[key]), _span([*map(score, result.intervals.get(key) or ())])]


def _change(key: str, change: Difference) -> list[str]:
    verdict = change.finding(key) or "not significant"
    value, *ends = _alike([change.value, *(change.interval or ())])
    return ["+" * (change.value > 0) + value, _span(ends), verdict]


def _alike(numbers: Sequence[float]) -> list[str]:
    """All to one precision, which shows two digits or more of the largest."""
    largest = max(filter(math.isfinite, map(abs, numbers)), default=0) or 1
    power = math.floor(math.log10(largest))
    decimals = max(3, 1 - power) if power < 2 else max(0, 3 - power)
    form = f"z,.{decimals}f" if -7 < power < 9 else "z.2e"
    return [format(number, form).replace("-", "−") for number in numbers]


def _span(ends: Sequence[str]) -> str:
    return f"({' to '.join(ends)})" if ends else "(too few cases)"
