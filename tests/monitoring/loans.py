"""A made-up table of loans, models trained on it, and a server that runs in the test's process."""

import asyncio
from contextlib import contextmanager
from unittest.mock import patch

import httpx
import numpy as np
import pandas as pd
from typer.testing import CliRunner

from fitserve.cli.main import app
from fitserve.settings import read_settings
from fitserve.store.folder import ModelFolder
from fitserve.training.recipe.reading import checked
from fitserve.training.run import run_recipe
from fitserve.web.app import build_app

PURPOSES = {"car": 0.45, "home": 0.3, "study": 0.15, "boat": 0.1}


def loans(rows, seed=0, first=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "applicant_id": [f"A-{first + n:06}" for n in range(rows)],
            "age": random.integers(19, 70, rows),
            "amount": random.lognormal(8, 0.6, rows).round(2),
            "income": random.normal(3000, 600, rows).round(1),
            "purpose": random.choice([*PURPOSES], rows, p=[*PURPOSES.values()]),
        }
    )
    risk = 4 * (np.log(frame.amount) - 8) - 0.05 * (frame.age - 45) + random.logistic(size=rows)
    frame["income"] = frame.income.mask(random.random(rows) < 0.05)
    return frame.assign(status=np.where(risk > 0.5, "bad", "good"))


def records(frame, target="status"):
    rows = frame.drop(columns=target).astype(object)
    return rows.where(rows.notna(), None).to_dict("records")


def train(frame, models, promote=True, **keys):
    """The next version, with no report, which would take most of the time."""
    frame.to_csv(data := models.parent / "table.csv", index=False)
    usual = {"name": "loans", "target": "status", "independent": True, "data": {"path": data}}
    recipe = checked(usual | {"model": {"kind": "linear", "C": 1}} | keys, "the test")
    with patch("fitserve.publishing.saving.render_report", return_value=""):
        return run_recipe(recipe, ModelFolder(models), lambda message: None, promote=promote)


def command(*arguments):
    """What a command prints. Its error is raised."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@contextmanager
def serving(models, **settings):
    """A client, with the server's `worker`. Leaving the block is a clean stop."""
    served = build_app(read_settings(models=models, **settings))

    async def answer(request):
        reply = await httpx.ASGITransport(served).handle_async_request(request)
        return httpx.Response(reply.status_code, headers=reply.headers, content=await reply.aread())

    transport = httpx.MockTransport(lambda request: loop.run(answer(request)))
    with asyncio.Runner() as loop, httpx.Client(transport=transport, base_url="http://x") as client:
        client.worker = served.state.gateway.worker
        try:
            yield client
        finally:
            client.worker.monitor.close()


def ask(http, frame, path="/models/loans/predict"):
    """The results for a table's rows."""
    answer = http.post(path, json=records(frame, frame.columns[-1]))
    assert answer.status_code == 200, answer.text
    return answer.json()["results"]


def tell(http, ids, actuals, name="loans"):
    outcomes = [{"id": i, "actual": actual} for i, actual in zip(ids, actuals, strict=True)]
    answer = http.post(f"/models/{name}/outcomes", json=outcomes)
    assert answer.status_code == 200, answer.text
    return answer.json()


def state(http, name="loans"):
    answer = http.get(f"/models/{name}/monitor")
    assert answer.status_code == 200, answer.text
    return answer.json()


def drifted(found):
    return [each["feature"] for each in found["drift"] if each["drifted"]]
