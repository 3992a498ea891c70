import json
import shlex
import signal
import subprocess

import joblib
import pandas as pd
import pytest

from fitserve.cli.main import main
from fitserve.store.folder import ModelFolder
from tests.processes import FITSERVE, Server, fitserve
from tests.training.made_up import customers

ODD = "[red]it's $(id) \x1b[2J"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("train")
    frame = pd.DataFrame(customers(90)).rename(columns={"x": ODD}).rename_axis("id")
    frame.to_csv(home / "My Churn.csv")
    return home


@pytest.fixture(scope="module")
def first(home):
    done = fitserve("train", "My Churn.csv", "--target", "y", cwd=home)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def train(home, monkeypatch, capsys):
    """The command in this process, which spares importing scikit-learn for each call."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["fitserve", "train", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    monkeypatch.chdir(home)
    return run


def test_the_summary_gives_columns_drops_scores_and_the_confusion_matrix(first):
    for part in ("my-churn version 1", "'basic', 'plus', 'pro'", "a row number", "majority class"):
        assert part in first.stdout
    matrix = first.stdout.split("Confusion matrix")[1].splitlines()[2:4]
    assert sum(int(count) for line in matrix for count in line.split()[1:]) == 90
    assert "models/my-churn/1/recipe.toml" in first.stdout
    assert "Warning" not in first.stderr


def test_a_column_name_stays_text_and_the_printed_curl_works(first, home):
    assert "[red]it's $(id)" in first.stdout
    assert "\x1b" not in first.stdout + first.stderr
    _, url, _, body = shlex.split(first.stdout.strip().splitlines()[-1])
    with Server("--models", home / "models") as server:
        answer = server.http.post(url.removeprefix("http://127.0.0.1:8000"), content=body)
    assert answer.json()["prediction"] in ("Yes", "No")


def test_the_saved_pipeline_predicts_the_labels_from_a_plain_frame(first, home):
    pipeline = joblib.load(home / "models/my-churn/1/model.joblib")
    assert pipeline.predict(pd.DataFrame({ODD: [-3, 3], "plan": "pro"})).tolist() == ["No", "Yes"]


def test_the_same_command_or_its_saved_recipe_writes_no_new_version(
    first, train, home, tmp_path, monkeypatch
):
    runs = [train("My Churn.csv", "--target", "y", "--json")]
    monkeypatch.chdir(tmp_path)
    runs += [train(home / "models/my-churn/1/recipe.toml", "--models", home / "models", "--json")]
    for done in runs:
        assert json.loads(done.stdout)["version"] == 1
        assert "Nothing has changed" in done.stderr
        assert "Fitting" not in done.stderr
    assert ModelFolder(home / "models").versions("my-churn") == [1]


def test_runs_repeat_exactly(first, train, home, tmp_path):
    again = json.loads(
        train("My Churn.csv", "--target", "y", "--models", tmp_path, "--json").stdout
    )
    assert again["metrics"] == ModelFolder(home / "models").manifest("my-churn").scores.metrics
    for name in ("plan.json", "weights.npz", "recipe.toml"):
        file = f"my-churn/1/{name}"
        assert (tmp_path / file).read_bytes() == (home / "models" / file).read_bytes()


def test_options_reach_the_model(train, tmp_path):
    options = "--target last --name held --keep id --type plan=text --positive no --threshold 0.7"
    done = train(
        "My Churn.csv",
        *options.split(),
        "--drop",
        ODD,
        "--models",
        tmp_path,
        "--no-promote",
        "--json",
    )
    model = json.loads(done.stdout)
    assert [(f["name"], f["type"]) for f in model["features"]] == [
        ("id", "integer"),
        ("plan", "text"),
    ]
    assert (model["positive_class"], model["threshold"]) == ("No", 0.7)
    assert "no better than always answering the commonest class" in done.stderr
    assert ModelFolder(tmp_path).live("held") is None


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "Give one of"),
        (["--examples", "--target", "y"], 2, "as they are"),
        (["absent.csv", "--target", "y"], 2, "no file absent.csv"),
        (["My Churn.csv"], 2, "--target: 'id'"),
        (["My Churn.csv", "--target", "plna"], 2, "Did you mean 'plan'?"),
        (["My Churn.csv", "--target", "y", "--type", "plan=txt"], 2, "Did you mean 'text'?"),
        (["My Churn.csv", "--target", "y", "--name", "../up"], 2, "cannot be a model's name"),
        (["My Churn.csv", "--target", "y", "--keep", "id", "--drop", "id"], 2, "cannot be kept"),
        (["My Churn.csv", "--target", "y", "--task", "regression"], 1, "line 2, which is not a"),
    ],
)
def test_a_call_that_cannot_work_says_why_and_writes_nothing(
    train, tmp_path, arguments, status, message
):
    done = train(*arguments, "--models", tmp_path / "models")
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert not (tmp_path / "models").exists()


@pytest.mark.slow
def test_ctrl_c_stops_cleanly_with_nothing_written(tmp_path):
    pd.DataFrame(customers(3000)).to_csv(tmp_path / "t.csv", index=False)
    command = [FITSERVE, "train", "t.csv", "--target", "y"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith("Trying"))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not (tmp_path / "models").exists()
