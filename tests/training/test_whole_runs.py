"""Whole runs in this process, from a table to what a user reads of the saved version."""

import numpy as np

import fitserve
from fitserve import tasks
from fitserve.cli.summary import print_summary
from fitserve.publishing.saving import Origin, publish
from fitserve.store.folder import ModelFolder
from tests.report.runs import Page
from tests.training.made_up import LINEAR, trained
from tests.training.shapes import series


class Grades(tasks.Multiclass):
    """Three classes, with a metric of their own."""

    class_counts = range(3, 4)

    def from_sums(self, totals):
        found = super().from_sums(totals)
        return found | {"error_rate": 1 - found["accuracy"]}


def saved(model, folder):
    return publish(model, ModelFolder(folder), "m", Origin("", ""))


def test_a_task_that_is_only_listed_is_trained_saved_and_served(monkeypatch, tmp_path):
    monkeypatch.setattr(tasks, "TASKS", (Grades, *tasks.TASKS))
    x, noise = np.random.default_rng(0).normal(size=(2, 90))
    table = {"x": x, "y": np.array(["low", "fair", "top"])[np.digitize(x + noise / 3, [-0.5, 0.5])]}
    version = saved(trained(table, model=LINEAR), tmp_path)
    assert "Confusion matrix" in Page((version.path / "report.html").read_text()).figures
    model = fitserve.load("m", models=tmp_path)
    assert 0 < model.description["metrics"]["error_rate"] < 0.4
    assert model.predict({"x": 2})["prediction"] == "top"


def test_the_summary_and_the_report_say_by_the_scores_that_one_season_was_seen(tmp_path, capsys):
    version = saved(trained(series(240), model=LINEAR, time="when"), tmp_path)
    print_summary(version)
    summary, said = capsys.readouterr(), "The rows span 8 months, so no other season was seen."
    assert said in summary.out.partition("range over the folds")[2]
    assert said not in summary.err
    opening, _, rest = (version.path / "report.html").read_text().partition("</header>")
    assert f'<p class="caution">{said}' in opening
    assert said not in rest

    print_summary(version, messages_only=True)
    assert said in capsys.readouterr().err
