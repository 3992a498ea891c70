"""What a job can read of a decision: the exit status, the JSON and Python's result."""

import json

import fitserve
from tests.publishing.runs import customers

OLD = customers(200, 0)
FEWER_FIELDS = OLD.drop(columns="z")


def decision(done):
    described = json.loads(done.stdout)
    return done.exit_code, described["live"], [each["code"] for each in described["held_back"]]


def test_a_held_back_version_exits_with_3_however_often_the_job_runs(home):
    for _ in range(2):
        assert decision(home.train(OLD, "--json")) == (0, True, [])
    for _ in range(2):
        assert decision(home.train(FEWER_FIELDS, "--json")) == (3, False, ["fields_lost"])
    assert decision(home.train(FEWER_FIELDS, "--json", "--no-promote")) == (0, False, [])


def test_a_test_gives_its_scores_and_decides(home):
    test = "--json", "--test", home.file(customers(300, 1), "test.csv")
    assert decision(home.train(OLD, *test)) == (0, True, [])
    done = home.retrain(customers(200, 2, (0.5, 2)), "--json")
    scores = json.loads(done.stdout)["test"]
    assert (decision(done), scores["live"], scores["rows"]) == ((3, False, ["worse_score"]), 1, 300)


def test_python_gets_the_same_decision(home):
    home.train(OLD)
    model = fitserve.train(home.path / "m.toml", drop="z", models=home.models, progress=False)
    reasons = [{"code": "fields_lost", "message": "it lacks the fields 'z'"}]
    assert (model.live, model.held_back) == (False, reasons)
    assert model.description.items() >= {"live": False, "held_back": reasons}.items()
