"""Puts the report together: picks the parts that apply to a run and fills in the template."""

import math
from functools import cache
from typing import Any

import jinja2
import numpy as np

from fitserve.evaluation.metrics import Floats
from fitserve.report import influence, labels, landscape, summary, tables, wording
from fitserve.report.canvas import house_style, themed
from fitserve.report.classes import class_title, positive_index
from fitserve.report.curves import curves
from fitserve.report.dependence import dependence_plot
from fitserve.report.evidence import ModelReport
from fitserve.report.fit import loss_plot, regression_plots
from fitserve.report.words import strongest_words


def render_report(report: ModelReport, version: int) -> str:
    """One HTML page that needs no other file and no script. Equal report give equal pages."""
    manifest, positive = report.manifest, positive_index(report)
    with house_style(), np.errstate(all="ignore"):
        shares = influence.importances(report.scorer, manifest, report.columns)
        parts = _held_out_parts(report) | _model_parts(report, shares)
    return _template().render(
        name=report.name,
        version=version,
        manifest=manifest,
        positive=None if positive is None else class_title(report, positive),
        verdict=summary.verdict(report),
        opening=summary.opening(report, shares),
        cautions=summary.cautions(report),
        method=summary.method(manifest),
        leaderboard=report.leaderboard,
        notes=[note.message for note in report.notes if note.code not in summary.CAUTIONS],
        **parts,
    )


def _held_out_parts(report: ModelReport) -> dict[str, Any]:
    held_out = report.held_out
    if held_out is None or report.truth is None:
        return {}
    truth = report.truth[held_out.rows]
    if report.manifest.task_name == "regression":
        plots = regression_plots(report.manifest.target, truth, held_out.answers[:, 0])
        return {"tested": len(truth), "held_out_plots": plots}
    return {
        "tested": len(truth),
        "rule": summary.decision_rule(report),
        "class_scores": tables.class_scores(report, truth, held_out.predicted),
        "confusion": tables.confusion(report, truth, held_out.predicted),
        "held_out_plots": curves(report, truth, held_out),
    }


def _model_parts(report: ModelReport, shares: Floats) -> dict[str, Any]:
    ranking = np.argsort(-shares, kind="stable").tolist()
    effects = influence.effects(report, ranking)
    ranked, plots = len(shares) > 1 and shares.any(), []
    if report.manifest.classes and report.truth is not None:
        plots = [
            landscape.decision_regions(report, report.truth, ranking),
            landscape.scatter_matrix(report, report.truth, ranking),
            landscape.sigmoid_plot(report, report.truth),
        ]
    return {
        "importance": influence.importance_chart(report, shares) if ranked else None,
        "effects": effects,
        "dependence": None if effects else dependence_plot(report, ranking),
        "word_lists": strongest_words(report, ranking),
        "data_plots": [plot for plot in plots if plot],
        "loss": loss_plot(report.epoch_losses) if report.epoch_losses else None,
    }


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fitserve.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["METRICS"] = wording.METRICS
    environment.filters |= {
        "amount": wording.amount,
        "audience": wording.audience,
        "counted": wording.counted,
        "distinct": labels.distinct,
        "metric_figure": wording.metric_figure,
        "metric_meaning": wording.metric_meaning,
        "metric_name": wording.metric_name,
        "named": wording.named,
        "percent": wording.percent,
        "score": wording.score,
        "themed": themed,
        "odds_ratio": lambda log: wording.amount(math.exp(log) if log < 700 else math.inf),
    }
    return environment.get_template("report.html")
