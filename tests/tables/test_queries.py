"""--sql on SQLite and on a real PostgreSQL server: the rows, no writing, and no password."""

import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import psycopg
import pytest

from fitserve.cli.main import main
from fitserve.databases import without_password
from fitserve.errors import BadTable, FitserveError, UsageError
from fitserve.store.folder import ModelFolder
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.source import CHUNK_ROWS
from tests.postgres import PASSWORD
from tests.processes import free_port
from tests.training.made_up import customers

ROWS = pd.DataFrame(customers(60))
ALL = "SELECT * FROM customers"
COUNTING = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 10000) "


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    is_file = request.param == "sqlite"
    location = "shop #1?.db" if is_file else request.getfixturevalue("postgres_url")
    with closing((sqlite3 if is_file else psycopg).connect(location)) as connection:
        connection.execute("CREATE TABLE customers (x double precision, plan text, y text)")
        connection.execute(f"INSERT INTO customers VALUES {str([*map(tuple, ROWS.values)])[1:-1]}")
        connection.commit()
    return location


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["fitserve", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return run


def query(database, sql):
    return read_table(database, ReadOptions(sql=sql)).columns


def test_a_query_trains_scores_and_retrains_as_a_file_does(database, run, monkeypatch):
    ROWS.to_csv("t.csv", index=False)
    assert run("train", "t.csv", "--target", "y").returncode == 0
    trained = run("train", database, "--sql", ALL, "--target", "y", "--name", "q")
    folder = ModelFolder("models")
    assert folder.manifest("q").probes == folder.manifest("t").probes
    scored = run("predict", "q", database, "--sql", f"{ALL} WHERE plan LIKE '%' ;")
    assert scored.stdout == run("predict", "q", "t.csv").stdout
    assert len([*csv.DictReader(io.StringIO(scored.stdout))]) == 60
    evaluated = run("evaluate", "q", database, "--sql", ALL, "--json")
    assert json.loads(evaluated.stdout)["rows"] == 60
    assert "was made from this very" in evaluated.stderr
    if "://" in database:
        assert "PGPASSWORD" in run("retrain", "q").stderr
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert "Nothing has changed" in run("retrain", "q").stderr
    assert run("retrain", "q", "t.csv").returncode == 0
    assert "sql" not in Path("models/q/2/recipe.toml").read_text()
    written = [path.read_bytes() for path in Path("models").rglob("*") if path.is_file()]
    assert PASSWORD not in repr(
        [written, *(d.stdout + d.stderr for d in (trained, scored, evaluated))]
    )


def test_a_query_runs_once_and_is_read_in_chunks(database):
    source = open_table(database, ReadOptions(sql=f"{COUNTING} SELECT n, random() AS r FROM t"))
    chunks = list(source.chunks())
    assert chunks == list(source.chunks())
    assert [cells[0] for chunk in chunks for _, cells in chunk.rows()] == [*range(1, 10001)]
    assert max(len(chunk.lines) for chunk in chunks) == CHUNK_ROWS


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM customers RETURNING x",
        "DROP TABLE customers",
        "SELECT 1; COMMIT; DELETE FROM customers",
        "WITH gone AS (DELETE FROM customers RETURNING x) SELECT * FROM gone",
        "SELECT * INTO other FROM customers",
        "VACUUM INTO 'copy.db'",
        "ATTACH 'other.db' AS other",
        "PRAGMA journal_mode = WAL",
    ],
)
def test_a_query_never_writes(database, sql):
    files = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(BadTable, match="The query failed"):
        query(database, sql)
    assert query(database, "SELECT count(*) AS n FROM customers") == {"n": ["60"]}
    assert {path: path.read_bytes() for path in Path().iterdir()} == files


@pytest.mark.postgres
def test_a_function_that_a_query_calls_cannot_write_either(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE SEQUENCE s")
    with pytest.raises(BadTable, match="read-only transaction"):
        query(postgres_url, "SELECT nextval('s')")


@pytest.mark.postgres
def test_postgresqls_types_are_kept(postgres_url):
    sql = "SELECT 5.1::real a, 1.234::numeric b, true c, date '2024-01-31' d, '007' e, null::int f"
    url = postgres_url.replace("postgresql:", "postgresql+psycopg2:")
    cells = [cell for [cell] in query(url, sql).values()]
    assert cells == ["5.1", "1.234", "true", "2024-01-31", "007", None]


@pytest.mark.postgres
def test_a_server_s_styles_change_nothing_and_an_endless_date_is_named(postgres_url, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c DateStyle=German,DMY -c IntervalStyle=iso_8601")
    monkeypatch.setenv("PGTZ", "UTC")
    sql = "SELECT timestamptz '01/02/2024 09:30' a, interval '-90 minutes' b"
    assert query(postgres_url, sql) == {
        "a": ["2024-02-01T09:30:00+00:00"],
        "b": ["-1 day, 22:30:00"],
    }
    with pytest.raises(BadTable, match=r"a value that cannot be read.*infinity"):
        query(postgres_url, "SELECT date 'infinity'")


def test_a_mistake_names_its_cause(database):
    with pytest.raises(BadTable, match="customer"):
        query(database, "SELECT * FROM customer")
    with pytest.raises(BadTable, match="has no rows"):
        query(database, f"{ALL} LIMIT 0")
    with pytest.raises(UsageError, match="give --sql"):
        read_table(database)
    with pytest.raises(UsageError, match="needs a SQLite file"):
        query("absent.db", ALL)
    assert not Path("absent.db").exists()


def test_a_url_is_shown_with_all_but_its_secrets():
    url = "postgres://me:a%40b@db:5432/shop?pass%77ord=c&sslmode=require&sslpassword=d"
    assert without_password(url) == "postgresql://me@db:5432/shop?sslmode=require"
    assert without_password("sqlite:///shop.db") == "sqlite:///shop.db"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@{place}/shop",
        "postgresql://{place}/shop?password=hunter2",
        "postgresql://me:a@hunter2@{place}/shop",
        "postgresql://me:hunter2/a@{place}/shop",
        "postgresql://me:hunter2%@{place}/shop",
        "postgresql://{place}/shop?password=a&hunter2",
        "postgresql://{place}?password=a@hunter2",
        "postgresql:/me:hunter2@{place}/shop",
        "mysql://me:hunter2@{place}/shop",
        "dbname=shop password=hunter2",
    ],
)
def test_no_error_holds_a_password(url, run):
    url = url.format(place=f"127.0.0.1:{free_port()}")
    for key in ("url", "path"):
        Path(f"{key}.toml").write_text(f'target = "y"\n[data]\n{key} = "{url}"')
    for location in (url, "url.toml", "path.toml"):
        for sql in ([], ["--sql", ALL]):
            done = run("train", location, "--target", "y", *sql)
            assert "Error: " in done.stderr
            assert "hunter2" not in done.stdout + done.stderr


def test_without_the_driver_the_message_has_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(FitserveError, match=r"pip install '\.\[postgres\]'"):
        query("postgresql:///shop", ALL)
