"""fitserve's own JSON: an object for a lone row, or an array of them."""

from typing import Any

import numpy as np
import orjson
from pydantic_core import from_json

from fitserve.errors import FitserveError, InvalidInput, InvalidOption, Problem, TooLarge
from fitserve.schema.cells import plain
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Record, Records
from fitserve.serving.results import is_plain, lone_result, results
from fitserve.serving.tabular import own_probabilities

_WORTH_COUNTING = 500_000


def parse_json(body: bytes, max_rows: int) -> Any:
    """JSON, with the bare NaN that real clients send, and any byte order mark."""
    if len(body) > _WORTH_COUNTING:
        _check_containers(body, max_rows)
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        cause = f"is not valid JSON: {error}" if body.strip() else "is empty. Send JSON"
        raise InvalidInput([Problem(f"The body {cause}.", "json_invalid")]) from None


def _check_containers(body: bytes, max_rows: int) -> None:
    """Refuse `[{},{},…]` unparsed: three bytes of it would become a hundred in memory."""
    limits = {b"{": 2 * max_rows + 10_000, b"[": 20 * max_rows + 10_000}
    if all(body.count(opener) <= limit for opener, limit in limits.items()):
        return
    unescaped = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    outside_strings = unescaped[~np.logical_xor.accumulate(unescaped == ord('"'))].tobytes()
    if any(outside_strings.count(opener) > limit for opener, limit in limits.items()):
        raise TooLarge(f"The body holds more than {max_rows:,} rows can. Send fewer at a time.")


def decode(body: bytes, max_rows: int) -> Record | Records:
    rows = parse_json(body, max_rows)
    return Records(rows) if type(rows) is list else Record(rows)


def encode_record(prediction: Prediction) -> bytes:
    return orjson.dumps(lone_result(prediction))


def encode_records(prediction: Prediction) -> bytes:
    head = orjson.dumps({"model": prediction.model.name, "version": prediction.model.version})
    if is_plain(prediction):
        rows = _classes_with_probabilities(prediction)
    else:
        rows = b",".join(orjson.dumps(part)[1:-1] for part in results(prediction))
    return b'%b,"results":[%b]}' % (head[:-1], rows)


def _classes_with_probabilities(prediction: Prediction) -> bytes:
    """The bytes of `results` for the commonest batch, without making a dict for each row."""
    template = b'{"prediction":%b,"probability":%%b}'
    forms = [
        template % orjson.dumps(each).replace(b"%", b"%%") for each in prediction.model.classes
    ]
    own = own_probabilities(prediction)
    numbers = orjson.dumps(own, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    return b",".join([forms[chosen] for chosen in plain(prediction.chosen)]) % tuple(numbers)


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
