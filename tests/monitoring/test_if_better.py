"""`promote --if-better`, on the outcomes that a real server recorded."""

import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fitserve.cli.main import app
from fitserve.errors import UsageError
from fitserve.evaluation.sequential import sequential_test
from fitserve.monitoring.record.reading import Paired
from fitserve.monitoring.subject import Subject
from fitserve.publishing.trials import _cases
from fitserve.store.folder import ModelFolder
from tests.monitoring.loans import ask, command, loans, serving, state, tell
from tests.processes import eventually

NEW = loans(400, 1, first=5000)
GOOD, POOR = 1, 2


def begin(models, live, tried, *role):
    command("promote", "loans", live, "--models", models)
    command("promote", "loans", tried, *role, "--models", models)


def traffic(models, record, table):
    with serving(models, record=record) as http:
        before = state(http)["trial"]["compared"]
        ids = [each["id"] for each in ask(http, table)]
        eventually(lambda: state(http)["trial"]["compared"] == before + len(table))
        tell(http, ids, table.status)


def if_better(models, record, version):
    arguments = ["promote", "loans", version, "--if-better", "--record", record, "--models", models]
    done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    return done.exit_code, done.stdout


@pytest.mark.parametrize("role", [["--shadow"], ["--share", 100]], ids=["shadow", "canary"])
def test_a_better_version_goes_live_after_about_the_outcomes_that_it_asked_for(
    models, record, role
):
    begin(models, POOR, GOOD, *role)
    traffic(models, record, NEW[:100])
    status, said = if_better(models, record, GOOD)
    needed = int(re.search(r"too early: .* on 100 outcomes. It needs about (\d+) more", said)[1])
    assert (status, 50 < needed < 250, ModelFolder(models).live("loans")) == (3, True, POOR)
    traffic(models, record, NEW[100:])
    for _ in range(2):
        assert (if_better(models, record, GOOD)[0], ModelFolder(models).live("loans")) == (0, GOOD)
    assert "significantly better" in ModelFolder(models).history("loans")[-1].reason


def test_a_worse_versions_trial_ends(models, tmp_path):
    begin(models, GOOD, POOR, "--share", 100)
    traffic(models, record := str(tmp_path / "record.db"), NEW)
    status, said = if_better(models, record, POOR)
    assert (status, "significantly worse" in said) == (3, True)
    assert (ModelFolder(models).live("loans"), ModelFolder(models).trial("loans")) == (GOOD, None)
    status, said = if_better(models, record, POOR)
    assert (status, "is not on trial" in said) == (3, True)


@pytest.mark.parametrize("unsent", [[], ["applicant_id"]], ids=["by key", "by inputs"])
def test_a_case_that_is_sent_again_is_no_more_evidence(models, tmp_path, unsent):
    begin(models, POOR, GOOD, "--shadow")
    repeated = pd.concat([NEW[:20].drop(columns=unsent)] * 20)
    traffic(models, record := str(tmp_path / "record.db"), repeated)
    status, said = if_better(models, record, GOOD)
    assert (status, "on 20 outcomes" in said) == (3, True)


@pytest.mark.slow
def test_hourly_looks_at_repeated_ids_seldom_promote_an_equal_version(trained):
    """A few ids make most of the traffic, and the target has a heavy tail."""
    live, new = (Subject.read(ModelFolder(trained), "price", version) for version in (1, 2))

    def is_promoted(seed, tells_repeats):
        random = np.random.default_rng(seed)
        truth = 3 * random.standard_t(2.5, 10_000)
        said = 30 * random.normal(size=(10_000, 2))
        rows = []
        for at, case in enumerate(random.zipf(1.2, 1200) % 10_000):
            name, answers = (
                str(case if tells_repeats else at),
                [{"prediction": p} for p in said[case]],
            )
            rows.append(Paired(str(at), name, {}, truth[case], answers))
        looks = (_cases(live, new, iter([rows[:end]])) for end in range(200, 1201, 200))
        return any(sequential_test(each.champion, each.challenger).is_better for each in looks)

    assert sum(is_promoted(seed, True) for seed in range(100)) <= 5
    assert sum(is_promoted(seed, False) for seed in range(30)) >= 5


def test_outcomes_of_one_class_decide_nothing(models, tmp_path):
    begin(models, POOR, GOOD, "--shadow")
    table = loans(1000, 1).query("status == 'bad'")
    traffic(models, record := str(tmp_path / "record.db"), table)
    status, said = if_better(models, record, GOOD)
    assert (status, "all of one class" in said) == (3, True)


def test_a_shadow_that_would_break_callers_is_held_back(models, tmp_path):
    begin(models, GOOD, 3, "--shadow")
    with serving(models, record=(record := str(tmp_path / "record.db"))):
        status, said = if_better(models, record, 3)
    assert (status, "adds the fields 'years'" in said) == (3, True)
    with pytest.raises(UsageError, match="needs --record"):
        command("promote", "loans", 3, "--if-better", "--models", models)
