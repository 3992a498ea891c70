"""The JSON that KServe V1, TensorFlow Serving, MLflow and Vertex AI share: `instances` or
`inputs` in, and `predictions` out.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from fitserve.errors import BadRequest, listed
from fitserve.serving.service import Service
from fitserve.web.bodies import parse_json
from fitserve.web.protocols.question import PARAMETERS, Answers, Question
from fitserve.web.routes import Call


def read_envelope(
    service: Service, call: Call, forms: Sequence[str]
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Which one of the `forms` holds the rows, the whole body, and its parameters."""
    body = parse_json(call.body, service.settings.max_rows)
    found = [form for form in forms if form in body] if type(body) is dict else []
    if len(found) != 1:
        raise BadRequest(f"The body must be an object with exactly one of {listed(forms)}.")
    parameters = {name: body[name] for name in PARAMETERS if name in body}
    for key in ("parameters", "params"):
        if not isinstance(given := body.get(key), dict | None):
            raise BadRequest(f"{key!r} must be an object.")
        parameters |= given or {}
    return found[0], body, parameters


def score_instances(question: Question, given: Any) -> Answers:
    """Rows in any of the layouts that these servers take, told apart by the first of them."""
    match given:
        case dict():
            return question.columns({name: _column(cells) for name, cells in given.items()})
        case [dict(), *_]:
            return question.records(_unwrapped(question, given))
        case [[dict(), *_], *_] if {*map(type, given)} == {list}:
            return question.records([*chain.from_iterable(given)])
        case [] | [list(), *_]:
            return question.positional(given)
    values = _as_list(given)
    if len(question.names) == 1:
        return question.columns({question.names[0]: values})
    question.check_width(len(values), "The flat list")
    return question.positional([values])


def predictions(
    question: Question, answers: Answers, parameters: Mapping[str, Any]
) -> dict[str, Any]:
    body: dict[str, Any] = {"predictions": answers.labels}
    if question.method == "predict_proba":
        body = {"predictions": answers.probabilities, "classes": question.model.classes}
    warnings = answers.listed_warnings()
    if unread := [name for name in parameters if name not in PARAMETERS]:
        message = f"Ignored {listed(unread)}. The parameters are {listed(PARAMETERS)}."
        warnings.insert(0, {"row": None, "message": message})
    return body | {"warnings": warnings} if warnings else body


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _column(given: Any) -> list[Any]:
    """A column's values. A tensor of shape [N, 1] has each in a list of its own."""
    cells = _as_list(given)
    if cells and all(type(cell) is list and len(cell) == 1 for cell in cells):
        return [cell[0] for cell in cells]
    return cells


def _unwrapped(question: Question, instances: list[Any]) -> list[Any]:
    """KServe makes a data frame of each instance, so its users write `{"age": [41, 17]}`."""
    question.service.check_size(len(instances))
    records: list[Any] = []
    for number, instance in enumerate(instances):
        if type(instance) is not dict or list not in map(type, instance.values()):
            records.append(instance)
            continue
        columns = [*map(_as_list, instance.values())]
        if len({*map(len, columns)}) != 1:
            raise BadRequest(f"The fields of instance {number} must hold equally many values.")
        question.service.check_size(len(records) + len(columns[0]))
        records += (dict(zip(instance, row, strict=True)) for row in zip(*columns, strict=True))
    return records
