"""When the data cannot tell what a model is for, `train` asks."""

import json
import os
import pty
import re
import select
import shutil
import signal
import sqlite3
import subprocess
import tomllib
from contextlib import closing, contextmanager

import pandas as pd
import pytest
from typer.testing import CliRunner

import fitserve
from fitserve.cli.main import app
from fitserve.options import TrainOptions
from tests.processes import FITSERVE, ROOT, environment

PANEL = ROOT / "tests/released/tables/states.csv"
QUICK = ["--target", "sales", "--effort", "quick"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def commands(said):
    """The arguments of each command in a message, as a shell reads them."""
    script = 'fitserve() { printf "%s\\0" "$@"; }; '
    return [
        subprocess.check_output(["bash", "-c", script + line], text=True).split("\0")[:-1]
        for line in re.findall(r"^  (fitserve train .*)", said, re.M)
    ]


def test_a_whole_command_is_given_for_each_choice(tmp_path):
    shutil.copy(PANEL, "it's $HOME.csv")
    typed = ["train", "it's $HOME.csv", *QUICK, "--gap", "-999", "--gap", "n a", "--header"]
    typed += ["--name", "m", "--json", "--models", "my models"]
    asked = run(*typed)
    assert (asked.exit_code, asked.stdout, list(tmp_path.glob("*/"))) == (2, "", [])
    offered = commands(asked.stderr)
    assert all(each[: len(typed)] == typed for each in offered)
    endings = [each[len(typed) :] for each in offered]
    assert all(e in endings for e in (["--time", "year"], ["--group", "state"], ["--independent"]))


def test_a_name_with_control_characters_is_shown_inert_and_pastes_whole():
    name = "st\x1b[2Jate's"
    pd.read_csv(PANEL).rename(columns={"state": name}).to_parquet("t.parquet")
    said = run("train", "t.parquet", *QUICK).stderr
    assert ("\x1b" in said, ["--group", name] in [c[-2:] for c in commands(said)]) == (False, True)


def test_a_query_is_part_of_the_commands():
    with closing(sqlite3.connect("t.db")) as database:
        pd.read_csv(PANEL).to_sql("t", database, index=False)
    typed = ["train", "t.db", "--sql", "SELECT *\nFROM t WHERE state <> 'none'", *QUICK]
    assert [*typed, "--independent"] in commands(run(*typed).stderr)


@pytest.mark.postgres
def test_no_command_shows_a_databases_password(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as database, database.cursor() as cursor:
        cursor.execute("CREATE TABLE t (state text, year int, price float, sales float)")
        with cursor.copy("COPY t FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(PANEL.read_text())
        password = database.info.password
    said = run("train", postgres_url, "--sql", "SELECT * FROM t", *QUICK).stderr
    assert (bool(commands(said)), password in said, "PGPASSWORD" in said) == (True, False, True)


def test_python_gets_the_choices_as_keywords(tmp_path):
    with pytest.raises(fitserve.ChoiceRequired, match="time='year'") as asked:
        fitserve.train(pd.read_csv(PANEL), "sales")
    assert list(tmp_path.iterdir()) == []
    assert TrainOptions(time="year") in [TrainOptions.of(c.options) for c in asked.value.choices]


@contextmanager
def on_a_terminal():
    """The command at its prompt, the keyboard, and a function that reads up to some text."""
    keyboard, terminal = pty.openpty()

    def read_to(text):
        shown = b""
        while text.encode() not in shown:
            assert select.select([keyboard], [], [], 200)[0], shown
            shown += os.read(keyboard, 4096)
        return shown.decode()

    command = [FITSERVE, "train", PANEL, *QUICK, "--json"]
    streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), **streams) as process:
        os.close(terminal)
        try:
            yield process, keyboard, read_to
        finally:
            process.kill()
            os.close(keyboard)


@pytest.mark.slow
def test_on_a_terminal_it_prompts_until_a_choice_is_made_and_goes_on(tmp_path):
    with on_a_terminal() as (process, keyboard, read_to):
        [number] = re.findall(r"(\d)\. .*\(--time year\)", read_to("Choose 1 to"))
        os.write(keyboard, b"9\n")
        read_to("Choose 1 to")
        os.write(keyboard, f"{number}\n".encode())
        assert "--json --time year" in read_to("It is live")
        features = [each["name"] for each in json.load(process.stdout)["features"]]
        assert ("state" in features, process.wait()) == (True, 0)
    assert tomllib.loads((tmp_path / "models/states/1/recipe.toml").read_text())["time"] == "year"
    for again in (["retrain", "states"], ["train", "models/states/1/recipe.toml"]):
        assert run(*again).exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize(("key", "status"), [("ctrl-d", 2), ("ctrl-c", 130)])
def test_leaving_the_prompt_saves_nothing(tmp_path, key, status):
    with on_a_terminal() as (process, keyboard, read_to):
        read_to("Choose 1 to")
        if key == "ctrl-d":
            os.write(keyboard, b"\x04")
        else:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in read_to("Nothing was saved")
        assert (process.wait(), list(tmp_path.iterdir())) == (status, [])
