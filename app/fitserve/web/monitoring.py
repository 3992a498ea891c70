"""The routes that take outcomes and give a model's state. None gives out a recorded row."""

from fitserve.errors import BadRequest
from fitserve.monitoring.actuals import read_outcomes, remarks
from fitserve.monitoring.verdict import described
from fitserve.protocols.native import parse_json
from fitserve.serving.worker import Worker
from fitserve.web.routes import Call, Reply, Route, json_reply


def _outcomes(worker: Worker, call: Call) -> Reply:
    live = call.model(worker)
    if (recorder := worker.monitor.recorder) is None:
        raise BadRequest(
            "This server keeps no prediction log, so it can match no outcome. "
            "Start it with --record PATH_OR_URL."
        )
    body = parse_json(call.body, worker.limits.rows)
    entries = body if type(body) is list else [body]
    worker.limits.check_rows(len(entries))
    trial = worker.catalog.trials.get(live.name)
    outcomes = read_outcomes(entries, [live.subject, *([trial.model.subject] if trial else [])])
    unmatched, ambiguous = recorder.add_outcomes(live, outcomes)
    counts = {"matched": len(outcomes) - unmatched, "unmatched": unmatched}
    warnings = remarks(len(entries) - len(outcomes), ambiguous)
    return json_reply(counts | ({"warnings": warnings} if warnings else {}))


def _monitor(worker: Worker, call: Call) -> Reply:
    state = worker.monitor.state(call.model(worker))
    return json_reply(described(state), headers=((b"cache-control", b"no-store"),))


ROUTES = [
    Route("POST", "/models/{name}/outcomes", _outcomes, waits=True),
    Route("GET", "/models/{name}/monitor", _monitor, waits=True),
]
