"""The routes that take outcomes and give a model's state. None gives out a recorded row."""

from fitserve.monitoring.actuals import doubt, read_outcomes
from fitserve.monitoring.verdict import described
from fitserve.protocols.native import parse_json
from fitserve.serving.worker import Worker
from fitserve.web.routes import Call, Reply, Route, json_reply


def _outcomes(worker: Worker, call: Call) -> Reply:
    live = call.model(worker)
    worker.monitor.check_recording()
    body = parse_json(call.body, worker.limits.rows)
    entries = body if type(body) is list else [body]
    worker.limits.check_rows(len(entries))
    trial = worker.catalog.trials.get(live.name)
    outcomes = read_outcomes(entries, [live.subject, *([trial.model.subject] if trial else [])])
    joined = worker.monitor.add_outcomes(live, outcomes)
    counts = {"matched": len(outcomes) - len(joined.unmatched), "unmatched": len(joined.unmatched)}
    return json_reply(counts | ({"warnings": [doubt(joined.doubtful)]} if joined.doubtful else {}))


def _monitor(worker: Worker, call: Call) -> Reply:
    state = worker.monitor.state(call.model(worker))
    return json_reply(described(state), headers=((b"cache-control", b"no-store"),))


ROUTES = [
    Route("POST", "/models/{name}/outcomes", _outcomes, waits=True),
    Route("GET", "/models/{name}/monitor", _monitor, waits=True),
]
