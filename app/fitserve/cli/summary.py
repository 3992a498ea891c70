"""What `train` and `import` print about a saved version. Users' text is printed inert."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from fitserve.cli.options import DEFAULT_MODELS, say
from fitserve.cli.printing import aligned, group_lines, top_scored_lines
from fitserve.evaluation.comparison import class_scores
from fitserve.publishing.saving import Saved
from fitserve.publishing.testing import left_out
from fitserve.report.evidence import ModelReport
from fitserve.report.fairness import group_tables
from fitserve.report.wording import (
    METRICS,
    audience,
    constraints,
    counted,
    distinct,
    fitted_how,
    forecast_how,
    held_out_how,
    metric_name,
    named,
    other_readings,
    score,
    span,
    steps_table,
)
from fitserve.store.manifest import Manifest
from fitserve.tasks import Multilabel, Task

_MOST_CLASSES = 12
_BESIDE_THE_SCORES = {"one_season", "rare_event"}
_NO_BETTER = (
    "Warning: this model does no better than always answering {usual}. Its columns say too little "
    "about the target, or there are too few rows to tell."
)


def print_summary(saved: Saved, *, messages_only: bool = False) -> None:
    """The summary on standard output, and notes and what was saved on standard error."""
    manifest, report = saved.manifest, saved.report
    notes = [*report.notes] if report else []
    if not messages_only:
        beside = [str(note) for note in notes if note.code in _BESIDE_THE_SCORES]
        notes = [note for note in notes if note.code not in _BESIDE_THE_SCORES]
        parts: list[Iterable[str]] = [_columns(saved), _added(manifest), _dropped(manifest)]
        parts += [_scores(manifest)]
        parts += [[*constraints(manifest)], [*_threshold(manifest), *_intervals(manifest), *beside]]
        parts += [top_scored_lines(manifest.scores.top_scored, manifest.positive_class)]
        if report:
            parts += [report.task.pick({Task: _confusion, Multilabel: _each_label})(report)]
            parts += [group_lines(table, "held-out rows") for table in group_tables(report)]
        parts += [_test(manifest), _next_steps(saved)]
        print("", *("\n".join(lines) + "\n" for part in parts if (lines := [*part])), sep="\n")
        print(end="", flush=True)
    if manifest.test:
        notes += left_out(manifest.test)
    for note in notes:
        say(f"Note: {note}")
    if manifest.scores.beats_baseline is False:
        say(_NO_BETTER.format(usual=manifest.task.usual))
    say(saved.message)


def _columns(saved: Saved) -> Iterator[str]:
    manifest = saved.manifest
    aim = f" to predict {named(manifest.target, 60)}" if manifest.target else ""
    rows = counted(manifest.rows, "row")
    yield f"{saved.name} version {saved.version}: {manifest.estimator}{aim}, from {rows}"
    if fitting := forecast_how(manifest) or fitted_how(manifest):
        yield fitting
    yield "\nColumns"
    yield from aligned(
        [[named(c.name), c.type, named(c.summary(), 200)] for c in manifest.inputs.columns]
    )


def _added(manifest: Manifest) -> Iterator[str]:
    if manifest.added:
        yield "Computed by the model"
        yield from aligned([[named(each.name), named(each.origin, 200)] for each in manifest.added])


def _dropped(manifest: Manifest) -> Iterator[str]:
    if manifest.dropped:
        yield "Dropped" + (" (to use one, give --keep COLUMN)" if manifest.scores.metrics else "")
        yield from aligned([[named(d.name), named(d.reason, 200)] for d in manifest.dropped])


def _scores(manifest: Manifest) -> Iterator[str]:
    scores = manifest.scores
    if not scores.metrics:
        return
    whom = f" for {audience(scores.validation)}" if scores.validation else ""
    yield f"Scores{whom}, from {scores.method}"
    if manifest.forecast:
        yield from aligned(steps_table(manifest.forecast), numbers=True)
        return
    ranged = "range over the folds" if scores.ranges else ""
    rows = [["", "model", "", manifest.task.baseline_name, ranged]]
    for key in filter(scores.metrics.__contains__, METRICS):
        spread = f"± {score(scores.spread[key])}" if key in scores.spread else ""
        usual = score(scores.baseline[key]) if key in scores.baseline else ""
        name, ends = metric_name(key, manifest.positive_class), scores.ranges.get(key, ())
        rows.append([name, score(scores.metrics[key]), spread, usual, span(ends)])
    yield from aligned(rows if scores.baseline else rows[1:], numbers=True)
    yield from [*held_out_how(scores), *other_readings(scores)]


def _test(manifest: Manifest) -> Iterator[str]:
    if not (test := manifest.test) or not test.metrics:
        return
    yield f"Scores on {counted(test.rows, 'test row')}, with 95% intervals"
    live = f"version {test.live}" if test.live else ""
    rows = [["", "model", "", live, manifest.task.baseline_name]]
    for key in filter(test.metrics.__contains__, METRICS):
        ends = f"({span(test.intervals[key])})" if key in test.intervals else ""
        others = (
            score(own[key]) if key in own else "" for own in (test.live_metrics, test.baseline)
        )
        rows.append(
            [metric_name(key, manifest.positive_class), score(test.metrics[key]), ends, *others]
        )
    yield from aligned(rows, numbers=True)


def _threshold(manifest: Manifest) -> Iterator[str]:
    if manifest.positive_class is not None and manifest.threshold is not None:
        least = "above" if manifest.strict_threshold else "at least"
        yield (
            f"It predicts {named(manifest.positive_class)} when the probability of that is "
            f"{least} {manifest.threshold:.6g}."
        )
    if manifest.miss_cost:
        own, usual = manifest.scores.metrics["cost"], manifest.scores.baseline["cost"]
        yield (
            f"That is the threshold of least cost, where a miss costs {manifest.miss_cost:g} and a "
            f"false alarm 1.\n1,000 rows cost {1000 * own:,.0f}, against {1000 * usual:,.0f} for "
            "giving them all the cheaper answer."
        )


def _intervals(manifest: Manifest) -> Iterator[str]:
    for each in manifest.scores.coverage:
        if each.level == 0.9:
            yield (
                f"With ?interval=0.9, {each.covered:.1%} of held-out rows lay between lower and "
                f"upper, which were {each.width:,g} apart on average."
            )


def _confusion(report: ModelReport) -> Iterator[str]:
    classes, held = report.task.classes, report.held_out
    if not classes or held is None:
        return
    cells = np.bincount(held.truth * len(classes) + held.predicted, held.counts)
    counts = Counter({divmod(at, len(classes)): round(n) for at, n in enumerate(cells) if n})
    if len(classes) <= _MOST_CLASSES:
        yield "Confusion matrix (a row for each true class, a column for each predicted one)"
        rows = [
            [name, *(str(counts[true, said]) for said in range(len(classes)))]
            for true, name in enumerate(distinct(classes, 60))
        ]
        yield from aligned([["", *distinct(classes, 20)], *rows], numbers=True)
    elif rows := [
        [f"{named(classes[true])} taken for {named(classes[said])}", str(count)]
        for (true, said), count in counts.most_common()
        if true != said
    ]:
        yield "Commonest confusions"
        yield from aligned(rows[:10], numbers=True)


def _each_label(report: ModelReport) -> Iterator[str]:
    assert report.held_out
    found = class_scores(report.task, report.task.sums(report.held_out, 0)[0])
    rows = [["", "Support", "Threshold", "Precision", "Recall", "F1"]]
    for each in sorted(found, key=lambda each: -each.support):
        level = f"{report.manifest.thresholds[str(each.label)]:.3g}"
        figures = map(score, (each.precision, each.recall, each.f1))
        rows.append([named(each.label), f"{each.support:,.0f}", level, *figures])
    yield "Each label is given when its probability reaches its threshold"
    yield from aligned(rows, numbers=True, most=_MOST_CLASSES + 1)


def _next_steps(saved: Saved) -> Iterator[str]:
    yield f"Report: {saved.path / 'report.html'}"
    if (recipe := saved.path / "recipe.toml").is_file():
        yield f"Recipe: {recipe} (edit a copy, and train from that)"
    folder = str(saved.path.parent.parent)
    route = saved.name if saved.live else f"{saved.name}/versions/{saved.version}"
    # A forecast's example names no real series, since anyone may see it. Its owner may.
    example = saved.manifest.probes[0].row if saved.manifest.forecast else saved.manifest.example
    body = json.dumps(example, ensure_ascii=False)
    body = body if body.isprintable() else json.dumps(example).replace("\x7f", r"\u007f")
    yield "\nTry it"
    options = [] if folder == DEFAULT_MODELS else ["--models", folder]
    options += [] if saved.manifest.compiled else ["--trust-pickles"]
    yield "  " + shlex.join(["fitserve", "serve", *options])
    yield f"  curl http://127.0.0.1:8000/models/{route}/predict -d {shlex.quote(body)}"
