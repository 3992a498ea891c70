"""Routing before a prediction, observers after it, and the weighing of its work."""

import asyncio
import threading

import pytest

from fitserve.errors import InvalidInput, Unavailable
from fitserve.serving.admission import MEDIUM, SMALL, Admission, OverBudget
from fitserve.serving.model import Model
from fitserve.serving.request import Checked, Columns, Positional, Record, Records, Request
from fitserve.serving.service import Service
from fitserve.store.folder import ExampleFolder
from tests.rows import FLOWER

IRIS = Model(ExampleFolder().open("iris"))


class Seen(list):
    def answered(self, request, prediction):
        self.append(prediction)

    def refused(self, request, model, error):
        self.append(error)


def service(*observers):
    return Service(lambda request: {"flowers": IRIS}[request.model], observers=observers)


@pytest.mark.parametrize(
    "rows",
    [
        Record(FLOWER),
        Records([FLOWER]),
        Positional([[FLOWER[name] for name in IRIS.schema.names]]),
        Columns({name: [value] for name, value in FLOWER.items()}),
        Checked(IRIS.validator.records([FLOWER])),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_rows_in_any_layout_are_routed_answered_and_observed(rows):
    seen = Seen()
    prediction = service(seen).predict(Request(rows, model="flowers"))
    assert (prediction.model, *prediction.labels, *prediction.chosen) == (IRIS, "setosa", 0)
    assert [each is prediction for each in seen] == [True]


def test_a_refusal_is_observed_but_work_that_is_put_off_is_not():
    seen = Seen()
    with pytest.raises(OverBudget):
        service(seen).predict(Request(Records([FLOWER] * 5000), model="flowers"), SMALL.work)
    with pytest.raises(InvalidInput) as refusal:
        service(seen).predict(Request(Record({"x": 1}), model="flowers"), SMALL.work)
    assert seen == [refusal.value]


def test_heavy_work_leaves_the_event_loop_and_takes_a_place_however_few_its_bytes():
    admission = Admission(max_queue=1)

    def job(budget):
        if budget.work <= MEDIUM.work:
            raise OverBudget
        return threading.current_thread()

    holder, next_one = admission.ticket(), admission.ticket()
    assert asyncio.run(holder.run(job)) is not threading.current_thread()
    with pytest.raises(Unavailable):
        asyncio.run(next_one.run(job))
    holder.close()
    assert asyncio.run(next_one.run(job)) is not threading.current_thread()
