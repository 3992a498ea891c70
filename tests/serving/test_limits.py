"""Requests whose bytes say little of their work, or of the size of their answer."""

import asyncio
import json
import threading

import pytest

import fitserve
from fitserve.errors import TooLarge
from fitserve.serving.admission import SMALL, Admission, OverBudget
from fitserve.serving.request import Columns, Options, Request
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings
from fitserve.web.app import all_routes
from fitserve.web.gateway import Gateway
from fitserve.web.routes import Call
from tests.processes import Server
from tests.serving.fitted import add_many_classes, add_wide

MOST_BYTES = 200_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    add_wide(folder, 60)
    add_many_classes(folder, 50)
    return folder


@pytest.fixture(scope="module")
def worker(folder):
    return Worker(read_settings(models=folder, max_answer=MOST_BYTES))


def one_column(name, rows, model, operation="predict"):
    return Request(Columns({name: [0.5] * rows}), operation, Options(fill=True), model)


def test_the_same_few_bytes_weigh_more_for_more_columns_or_classes(worker):
    budget = SMALL.work / 2
    assert worker.service.predict(one_column("x", 300, "classes"), budget).labels
    for heavy in (("measurement_0", 300, "wide"), ("x", 90, "classes", "predict_proba")):
        with pytest.raises(OverBudget):
            worker.service.predict(one_column(*heavy), budget)


def test_odd_values_and_warnings_weigh_more_than_usual_ones(worker):
    def predict(values):
        return worker.service.predict(Request(Columns({"x": values}), model="classes"), SMALL.work)

    assert len(predict([0.5] * 1000)) == 1000
    for odd in ([f"x{n}" for n in range(1000)], [1e6 + n for n in range(1000)]):
        with pytest.raises(OverBudget):
            predict(odd)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/models/{name}:predict", {"instances": [{"y": [1] * 5000}]}),
        ("/v1/models/{name}:predict", {"inputs": dict.fromkeys(range(2000), 1)}),
        ("/v2/models/{name}/infer", {"inputs": [{}] * 500}),
    ],
)
def test_a_layout_that_is_slow_to_read_leaves_the_event_loop_unread(worker, path, body):
    [route] = [route for route in all_routes() if (route.method, route.path) == ("POST", path)]
    call = Call({"name": "classes"}, b"", {}, json.dumps(body).encode(), SMALL)
    assert Gateway(worker, [route]).answer(route, call, 0) is None
    assert call.heavy


def test_warnings_count_towards_an_answers_size(worker):
    with pytest.raises(TooLarge, match="The answer would take"):
        worker.service.predict(one_column("measurement_0", 1000, "wide"))
    row = worker.catalog.get("wide").manifest.example
    whole = Columns({name: [value] * 1000 for name, value in row.items()})
    assert len(worker.service.predict(Request(whole, model="wide")).labels) == 1000


def test_probabilities_that_are_computed_but_not_sent_are_limited_too(worker):
    with pytest.raises(TooLarge, match="takes at most 1,333 rows"):
        worker.service.predict(one_column("x", 2000, "classes"))


def test_too_large_an_answer_is_a_413_which_the_client_splits_to_fit(folder):
    rows = [{"x": n / 500} for n in range(500)]
    with Server("--models", folder, "--max-answer", MOST_BYTES) as server:
        refused = server.http.post("/models/classes/predict_proba", json=rows)
        assert refused.status_code == 413
        most = int(refused.json()["detail"].split("up to ")[1].split()[0])
        fitting = server.http.post("/models/classes/predict_proba", json=rows[:most])
        assert 0.8 * MOST_BYTES < len(fitting.raise_for_status().content) <= MOST_BYTES
        with fitserve.Client(server.url) as client:
            answers = client.predict_proba("classes", rows)
    assert answers == fitserve.load("classes", folder).predict_proba(rows)


def test_a_queue_makes_no_more_answers_while_too_much_is_unread():
    async def scenario():
        admission, ran = Admission(max_queue=2), threading.Event()
        first, second = admission.ticket(), admission.ticket()
        for ticket in (first, second):
            ticket.fit(2**20)
        first.hold(2**30)
        waiting = asyncio.create_task(second.run(lambda budget: ran.set()))
        await asyncio.sleep(0.1)
        ran_early = ran.is_set()
        first.close()
        await waiting
        return ran_early, ran.is_set()

    assert asyncio.run(scenario()) == (False, True)
