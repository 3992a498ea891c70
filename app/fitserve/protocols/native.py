"""fitserve's own JSON: an object for a lone row, or an array of them."""

from typing import Any

import orjson

from fitserve.errors import FitserveError, InvalidInput, InvalidOption
from fitserve.protocols.json_body import parse_json
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Record, Records
from fitserve.serving.results import lone_result, results


def decode(body: bytes, max_rows: int) -> Record | Records:
    rows = parse_json(body, max_rows)
    return Records(rows) if type(rows) is list else Record(rows)


def encode_record(prediction: Prediction) -> bytes:
    return orjson.dumps(lone_result(prediction))


def encode_records(prediction: Prediction) -> bytes:
    head = orjson.dumps({"model": prediction.model.name, "version": prediction.model.version})
    parts = (orjson.dumps(part)[1:-1] for part in results(prediction))
    return b'%b,"results":[%b]}' % (head[:-1], b",".join(parts))


def encode_error(error: FitserveError) -> dict[str, Any]:
    """An error in FastAPI's shape."""
    if not isinstance(error, InvalidInput):
        return {"detail": str(error)}
    source = "query" if isinstance(error, InvalidOption) else "body"
    detail = [
        {
            "loc": [source, *(part for part in (p.row, p.field) if part is not None)],
            "msg": p.message,
            "type": p.kind,
        }
        for p in error.problems
    ]
    return {"detail": detail}
