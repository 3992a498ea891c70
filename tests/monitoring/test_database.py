"""Opening the prediction log, its migrations, and what an outage or a stop does to rows."""

import re
import resource
import shutil
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from subprocess import run

import pytest
import yaml
from alembic.autogenerate import compare_metadata
from alembic.command import upgrade
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from fitserve.errors import FitserveError
from fitserve.monitoring.record import migrations
from fitserve.monitoring.record.database import Database
from fitserve.monitoring.record.schema import REVISION, REVISION_TABLE, metadata
from tests.monitoring.loans import ask, command, loans, records, serving, state, tell
from tests.postgres import PASSWORD, Postgres
from tests.processes import ROOT, Server, environment, eventually, fitserve

NEW = loans(200, 1, first=5000)
FIRST = Path(__file__).with_name("revision-1.sql")


def stored(record):
    with closing(Database(str(record))) as database, database.reading() as connection:
        return connection.exec_driver_sql("SELECT count(*) FROM fitserve_predictions").scalar()


def metric(http, name):
    lines = http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"fitserve_{name}"))


def test_the_migrations_make_the_schema_that_the_code_uses(record):
    assert ScriptDirectory(Path(migrations.__file__).parent).get_heads() == [REVISION]
    with closing(Database(record, create=True)) as database, database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": REVISION_TABLE})
        assert compare_metadata(context, metadata) == []


def restore(dump, record):
    """A dump of SQLite's, in either database. PostgreSQL's tables are the first migration's."""
    with closing(sqlite3.connect(":memory:" if "://" in record else record)) as old:
        old.executescript(dump.read_text(encoding="utf-8"))
        if "://" not in record:
            return
        with closing(Database(record)) as database, database._engine.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", migrations.__path__[0])
            upgrade(config, "1")
            for table in ("fitserve_predictions", "fitserve_counts"):
                rows = old.execute(f"SELECT * FROM {table}").fetchall()
                marks = ",".join(["%s"] * len(rows[0]))
                connection.exec_driver_sql(f"INSERT INTO {table} VALUES ({marks})", rows)


@pytest.mark.parametrize("dump", [FIRST, ROOT / "tests/released/record.sql"], ids=["first", "last"])
def test_a_log_of_the_first_revision_is_read_as_it_is_and_migrated_whole(record, dump):
    """The dumps are what that revision wrote, and are never made again."""

    def contents():
        with closing(Database(record)) as database, database.reading() as connection:
            tables = (REVISION_TABLE, "fitserve_predictions", "fitserve_counts")
            return [{*connection.exec_driver_sql(f"SELECT * FROM {name}")} for name in tables]

    restore(dump, record)
    revision, *before = contents()
    assert (revision, all(before)) == ({("1",)}, True)
    with serving(None, examples=True, record=record, record_days=1e-6) as http:
        assert state(http, "titanic")["record"] == "on"
    assert contents() == [{(REVISION,)}, *before]
    test_the_migrations_make_the_schema_that_the_code_uses(record)


def test_its_history_is_the_same(trained, record):
    restore(FIRST, record)
    text = command("history", "loans", "--record", record, "--models", trained, "--id", "A-005000")
    without_digests = re.sub(r"(?m)^((?:[^,\n]*,){3})(?:digest)?,", r"\1", text)  # It kept none.
    assert without_digests == FIRST.with_suffix(".csv").read_text()


@pytest.mark.parametrize("beside", [[], ["-wal"], ["-wal", "-shm"]])
def test_a_log_that_cannot_be_written_is_read(trained, tmp_path, monkeypatch, beside):
    """A copy of a stopped server's file, or of a running one's files. Root may write anything."""
    (copy := tmp_path / "copy").mkdir()
    with serving(trained, record=str(record := tmp_path / "record.db")) as http:
        state(http)
        ask(http, NEW)
        (http.worker.monitor.flush if beside else http.worker.monitor.close)()
        files = [Path(shutil.copy(f"{record}{end}", copy)) for end in ["", *beside]]
    for path in [*files, copy]:
        path.chmod(0o500)
    monkeypatch.setattr("fitserve.monitoring.record.database._is_writable", lambda path: False)
    text = command("history", "loans", "--record", files[0], "--models", trained)
    assert (text.count("\n"), sorted(copy.iterdir())) == (len(NEW) + 1, sorted(files))
    copy.chmod(0o700)


@pytest.mark.parametrize(
    ("name", "version", "said"),
    [
        ("sqlite3.sqlite_version", "3.32.3", "SQLite 3.33 or later, and this Python has 3.32.3"),
        ("sqlalchemy.__version__", "2.0.20", "SQLAlchemy 2.0.21 or later"),
    ],
)
def test_a_library_that_is_too_old_stops_the_start(tmp_path, monkeypatch, name, version, said):
    monkeypatch.setattr(name, version)
    with pytest.raises(FitserveError, match=said):
        Database(str(tmp_path / "record.db"), create=True)


@pytest.mark.postgres
def test_no_write_fails_behind_pgbouncer_in_transaction_mode(trained, postgres, postgres_url):
    with (
        postgres.pooled(postgres_url) as url,
        serving(trained, record=url) as one,
        serving(trained, record=url) as other,
    ):
        for row in range(12):
            for http in (one, other):
                [result] = ask(http, NEW[row : row + 1])
                assert tell(http, [result["id"]], ["bad"])["matched"] == 1
        assert metric(one, "record_failures") == metric(other, "record_failures") == 0
        assert (
            command("forget", "loans", "--id", "A-005000", "--record", url) == "Deleted 2 rows.\n"
        )


def test_a_record_of_a_later_release_is_left_alone(record):
    with closing(Database(record, create=True)) as database, database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {REVISION_TABLE} SET version_num = 'later'")
    with pytest.raises(FitserveError, match="made by a later fitserve"):
        stored(record)


@pytest.mark.parametrize(
    ("location", "said"),
    [
        ("absent/record.db", "a folder that exists"),
        (".", "Is a directory"),
        ("table.csv", "not a database"),
        ("mysql://me:sesame@127.0.0.1/db", "postgresql://"),
        ("host=db password=sesame", "postgresql://"),
    ],
)
def test_a_place_that_cannot_hold_a_record_stops_the_start(tmp_path, monkeypatch, location, said):
    monkeypatch.chdir(tmp_path)
    (table := tmp_path / "table.csv").write_text("a,b\n" * 99)
    with pytest.raises(FitserveError, match=said) as raised:
        Database(location, create=True)
    assert "sesame" not in str(raised.value)
    assert table.read_text() == "a,b\n" * 99


def test_a_command_makes_no_record_of_a_misspelt_path(trained, tmp_path):
    with pytest.raises(FitserveError, match="There is no prediction log"):
        command("monitor", "loans", "--record", tmp_path / "typo.db", "--models", trained)
    assert not (tmp_path / "typo.db").exists()


def test_without_the_driver_a_url_gets_the_command_to_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(FitserveError, match=r"pip install '\.\[postgres\]'"):
        Database("postgresql://127.0.0.1/db")


def test_rows_wait_while_the_records_file_is_gone(trained, tmp_path, caplog):
    with serving(trained, record=str(record := tmp_path / "record.db")) as http:
        moved = record.rename(tmp_path / "moved.db")
        ask(http, NEW)
        assert state(http)["record"] == "unavailable"
        assert "was moved, replaced or deleted" in caplog.text
        moved.rename(record)
        eventually(lambda: state(http)["record"] == "on")
    assert stored(record) == len(NEW)


def test_rows_wait_in_bounded_space_and_drops_are_counted(trained, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("fitserve.monitoring.record.database._PATIENCE", 0.05)
    record = tmp_path / "record.db"
    with serving(trained, record=str(record), record_buffer=40_000) as http:
        with closing(sqlite3.connect(record, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert len(ask(http, NEW[:100])) == len(ask(http, NEW[100:])) == 100
            eventually(lambda: metric(http, "record_failures"))
            found = state(http)
            assert (found["record"], found["rows"]) == ("unavailable", 200)
            refusal = http.post("/models/loans/outcomes", json=[])
            assert (refusal.status_code, str(tmp_path) in refusal.text) == (503, False)
        dropped = metric(http, 'record_rows_total{result="dropped"}')
        assert 80 < dropped < 120
        eventually(lambda: state(http)["record"] == "on")
        ask(http, NEW[:50])
    assert stored(record) == 250 - dropped
    assert sum(map(int, re.findall(r"Dropped (\d+) rows", caplog.text))) == dropped
    assert "database is locked" in caplog.text
    assert "A-005" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_clean_stop_loses_no_row(trained, tmp_path, workers):
    record = tmp_path / "record.db"
    with Server("--models", trained, "--record", record, "--workers", workers) as server:
        server.http.headers["Connection"] = "close"
        for row in records(NEW[:20]):
            assert tell(
                server.http, [server.http.post("/predict", json=row).json()["id"]], ["bad"]
            )["matched"]
        for _ in range(5):
            ask(server.http, loans(5000))
    assert stored(record) == 25_020
    assert "25,020 rows" in command("monitor", "loans", "--record", record, "--models", trained)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ml", "app"])
def test_nor_does_that_of_create_app_by_itself_or_mounted(trained, tmp_path, name):
    (tmp_path / "own.py").write_text(
        "import fastapi, fitserve\n"
        "from fitserve.monitoring.record import writer\n"
        "writer._WRITE_SECONDS = 600\n"
        f"ml = fitserve.create_app({str(trained)!r}, record='record.db')\n"
        "app = fastapi.FastAPI()\n"
        "app.mount('/', ml)\n"
    )
    with Server(command=[sys.executable, "-m", "uvicorn", f"own:{name}"], cwd=tmp_path) as server:
        ask(server.http, NEW)
        ask(server.http, NEW)
    assert stored(tmp_path / "record.db") == 2 * len(NEW)


@pytest.mark.slow
def test_a_kill_loses_no_row_that_is_a_second_old(trained, tmp_path):
    with Server("--models", trained, "--record", record := tmp_path / "record.db") as server:
        ask(server.http, NEW[:1])
        state(server.http)  # The first write waits for the disk, and no later one does.
        ask(server.http, NEW[1:])
        time.sleep(1)
        server.process.kill()
    assert stored(record) == 200


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It limits another process.")
def test_rows_outlast_a_disk_that_takes_no_more(trained, tmp_path):
    with Server("--models", trained, "--record", record := tmp_path / "record.db") as server:
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, limits[1]))
        ask(server.http, loans(3000))
        eventually(lambda: metric(server.http, "record_failures"))
        ask(server.http, NEW)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        eventually(lambda: "written again" in server.log)
    assert stored(record) == 3200


@pytest.mark.postgres
def test_replicas_share_the_record(trained, postgres_url):
    with (
        Server("--models", trained, "--record", postgres_url) as one,
        Server("--models", trained, env={"FITSERVE_RECORD": postgres_url}) as other,
    ):
        ask(other.http, NEW[100:])
        ids = [result["id"] for result in ask(one.http, NEW[:100])]
        assert tell(other.http, ids, NEW.status[:100]) == {"matched": 100, "unmatched": 0}
        eventually(lambda: state(one.http)["rows"] == state(other.http)["rows"] == 200)
        assert state(one.http) == state(other.http)


@pytest.mark.postgres
def test_composes_record_profile_works_with_a_database_at_another_address(postgres, postgres_url):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    record = services["recording"]["environment"]["FITSERVE_RECORD"]
    local = record.replace("database/fitserve", postgres_url.partition("@")[2])
    env = {"FITSERVE_RECORD": local, "PGPASSWORD": PASSWORD, "PGPORT": postgres.port}
    _, *health_check = services["database"]["healthcheck"]["test"]
    run(health_check, env=environment(env), check=True)
    with Server(env=env, cwd=ROOT) as server:
        row = server.http.get("/models/titanic").json()["example"]
        result = server.http.post("/models/titanic/predict", json=row).json()
        assert tell(server.http, [result["id"]], [result["prediction"]], "titanic")["matched"]
    assert "1 row, 1 outcome" in fitserve("monitor", "titanic", env=env, cwd=ROOT).stdout


@pytest.mark.postgres
def test_a_migration_waits_for_another(postgres_url):
    with ThreadPoolExecutor(1) as pool, closing(Database(postgres_url)) as first:
        with first._engine.connect() as connection:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(1718187123)")
            second = pool.submit(stored, postgres_url)
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            eventually(lambda: connection.exec_driver_sql(waiting).scalar())
            first._upgrade(connection)
            connection.commit()
        assert second.result() == 0


@pytest.mark.postgres
def test_predictions_go_on_through_an_outage_and_are_recorded_after_it(trained):
    with Postgres() as postgres:
        url = postgres.new_database()
        postgres.stop()
        with Server("--models", trained, "--record", url) as server:
            for outages in (1, 2):
                ask(server.http, NEW)
                eventually(lambda: state(server.http)["record"] == "unavailable")
                assert server.http.get("/ready").status_code == 200
                postgres.start()
                eventually(lambda: state(server.http)["record"] == "on")
                assert stored(url) == state(server.http)["rows"] == 200 * outages
                postgres.stop()
            assert "Rows are waiting" in server.log
            assert PASSWORD not in server.log
