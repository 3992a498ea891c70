"""Lone rows wait to be counted together, and come out as a batch of them would."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fitserve.serving.request import Record, Records, Request
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings

ROWS = 1200
CHANGES = {
    "spam": lambda n: {"text": "call me zzyzx " * (n % 7) + "now"},
    "titanic": lambda n: {"age": n % 80 or None, "sex": ["male", "female"][n % 3 == 0]},
}


@pytest.mark.parametrize("name", CHANGES)
def test_lone_rows_fill_the_bins_that_a_batch_does_while_threads_take_them(name):
    alone, together = (Worker(read_settings(examples=True)) for _ in range(2))
    model = alone.catalog.get(name)
    rows = [model.manifest.example | CHANGES[name](n) for n in range(ROWS)]

    def answer(number):
        alone.service.predict(Request(Record(rows[number]), model=name))
        if number % 500 == 0:
            alone.monitor.own_counts()

    with ThreadPoolExecutor(4) as threads:
        [*threads.map(answer, range(ROWS))]
    together.service.predict(Request(Records(rows), model=name))
    for worker in (alone, together):  # With these, no row is left waiting for more.
        worker.monitor.own_counts()
        worker.service.predict(Request(Records(rows[:5]), model=name))
    one, other = (
        worker.monitor.own_counts().total(name, model.subject.digest)
        for worker in (alone, together)
    )
    assert one.rows == other.rows == ROWS + 5
    assert one.bins.tolist() == other.bins.tolist()
