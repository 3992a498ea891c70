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
from fitserve.report.findings import Findings
from fitserve.report.fit import loss_plot, regression_plots
from fitserve.report.words import strongest_words


def render_report(findings: Findings, version: int) -> str:
    """One HTML page that needs no other file and no script. Equal findings give equal pages."""
    manifest, positive = findings.manifest, positive_index(findings)
    with house_style(), np.errstate(all="ignore"):
        shares = influence.importances(findings.scorer, manifest, findings.columns)
        parts = _held_out_parts(findings) | _model_parts(findings, shares)
    return _template().render(
        name=findings.name,
        version=version,
        manifest=manifest,
        positive=None if positive is None else class_title(findings, positive),
        verdict=summary.verdict(findings),
        opening=summary.opening(findings, shares),
        cautions=summary.cautions(findings),
        method=summary.method(manifest),
        leaderboard=findings.leaderboard,
        notes=[note.message for note in findings.notes if note.kind not in summary.CAUTIONS],
        **parts,
    )


def _held_out_parts(findings: Findings) -> dict[str, Any]:
    held_out = findings.held_out
    if held_out is None or findings.truth is None:
        return {}
    truth = findings.truth[held_out.rows]
    if findings.manifest.task == "regression":
        plots = regression_plots(findings.manifest.target, truth, held_out.answers[:, 0])
        return {"tested": len(truth), "held_out_plots": plots}
    return {
        "tested": len(truth),
        "rule": summary.decision_rule(findings),
        "class_scores": tables.class_scores(findings, truth, held_out.predicted),
        "confusion": tables.confusion(findings, truth, held_out.predicted),
        "held_out_plots": curves(findings, truth, held_out),
    }


def _model_parts(findings: Findings, shares: Floats) -> dict[str, Any]:
    ranking = np.argsort(-shares, kind="stable").tolist()
    effects = influence.effects(findings, ranking)
    ranked, plots = len(shares) > 1 and shares.any(), []
    if findings.manifest.classes and findings.truth is not None:
        plots = [
            landscape.decision_regions(findings, findings.truth, ranking),
            landscape.scatter_matrix(findings, findings.truth, ranking),
            landscape.sigmoid_plot(findings, findings.truth),
        ]
    return {
        "importance": influence.importance_chart(findings, shares) if ranked else None,
        "effects": effects,
        "dependence": None if effects else dependence_plot(findings, ranking),
        "word_lists": strongest_words(findings, ranking),
        "data_plots": [plot for plot in plots if plot],
        "loss": loss_plot(findings.epoch_losses) if findings.epoch_losses else None,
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
