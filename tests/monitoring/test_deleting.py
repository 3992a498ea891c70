"""`forget`, and how long rows are kept, on each kind of database."""

import logging
import random
import re
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from fitserve.errors import NotFound, Unavailable, UsageError
from fitserve.monitoring.record.database import Database
from fitserve.monitoring.record.deleting import forget
from fitserve.monitoring.record.entries import new_id, now
from fitserve.monitoring.record.outcomes import add_outcomes, add_rows
from tests.monitoring.loans import ask, command, loans, serving, state, tell

NEW = loans(300, 1, first=5000)


def test_one_persons_rows_are_deleted_and_leave_no_trace(http, history, record):
    ask(http, NEW[:3])
    ask(http, NEW[1:2])
    tell(http, NEW.applicant_id[:3], NEW.status[:3])
    assert command("forget", "loans", "--id", "A-005001", "--record", record) == "Deleted 2 rows.\n"
    assert [row["applicant_id"] for row in history()] == ["A-005000", "A-005002"]
    assert state(http)["versions"][0]["outcomes"] == 2
    if (path := Path(record)).exists():
        http.worker.monitor.close()
        stored = b"".join(file.read_bytes() for file in path.parent.glob("record.db*"))
        assert (b"A-005001" in stored, b"A-005002" in stored) == (False, True)
        assert path.stat().st_mode & 0o077 == 0


def test_deleting_says_so_if_a_reader_keeps_the_rows_from_being_overwritten(
    trained, tmp_path, monkeypatch
):
    monkeypatch.setattr("fitserve.monitoring.record.database._PATIENCE", 0.1)
    with serving(trained, record=str(record := tmp_path / "record.db")) as http:
        ask(http, NEW[:3])
    order = ("forget", "loans", "--id", "A-005001", "--record", record)
    with closing(sqlite3.connect(record)) as reader:
        with closing(reader.execute("SELECT id FROM fitserve_predictions")):
            with pytest.raises(Unavailable, match="not yet overwritten"):
                command(*order)
            assert b"A-005001" in record.read_bytes()
        command(*order)
        assert not any(b"A-005001" in file.read_bytes() for file in tmp_path.glob("record.db*"))


def test_a_long_rebuild_of_the_file_is_no_outage(tmp_path, monkeypatch):
    def rebuild():
        with database.writing():
            began = time.time()
            time.sleep(0.9)
            assert not server.has_stalled(began)

    monkeypatch.setattr("fitserve.monitoring.record.database._PATIENCE", 0.25)
    record = str(tmp_path / "record.db")
    with closing(Database(record, create=True)) as server, closing(Database(record)) as database:
        monkeypatch.setattr(database, "_replace_file", rebuild)
        assert forget(database, "loans", ["A-1"], 0) == 0


def people(database, rows):
    """Their keys come in no order, and outcomes make their rows grow, so pages are split."""
    keys = [f"person-{number:07}" for number in random.Random(0).sample(range(10**7), rows)]
    for start in range(0, rows, 500):
        part = [(key, f'{{"name":"{key.upper()}"}}') for key in keys[start : start + 500]]
        add_rows(database, [("loans", new_id(now()), now(), 1, 1, *each, "{}") for each in part])
    add_outcomes(database, "loans", [(key, "bad") for key in keys], waits=False)
    return keys


def test_no_stale_copy_is_left_in_sqlites_pages(tmp_path):
    def files():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir()).lower()

    with closing(Database(str(tmp_path / "record.db"), create=True)) as database:
        keys = people(database, 12_000)
        database.close()
        copies = Counter(re.findall(rb"person-\d{7}", files()))
        # Three are in use: in the row's key, in its inputs and in the index.
        stale = [key for key in keys if copies[key.encode()] > 3][:50]
        assert forget(database, "loans", stale, 0) == len(stale) > 0
        left = set(re.findall(rb"person-\d{7}", files()))
    assert left == {key.encode() for key in keys if key not in stale}


@pytest.mark.postgres
@pytest.mark.parametrize("rows", [2, 60])
def test_no_key_or_input_is_left_in_postgresqls_statistics(postgres_url, rows):
    def statistics():
        with database.reading() as connection:
            query = (
                "SELECT string_agg(pg_stats::text, ' ') FROM pg_stats WHERE schemaname = 'public'"
            )
            return connection.exec_driver_sql(query).scalar().lower()

    with closing(Database(postgres_url)) as database:
        keys = people(database, rows)[:2]
        with database.writing() as connection:
            connection.exec_driver_sql("ANALYZE")
        assert all(key in statistics() for key in keys)
        assert forget(database, "loans", keys, 0) == 2
        assert not any(key in statistics() for key in keys)


def test_a_misspelt_model_is_an_error(http, record, history):
    ask(http, NEW[:1])
    http.worker.monitor.close()
    with pytest.raises(NotFound, match=r"no model named 'laons'\. Did you mean 'loans'"):
        command("forget", "laons", "--id", "A-005000", "--record", record)
    with pytest.raises(UsageError, match="either --id"):
        command("forget", "loans", "--record", record)
    assert len(history()) == 1


@pytest.fixture
def serve(trained, record, monkeypatch):
    """Runs a server, so many days ago, which answers so many rows and stops."""
    real = time.time_ns

    def run(days_ago=0, rows=0, models=trained, **settings):
        with monkeypatch.context() as past:
            past.setattr(time, "time_ns", lambda: real() - days_ago * 86_400 * 10**9)
            with serving(models, record=record, **settings) as http:
                http.get("/health")
                if rows:
                    ask(http, NEW[:rows])
                for _ in range(4):
                    http.worker.monitor.flush()

    return run


def test_rows_expire_and_the_server_says_so(serve, history, monkeypatch, caplog):
    monkeypatch.setattr("fitserve.monitoring.record.deleting._ROWS_AT_ONCE", 100)
    caplog.set_level(logging.INFO)
    serve(8, 250)
    serve(6, 2)
    assert len(history()) == 252
    serve(record_days=7)
    assert len(history()) == 2
    said = re.findall(r"Deleted (\d+) rows of 'loans', which were over 7 days old", caplog.text)
    assert said == ["100", "100", "50"]


def test_no_server_shortens_what_another_was_told_to_keep(serve, history, record, caplog):
    serve(400, 1, record_days=365)
    serve(200, 2, record_days=365)
    serve(100, 4)
    serve(models=None, examples=True)  # It follows the others' days, and not its own.
    assert len(history()) == 2
    serve(record_days=7)
    assert (len(history()), "are kept for 365 days" in caplog.text) == (2, True)
    assert (
        command("forget", "loans", "--before", "2999-01-01", "--record", record)
        == "Deleted 2 rows.\n"
    )


def test_nor_what_a_running_one_keeps_by_default(serve, http, history):
    serve(30, 2)
    state(http)
    serve(record_days=7)
    assert len(history()) == 2


def test_more_days_keep_the_old_rows_longer_too(serve, history):
    serve(10, 2, record_days=7)
    serve(5, record_days=30)
    serve(record_days=7)
    assert len(history()) == 2
