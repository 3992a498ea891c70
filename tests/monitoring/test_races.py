"""Outcomes and `forget` against rows that another worker has yet to write, and a full buffer."""

import csv
import io
import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from itertools import chain, count
from types import SimpleNamespace

import httpx
import pytest

from fitserve.monitoring.record import outcomes, writer
from fitserve.monitoring.record.database import BusyError, Database
from fitserve.monitoring.record.entries import new_id, now
from fitserve.monitoring.record.reading import recorded_rows
from tests.folders import add_line
from tests.grpc_calls import Caller
from tests.monitoring.loans import ask, command, loans, records, serving, tell
from tests.monitoring.test_database import metric, stored
from tests.processes import Server, free_port
from tests.web.protocols.messages import tensor

ROW = {"applicant_id": "A-1", "age": 40, "amount": 900.5, "income": None, "purpose": "car"}


def logged(models, record):
    text = command("history", "loans", "--record", record, "--models", models)
    return list(csv.DictReader(io.StringIO(text)))


class Workers:
    """Two that share a log. `slow` writes only when told to, and no one really sleeps."""

    def __init__(self, trained, record, http, slow):
        self.http, self.slow, self._log, self.waits = http, slow, (trained, record), []
        self.in_a_wait = lambda: None

    def score(self, http, **changed):
        time.sleep(0.002)  # The log's clock counts milliseconds.
        return http.post("/models/loans/predict", json=ROW | changed).json()["id"]

    def tell(self, actual, name="A-1"):
        time.sleep(0.002)
        return tell(self.http, [name], [actual])

    def catch_up(self):
        self.slow.worker.monitor.flush()

    def outcomes(self):
        self.http.worker.monitor.flush()
        self.catch_up()
        return [row["status"] for row in logged(*self._log)]


@pytest.fixture
def two(trained, record, tmp_path, monkeypatch):
    def sleep(seconds):
        both.waits.append(seconds)
        both.in_a_wait()

    clock = SimpleNamespace(sleep=sleep, monotonic=lambda: len(both.waits) * 0.8001)
    monkeypatch.setattr(outcomes, "time", clock)
    monkeypatch.setattr(
        outcomes, "is_new_id", lambda name, _: len(name) == 32 > len(both.waits) * 8
    )
    monkeypatch.setattr(writer.Writer, "start", lambda self: None)
    monkeypatch.setattr("fitserve.serving.recording.shared_folder", lambda: tmp_path)
    with serving(trained, record=record) as http, serving(trained, record=record) as slow:
        both = Workers(trained, record, http, slow)
        yield both
        for each in (http, slow):
            each.worker.monitor.recorder.writer.database.close()


def test_an_outcome_waits_for_a_row_in_flight_and_longer_for_a_new_id(two):
    row = two.score(two.slow)
    two.in_a_wait = lambda: len(two.waits) == 3 and two.catch_up()
    assert (two.tell("bad", row)["matched"], len(two.waits)) == (1, 3)
    assert (two.tell("bad", "A-999")["unmatched"], len(two.waits)) == (1, 4)
    assert (two.tell("good", row)["matched"], len(two.waits)) == (1, 4)


def test_a_row_in_flight_keeps_a_key_from_overwriting_its_first_outcome(two):
    two.score(two.http)
    two.tell("bad")
    two.score(two.slow)
    two.in_a_wait = two.catch_up
    answer = two.tell("good")
    assert (answer["unmatched"], "ambiguous" in answer["warnings"][0]) == (1, True)
    assert two.outcomes() == ["bad", ""]


def test_a_row_that_comes_too_late_for_that_takes_its_outcome_and_gives_back_the_first(two):
    two.score(two.http)
    two.tell("bad")
    two.score(two.slow)
    assert two.tell("good")["matched"] == 1
    two.score(two.slow)
    assert two.outcomes() == ["bad", "good", ""]


@pytest.mark.parametrize("by_id", [False, True])
def test_an_outcome_that_is_stored_before_its_row_reaches_it(two, by_id):
    row = two.score(two.slow)
    for actual in ("good", "bad"):
        two.tell(actual, row if by_id else "A-1")
    two.score(two.slow, applicant_id="A-2")
    assert two.outcomes() == ["bad", ""]


def test_no_row_takes_an_outcome_from_before_it_was_answered(two):
    two.score(two.slow, applicant_id="A-2")
    two.tell("bad")
    two.score(two.slow)
    assert two.outcomes() == ["", ""]


@pytest.mark.parametrize("by_id", ["", "bad"])
def test_a_keys_outcome_ends_on_its_last_row_whichever_is_written_first(two, by_id):
    first = two.score(two.http)
    two.score(two.slow, age=41)
    two.tell("bad")
    if by_id:
        two.tell(by_id, first)
    assert two.outcomes() == [by_id, "bad"]


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("actuals", [["bad", "good"], ["bad", "good", "bad"]])
def test_outcomes_that_were_matched_to_one_row_reach_the_late_ones_in_order(two, actuals, together):
    two.score(two.http)
    for _ in actuals[1:]:
        two.score(two.slow)
    for sent in [actuals] if together else [[each] for each in actuals]:
        time.sleep(0.002)
        assert tell(two.http, ["A-1"] * len(sent), sent)["unmatched"] == 0
    assert two.outcomes() == actuals


def test_two_outcomes_in_one_call_wait_for_a_second_row(two):
    two.score(two.http)
    two.score(two.slow)
    two.in_a_wait = two.catch_up
    answer = tell(two.http, ["A-1"] * 2, ["bad", "good"])
    assert (answer["matched"], "ambiguous" in answer["warnings"][0]) == (0, True)


def test_a_late_row_moves_no_outcome_that_was_sent_by_id(two):
    two.score(two.http)
    two.tell("bad", two.score(two.slow))
    two.tell("good")
    assert two.outcomes() == ["good", "bad"]


def test_no_order_of_writing_loses_or_swaps_a_matched_outcome(record, monkeypatch):
    """A key's outcomes are 1, 2 and 3. Its rows are written at any time, and in any order."""
    rng, clock = random.Random(0), count(now())
    monkeypatch.setattr(outcomes, "now", lambda: next(clock))
    with closing(Database(record, create=True)) as database:
        for key in map(str, range(25)):
            steps = rng.sample(["score", "write", "tell"], 9, counts=[3, 2, 4])
            waiting, matched, scored, told = [], [], 0, 0
            for step in [*steps, "write", "write", "write"]:
                if step == "score":
                    at, scored = next(clock), scored + 1
                    waiting.append(("m", new_id(at), at, 1, 1, key, "{}", "{}"))
                elif step == "write" and waiting:
                    outcomes.add_rows(database, [waiting.pop(rng.randrange(len(waiting)))])
                elif step == "tell" and told < scored:
                    told += 1
                    joined = outcomes.add_outcomes(database, "m", [(key, told)], waits=False)
                    matched += [] if joined.unmatched else [told]
            rows = chain(*recorded_rows(database, "m", key, 0, next(clock)))
            kept = [row.actual for row in rows if row.actual]
            assert kept == sorted({*kept, *matched}), steps


def test_a_forgotten_row_that_was_waiting_is_never_written(two, trained, record, tmp_path):
    two.score(two.slow, applicant_id="Ada Lovelace")
    by_id = two.score(two.slow, applicant_id="Alan Turing")
    two.score(two.slow)
    two.tell("bad", "Ada Lovelace")
    forget = ("forget", "loans", "--record", record, "--models", trained)
    assert command(*forget, "--id", "Ada Lovelace", "--id", by_id) == "Deleted 0 rows.\n"
    assert two.outcomes() == [""]
    files = b"".join(file.read_bytes() for file in tmp_path.glob("record.db*"))
    assert not any(text.encode() in files for text in ("Lovelace", "Turing", by_id))
    two.score(two.slow, applicant_id="Ada Lovelace")  # She may come back.
    assert two.outcomes() == ["", ""]


def test_nor_is_one_from_before_the_date_that_is_forgotten(two, trained, record):
    two.score(two.slow)
    command("forget", "loans", "--record", record, "--models", trained, "--before", "2999-01-01")
    kept = two.score(two.slow)
    two.catch_up()
    assert [row["id"] for row in logged(trained, record)] == [kept]


def test_a_request_larger_than_the_buffer_loses_no_row(trained, record):
    with serving(trained, record=record, record_buffer=200_000) as http:
        assert len(ask(http, loans(3000))) == 3000
        assert http.worker.monitor.recorder.writer.room > -1000
    assert stored(record) == 3000


def test_a_request_waits_for_a_locked_log_off_the_event_loop(trained, tmp_path, monkeypatch):
    record, waiting = tmp_path / "record.db", threading.Event()
    with (
        serving(trained, record=str(record), record_buffer=100) as http,
        closing(sqlite3.connect(record, isolation_level=None, check_same_thread=False)) as other,
    ):
        own = http.worker.monitor.recorder.writer
        wait_for_room = own.wait_for_room

        def unlock_and_wait():
            assert threading.current_thread() is not threading.main_thread()
            waiting.set()
            other.rollback()
            wait_for_room()

        monkeypatch.setattr(own, "wait_for_room", unlock_and_wait)
        other.execute("BEGIN IMMEDIATE")
        assert all(http.post("/predict", json=ROW).json()["id"] for _ in range(5))
        assert (waiting.is_set(), metric(http, "predictions_total")) == (True, 5)
    assert stored(record) == 5


@pytest.mark.slow
def test_two_workers_and_a_log_that_is_often_locked_lose_nothing(trained, record):
    """Each key is scored twice and gets two outcomes, in turn or after, beside large requests."""
    arguments = ("--record", record, "--workers", 2, "--record-buffer", 300_000)
    rows, done = records(loans(16, 1, first=10_000)), threading.Event()

    def twice(row, steps):
        with httpx.Client(
            base_url=server.http.base_url, headers={"Connection": "close"}, timeout=60
        ) as http:
            for actual in steps:
                if actual:
                    answer = tell(http, [row["applicant_id"]], [actual])
                else:
                    assert http.post("/predict", json=row).status_code == 200
            return answer

    def lock():
        with closing(Database(record)) as database:
            while not done.wait(random.random()):
                with suppress(BusyError), database.writing():
                    time.sleep(0.5)

    orders = [(None, "bad", None, "good"), (None, None, "bad", "good")] * 8
    with Server("--models", trained, *arguments) as server, ThreadPoolExecutor(18) as pool:
        locking, large = pool.submit(lock), pool.submit(ask, server.http, loans(5000))
        try:
            seconds = list(pool.map(twice, rows, orders))
            assert len(large.result()) == 5000
        finally:
            done.set()
        locking.result()
    kept = logged(trained, record)
    assert len(kept) == 5000 + 2 * len(rows)
    for row, steps, second in zip(rows, orders, seconds, strict=True):
        own = [each["status"] for each in kept if each["applicant_id"] == row["applicant_id"]]
        if second["unmatched"] and own != ["bad", "good"]:
            assert own == (["bad", ""] if steps[1] else ["", "bad"])
        else:
            assert own == ["bad", "good"]


@pytest.mark.slow
def test_the_fast_path_and_grpc_wait_for_room_while_probes_are_answered(tmp_path):
    add_line(tmp_path / "models", 1, "line")
    record, port = tmp_path / "record.db", free_port()
    options = ("--record", record, "--record-buffer", 1, "--grpc-port", port)
    with (
        Server(*options, cwd=tmp_path) as server,
        Caller(port) as call,
        ThreadPoolExecutor(2) as pool,
        closing(sqlite3.connect(record, isolation_level=None)) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        assert server.http.post("/predict", json={"x": 1}).status_code == 200
        calls = [
            pool.submit(lambda: server.http.post("/predict", json={"x": 2}).raise_for_status()),
            pool.submit(call.infer, "line", tensor("x", "FP64", [3])),
        ]
        assert (wait(calls, 1).done, server.http.get("/ready").status_code) == (set(), 200)
        other.rollback()
        assert all(each.result() for each in calls)
    assert stored(record) == 3
