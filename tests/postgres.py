"""A real PostgreSQL server for tests, in a temporary folder and on a loopback port."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.processes import eventually, free_port

PASSWORD = "open-sesame"


def _programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not (initdb := next(filter(None, found), None)):
        pytest.fail("These tests need PostgreSQL's server. On Debian: apt install postgresql")
    return Path(initdb).resolve().parent


class Postgres:
    """`with Postgres() as server:` runs one. `stop` and `start` make an outage."""

    def __enter__(self):
        self.port, self._numbers = free_port(), itertools.count()
        # Not under pytest's folder, which another user cannot enter. PostgreSQL refuses root.
        self._home = Path(tempfile.mkdtemp(prefix="fitserve-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None
        (self._home / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._home, self._user)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--no-sync", "--no-locale"]
        self._run("initdb", "-D", "data", "-U", "fitserve", "-E", "UTF8", *options)
        self.start()
        return self

    def __exit__(self, *_):
        if (self._home / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._home)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "fast")

    def new_database(self):
        """The URL of an empty database, with the password in it."""
        name = f"test{next(self._numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "fitserve", name)
        return f"postgresql://fitserve:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def pooled(self, url):
        """The URL of that database behind PgBouncer, whose clients share one session."""
        if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
            pytest.fail("This test needs PgBouncer. On Debian: apt install pgbouncer")
        port = free_port()
        (self._home / "users").write_text(f'"fitserve" "{PASSWORD}"')
        (self._home / "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
            f"logfile = pool-{port}.log\n"
        )
        log = self._home / f"pool-{port}.log"
        with subprocess.Popen([program, "-q", "pool.ini"], cwd=self._home, user=self._user) as pool:
            try:
                eventually(lambda: log.exists() and "listening on" in log.read_text())
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pool.kill()

    def _run(self, program, *arguments):
        done = subprocess.run(
            [_programs() / program, *arguments],
            cwd=self._home,
            user=self._user,
            env={"PGPASSWORD": PASSWORD, "LC_ALL": "C"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()
