"""Puts the report together: picks the parts that apply to a run and fills in the template."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np

from fitserve.report import forecasts, influence, labels, performance, summary, wording
from fitserve.report.canvas import house_style, themed
from fitserve.report.data_plots import class_plots
from fitserve.report.evidence import ModelReport
from fitserve.report.fairness import group_tables
from fitserve.tasks import Multiclass, Multilabel, Regression, Task
from fitserve.tasks.forecast import Forecast


class _Sections(NamedTuple):
    """What differs by the task. Each of the `parts` gives some of the template's variables."""

    verdict: Callable[[ModelReport], str]
    parts: Sequence[Callable[[ModelReport], dict[str, Any]]]
    subject: Callable[[ModelReport], str] = summary.subject


_SECTIONS: dict[type[Task], _Sections] = {
    Multiclass: _Sections(
        summary.of_classes,
        (summary.skew, performance.classification, influence.of_columns, class_plots),
    ),
    Multilabel: _Sections(labels.verdict, (labels.performance, labels.drivers), labels.subject),
    Regression: _Sections(summary.of_errors, (performance.regression, influence.of_columns)),
    Forecast: _Sections(forecasts.verdict, (forecasts.parts,), forecasts.subject),
}


def render_report(report: ModelReport, version: int) -> str:
    """One HTML page that needs no other file and no script. Equal reports give equal pages."""
    manifest, positive = report.manifest, report.task.positive
    sections = report.task.pick(_SECTIONS)
    with house_style(), np.errstate(all="ignore"):
        parts = {name: value for part in sections.parts for name, value in part(report).items()}
        loss = performance.loss_plot(report.epoch_losses) if report.epoch_losses else None
    return _template().render(
        name=report.name,
        version=version,
        manifest=manifest,
        positive=None if positive is None else report.class_title(positive),
        verdict=summary.verdict(report, sections.verdict),
        opening=[sections.subject(report), *summary.opening(manifest)],
        cautions=summary.cautions(report),
        method=summary.method(manifest),
        rule=summary.decision_rule(report),
        tested=len(report.held_out.rows) if report.held_out else 0,
        group_tables=group_tables(report),
        loss=loss,
        leaderboard=report.leaderboard,
        notes=[note.message for note in report.notes if note.code not in summary.CAUTIONS],
        **parts,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fitserve.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["METRICS"] = wording.METRICS
    functions = inspect.getmembers(wording, inspect.isfunction)
    environment.filters |= dict(functions) | {
        "themed": themed,
        "odds_ratio": lambda log: wording.amount(math.exp(log) if log < 700 else math.inf),
    }
    return environment.get_template("report.html")
