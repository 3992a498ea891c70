"""What each column does to the answer: its importance, its effect and its strongest words.

All are measured by asking the compiled model, so they hold for any kind of estimator.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from fitserve.report.canvas import (
    ACROSS,
    LOOKS,
    BarChart,
    Group,
    Key,
    Lettering,
    Plot,
    as_svg,
    class_groups,
    new_axes,
)
from fitserve.report.evidence import Columns, ModelReport, cut
from fitserve.report.scales import Scale, first_scales
from fitserve.report.wording import amount, distinct, named, percent, score
from fitserve.schema.columns import NumberColumn, TextColumn
from fitserve.schema.words import common_words
from fitserve.tasks import Multiclass, Regression
from fitserve.tasks.metrics import Floats

_COLUMNS = 12
_LEVELS = 3
_CLASSES = 5
_TEST_ROWS = 24

_VARIED_ROWS = 100
_STEPS = 40

_CANDIDATES = 1000
_WORDS = 12
_TEXTS = 6000


@dataclass(frozen=True)
class Effect:
    """What one change to a column does, whatever else is in the row."""

    column: str
    change: str
    sizes: tuple[float, ...]
    """For each heading, the change in the log-odds or, in a regression, in the prediction."""


@dataclass(frozen=True)
class Effects:
    headings: list[str]
    against: str | None
    """The class that the odds are against; None in a regression."""
    rows: list[Effect]


@dataclass(frozen=True)
class _Outcome:
    """What a column's influence is measured on."""

    headings: list[str]
    against: str | None
    scores: Callable[[Columns], Floats | None]
    """For each row and each of the `headings`, the number that `Effects` are changes of."""
    aims: list[tuple[str, int, int]]
    """What words may speak for: its name, the answer's position and the weights' sign."""
    curves: list[Group]
    measure: str
    """What the mean answer is called."""
    is_share: bool


def _value(report: ModelReport) -> _Outcome:
    return _Outcome(
        headings=[named(report.manifest.target or "prediction")],
        against=None,
        scores=lambda columns: raw_scores(report, columns, 0)[:, None],
        aims=[("a higher value", 0, 1), ("a lower value", 0, -1)],
        curves=[Group("prediction", (0,), LOOKS[0])],
        measure="Mean prediction",
        is_share=False,
    )


def _classes(report: ModelReport) -> _Outcome:
    names, positive = report.class_names, report.task.positive
    against = 0 if positive is None else 1 - positive
    return _Outcome(
        headings=[name for at, name in enumerate(names) if at != against],
        against=names[against],
        scores=partial(log_odds, report),
        aims=[(report.class_title(at), at, 1) for at in report.largest_classes(6)],
        curves=[group for group in class_groups(report) if positive in (None, *group.members)],
        measure="Mean probability" if report.scorer.has_probabilities else "Share of answers",
        is_share=True,
    )


def _outcome(report: ModelReport) -> _Outcome:
    return report.task.pick({Regression: _value, Multiclass: _classes})(report)


def of_columns(report: ModelReport) -> dict[str, Any]:
    found = effects(report, report.ranking)
    return {
        "importance": importance_chart(report),
        "effects": found,
        "dependence": None if found else dependence_plot(report),
        "words": strongest_words(report),
    }


def importance_chart(report: ModelReport) -> BarChart | None:
    inputs, exposure, shares = report.manifest.inputs.names, report.manifest.exposure, report.shares
    if len(shares) < 2 or not shares.any():
        return None
    names, ranking = distinct(inputs), [at for at in report.ranking if inputs[at] != exposure]
    bars = {names[at]: shares[at] for at in ranking[:_COLUMNS]}
    caption = "How far each column moves the model's score, on average."
    if report.manifest.added:
        caption += " A column also has the share of what is computed from it, or looked up by it."
    if len(ranking) > len(bars):
        caption += f" These are the strongest {len(bars)} of {len(ranking):,}."
    return BarChart("Feature importance", caption, "Share of all influence", bars, percent)


def raw_scores(report: ModelReport, columns: Columns, class_index: int) -> Floats:
    return report.scorer.explain(columns, np.full(len(columns[0]), class_index), words=False).score


def log_odds(report: ModelReport, columns: Columns) -> Floats | None:
    """The log-odds of each class against a reference, or None if the scores are no such thing."""
    if report.scorer.unexplained or not report.scorer.has_probabilities:
        return None
    probabilities = report.scorer.many(columns)
    if (positive := report.task.positive) is not None:
        scores = raw_scores(report, columns, positive)
        return scores[:, None] if np.allclose(expit(scores), probabilities[:, positive]) else None
    every = range(probabilities.shape[1])
    logits = np.column_stack([raw_scores(report, columns, index) for index in every])
    true = np.allclose(softmax(logits, axis=1), probabilities)
    return logits[:, 1:] - logits[:, :1] if true else None


def effects(report: ModelReport, ranking: list[int]) -> Effects | None:
    """The coefficients, if each change moves every row alike, as in a plain linear model."""
    outcome = _outcome(report)
    changes = [change for position in ranking[:_COLUMNS] for change in _changes(report, position)]
    if not changes or report.scorer.unexplained or report.task.width > _CLASSES:
        return None
    if (scores := outcome.scores(_paired_rows(report, changes))) is None:
        return None
    sizes = _even_moves(scores.reshape(len(changes), 2, -1, scores.shape[1]))
    if sizes is None:
        return None
    columns = distinct(report.manifest.inputs.names)
    rows = [
        Effect(columns[change.position], change.words, tuple(size))
        for change, size in zip(changes, sizes, strict=True)
    ]
    return Effects(outcome.headings, outcome.against, rows)


def _even_moves(pairs: Floats) -> Floats | None:
    """Each change's move, if all rows make the same, but for a few that a floor holds at 0."""
    moves, free = pairs[:, 1] - pairs[:, 0], pairs.all(axis=1)
    sizes = np.take_along_axis(moves, free.argmax(axis=1, keepdims=True), axis=1)
    alike = np.isclose(moves, sizes, 1e-6, 1e-9 * np.abs(pairs).max())
    is_even = sizes.any() and alike[free].all() and free.mean(axis=1).min() > 0.5
    return sizes[:, 0] if is_even else None


@dataclass(frozen=True)
class _Change:
    position: int
    words: str
    before: Any
    after: Any


def _changes(report: ModelReport, position: int) -> Iterator[_Change]:
    column, values = report.manifest.inputs.columns[position], report.columns[position]
    if levels := column.levels(values):
        (usual, usual_name), *others = zip(levels, distinct(levels.values()), strict=True)
        for code, name in others[:_LEVELS]:
            yield _Change(position, f"{name} vs {usual_name}", usual, code)
    elif isinstance(column, NumberColumn):
        known = values[~np.isnan(values)]
        if len(known) and 0 < (spread := known.std()) < math.inf:
            step = 10.0 ** round(math.log10(spread))
            step = max(step, 1.0) if column.type == "integer" else step
            # Starting points all over the range show up a curve or a step.
            starts = np.quantile(known, np.linspace(0, 1, _TEST_ROWS))
            yield _Change(position, f"per {amount(step)}", starts, starts + step)


def _paired_rows(report: ModelReport, changes: list[_Change]) -> Columns:
    """For each change, the same sampled rows before it and after it."""
    rows = np.resize(report.sample(_TEST_ROWS), _TEST_ROWS)
    asked = cut(report.columns, np.tile(rows, 2 * len(changes)), characters=40)
    for number, change in enumerate(changes):
        pair = asked[change.position].reshape(len(changes), 2, -1)[number]
        pair[0], pair[1] = change.before, change.after
    return asked


def dependence_plot(report: ModelReport) -> Plot | BarChart | None:
    """The partial dependence: the mean answer for a sample of rows, as one column is varied."""
    rows = report.sample(_VARIED_ROWS)
    if not (scales := first_scales(report, report.ranking, rows, 1)):
        return None
    (scale,) = scales
    if scale.levels:
        places = np.arange(len(scale.levels), dtype=np.float64)
    else:
        places = np.linspace(np.nanmin(scale.places), np.nanmax(scale.places), _STEPS)
    columns, means = cut(report.columns, rows, characters=200), []
    for value in scale.values(places):
        columns[scale.position][:] = value
        means.append(report.scorer.many(columns).mean(axis=0))
    answers, positive = np.array(means), report.task.positive

    title = f"The effect of “{scale.name}”"
    caption = (
        f"Partial dependence: the mean answer for {len(rows)} rows as only this column changes."
    )
    outcome = _outcome(report)
    if scale.levels and report.task.outputs == 1:
        bars = dict(zip(scale.levels.values(), answers[:, positive or 0], strict=True))
        whose = "" if positive is None else f" of {report.class_title(positive)}"
        spelling = percent if outcome.is_share else amount
        return BarChart(title, caption, outcome.measure + whose, bars, spelling)
    return Plot(title, caption, *_curves(scale, places, answers, outcome))


def _curves(
    scale: Scale, places: Floats, answers: Floats, outcome: _Outcome
) -> tuple[str, list[Key]]:
    lettering = Lettering()
    [name] = lettering.fit([scale.name], ACROSS)
    axes = new_axes(name, outcome.measure)
    if outcome.is_share:
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(lambda share, _: percent(share))
    keys = []
    for group in outcome.curves:
        heights, look = answers[:, group.members].sum(axis=1), group.look
        if scale.levels:
            axes.plot(places, heights, look.marker, color=look.colour, markersize=9)
            keys.append(group.key)
        else:
            axes.plot(places, heights, color=look.colour, linestyle=look.dashes)
            keys.append(Key(group.label, look.colour, dashes=look.dashes))
    axes.set_xlim(scale.low, scale.high)
    scale.label(axes.xaxis, lettering, ACROSS)
    return as_svg(axes), [*keys, *lettering.keys]


def strongest_words(report: ModelReport) -> list[BarChart]:
    aims, charts = _outcome(report).aims, []
    for name, words, weights in word_weights(report):
        heading = f"Weight of each word in “{named(name)}”"
        for towards, index, sign in aims:
            own = sign * weights[:, index]
            best = np.argsort(-own, kind="stable")[:_WORDS]
            if bars := {words[i]: own[i] for i in best if own[i] > 1e-9}:
                charts.append(BarChart(f"Strongest words for {towards}", "", heading, bars, score))
    return charts


def word_weights(report: ModelReport) -> Iterator[tuple[str, list[str], Floats]]:
    """The strongest texts' names, their words that give no row away, and (words, answers).

    Each word is scored as a text of its own, which suits character n-grams and trees too.
    """
    schema = report.manifest.inputs
    texts = [place for place in report.ranking if isinstance(schema.columns[place], TextColumn)]
    for position in [] if report.scorer.unexplained else texts[:2]:
        words = common_words(report.columns[position][report.sample(_TEXTS)])[:_CANDIDATES]
        rows = report.typical_rows(len(words) + 1)
        rows[position][1:] = words
        scores = all_scores(report, rows)
        yield schema.names[position], words, scores[1:] - scores[0]


def all_scores(report: ModelReport, rows: Columns) -> Floats:
    """Log-odds where there are any. As probabilities, words for a large class all weigh nothing."""
    if report.scorer.has_probabilities:
        return np.asarray(logit(report.scorer.many(rows).clip(1e-15, 1 - 1e-15)))
    scores = np.zeros((len(rows[0]), report.task.width))
    for index in report.largest_classes(6) or [0]:
        scores[:, index] = raw_scores(report, rows, index)
    return scores
