"""Puts the report together: picks the parts that apply to a run and fills in the template."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np

from fitserve.report import forecasts, influence, performance, summary, wording
from fitserve.report.canvas import Plot, house_style, themed
from fitserve.report.evidence import HeldOut, ModelReport
from fitserve.report.fairness import group_tables
from fitserve.report.landscape import class_plots
from fitserve.tasks import TaskName
from fitserve.tasks.metrics import Floats


class _Sections(NamedTuple):
    """The parts of the page that differ by the task."""

    verdict: Callable[[ModelReport], str]
    held_out: Callable[[ModelReport, HeldOut], dict[str, Any]]
    data: Callable[[ModelReport, Any, list[int]], list[Plot]] | None = None


_SECTIONS: dict[TaskName, _Sections] = {
    "classification": _Sections(summary.of_classes, performance.classification, class_plots),
    "regression": _Sections(summary.of_errors, performance.regression),
}


def render_report(report: ModelReport, version: int) -> str:
    """One HTML page that needs no other file and no script. Equal reports give equal pages."""
    manifest, positive, totals = report.manifest, report.task.positive, report.totals
    verdict = forecasts.verdict if totals else _SECTIONS[report.task.name].verdict
    with house_style(), np.errstate(all="ignore"):
        shares = influence.importances(report.scorer, manifest, report.columns)
        parts = forecasts.parts(report, totals) if totals else _parts(report, shares)
    return _template().render(
        name=report.name,
        version=version,
        manifest=manifest,
        positive=None if positive is None else report.class_title(positive),
        verdict=summary.verdict(report, verdict),
        opening=summary.opening(report, shares),
        cautions=summary.cautions(report),
        method=summary.method(manifest),
        rule=summary.decision_rule(report),
        leaderboard=report.leaderboard,
        notes=[note.message for note in report.notes if note.code not in summary.CAUTIONS],
        **parts,
    )


def _parts(report: ModelReport, shares: Floats) -> dict[str, Any]:
    sections, truth, held = _SECTIONS[report.task.name], report.truth, report.held_out
    ranking = np.argsort(-shares, kind="stable").tolist()
    effects, is_ranked = influence.effects(report, ranking), len(shares) > 1 and shares.any()
    parts: dict[str, Any] = {
        "importance": influence.importance_chart(report, shares) if is_ranked else None,
        "effects": effects,
        "dependence": None if effects else influence.dependence_plot(report, ranking),
        "group_tables": group_tables(report),
        "words": influence.strongest_words(report, ranking),
        "loss": performance.loss_plot(report.epoch_losses) if report.epoch_losses else None,
    }
    if truth is not None and sections.data:
        parts["data_plots"] = sections.data(report, truth, ranking)
    if held:
        parts |= sections.held_out(report, held) | {"tested": len(held.rows)}
    return parts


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
