"""The Open Inference Protocol (V2), with binary tensors and MLServer's conventions."""

import random
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fitserve.errors import BadRequest, quoted
from fitserve.protocols.endpoint import (
    Endpoint,
    Method,
    from_columns,
    listed_warnings,
    refuse_repeats,
)
from fitserve.protocols.native import parse_json
from fitserve.protocols.tensors import DATATYPES, Input, Tensor, read_tensors, to_binary
from fitserve.schema.cells import Cells, plain
from fitserve.schema.columns import Column, TextColumn
from fitserve.schema.spellings import PRINTED_MISSING
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Request, Rows

_INPUT_DATATYPES = {"number": "FP64", "integer": "FP64", "boolean": "BOOL"}
_TENSOR_WORK = 40  # Microseconds.
_MOST_QUICK_BYTES = 256 * 1024  # orjson sets aside many times the bytes that it reads.


class _Output(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    name: str
    parameters: dict[str, Any] | None = None


class _InferenceRequest(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[Input] = Field(min_length=1, fail_fast=True)
    outputs: list[_Output] | None = Field(None, fail_fast=True)


class Wanted(NamedTuple):
    """What a request says of its answer."""

    id: str | None
    outputs: dict[str, bool]
    """By name, whether each is to be binary."""


def decode(endpoint: Endpoint, text: bytes, binary: memoryview) -> tuple[Request, Wanted]:
    """The request in a message's JSON, and the bytes of its binary tensors."""
    return read(endpoint, _parsed(text, endpoint.limits.rows), binary)


def _parsed(text: bytes, max_rows: int) -> Any:
    """orjson is nearly twice as fast, but has no NaN, and would round an integer past 64 bits."""
    if len(text) <= _MOST_QUICK_BYTES and b"INT" not in text and b"BYTES" not in text:
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    return parse_json(text, max_rows)


def read(endpoint: Endpoint, content: Any, binary: memoryview) -> tuple[Request, Wanted]:
    """The request in a message that has been parsed, whether from JSON or from protobuf."""
    if type(content) is dict and type(inputs := content.get("inputs")) is list:
        endpoint.spend(len(inputs) * _TENSOR_WORK)
    try:
        message = _InferenceRequest.model_validate(content)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        cause = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise BadRequest(f"The body is not a V2 request at {place}: {cause}.") from None
    parameters = message.parameters or {}
    method, options = endpoint.choices(parameters)
    outputs = _outputs(endpoint.model, message, method)
    by_name = parameters.get("content_type") == "pd"
    rows = read_rows(endpoint, read_tensors(message.inputs, binary), by_name)
    method = "predict_proba" if "predict_proba" in outputs else method
    return endpoint.request(rows, method, options), Wanted(message.id, outputs)


def encode(prediction: Prediction, wanted: Wanted) -> tuple[dict[str, Any], list[bytes]]:
    """The answer's message, and the bytes of its binary tensors."""
    model, labels = prediction.model, prediction.labels
    outputs, chunks = [], []
    for name, binary in wanted.outputs.items():
        output = _output_head(model, name, len(prediction))
        values: list[Any] | NDArray[Any]
        if name == "predict_proba":
            values = np.ravel(prediction.answers)
        elif output["datatype"] == "BYTES":
            values = [*map(model.task.as_text, plain(labels))]
        elif model.classes:
            values = np.array(model.classes, DATATYPES[output["datatype"]]).take(prediction.chosen)
        else:
            values = np.array(labels, np.float64)
        if binary:
            chunks.append(to_binary(values))
            output["parameters"]["binary_data_size"] = len(chunks[-1])
        else:
            output["data"] = values
        outputs.append(output)
    message: dict[str, Any] = {
        "model_name": model.name,
        "model_version": str(model.version),
        "id": _new_id() if wanted.id is None else wanted.id,
        "outputs": outputs,
    }
    if prediction.warnings:
        message["parameters"] = {"warnings": _as_parameter(listed_warnings(prediction))}
    return message, chunks


def server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data"]
    return {"name": "fitserve", "version": version("fitserve"), "extensions": extensions}


def model_metadata(model: Model, versions: Iterable[int]) -> dict[str, Any]:
    return {
        "name": model.name,
        "versions": [*map(str, sorted({*versions, model.version}))],
        "platform": "fitserve_plan" if model.manifest.compiled else "fitserve_pickle",
        "inputs": _input_heads(model, -1),
        "outputs": [_output_head(model, name, -1) for name in _output_names(model)],
    }


def example(model: Model) -> dict[str, Any]:
    row = model.manifest.example
    inputs = [head | {"data": [row.get(head["name"])]} for head in _input_heads(model, 1)]
    return {"inputs": inputs}


def _outputs(model: Model, message: _InferenceRequest, method: Method | None) -> dict[str, bool]:
    parameters = message.parameters or {}
    binary = parameters.get("binary_data_output") is True
    if not message.outputs:
        if method is not None:
            return {method: binary}
        # MLServer's codecs mark their requests, and can decode only one output.
        marked = "content_type" in parameters or message.inputs[0].parameter("content_type")
        return dict.fromkeys(("predict",) if marked else _output_names(model), binary)
    refuse_repeats(output.name for output in message.outputs)
    for output in message.outputs:
        if output.name not in ("predict", "predict_proba"):
            raise BadRequest(
                f"There is no output {quoted(output.name)}. Ask for 'predict' or 'predict_proba'."
            )
        if (output.parameters or {}).get("classification"):
            raise BadRequest("The classification extension is not served. Ask for 'predict_proba'.")
    return {
        o.name: (o.parameters or {}).get("binary_data", binary) is True for o in message.outputs
    }


def _output_names(model: Model) -> tuple[str, ...]:
    return ("predict", "predict_proba") if model.has_probabilities else ("predict",)


def _input_heads(model: Model, rows: int) -> list[dict[str, Any]]:
    return [
        {"name": c.name, "datatype": _INPUT_DATATYPES.get(c.type, "BYTES"), "shape": [rows, 1]}
        for c in model.schema.columns
    ]


def _output_head(model: Model, name: str, rows: int) -> dict[str, Any]:
    parameters = {"content_type": "np"}
    if name == "predict_proba":
        datatype, width = "FP64", model.task.width
        parameters["classes"] = _as_parameter(model.classes)
    else:
        kind = np.array(model.classes).dtype.kind
        datatype, width = {"b": "BOOL", "i": "INT64", "f": "FP64"}.get(kind, "BYTES"), 1
    return {"name": name, "datatype": datatype, "shape": [rows, width], "parameters": parameters}


def _new_id() -> str:
    """As `uuid4` gives, without its system call, in which another thread takes the interpreter."""
    return str(UUID(int=random.getrandbits(128), version=4))


def _as_parameter(value: Any) -> str:
    """A parameter cannot be a list, so a list travels as JSON text."""
    return orjson.dumps(value).decode()


def read_rows(endpoint: Endpoint, tensors: list[Tensor], by_name: bool) -> Rows:
    """A lone tensor is a matrix, unless it has the name and the shape of a column."""
    schema, head = endpoint.model.schema, tensors[0].head
    is_column = _is_flat(head) and (
        by_name or head.name in (*schema.names, *schema.ignored, *schema.aliases)
    )
    if len(tensors) == 1 and not is_column:
        return from_columns(_matrix(endpoint, tensors[0]))
    return from_columns(_named(endpoint, tensors))


def _matrix(endpoint: Endpoint, tensor: Tensor) -> dict[str, Cells]:
    columns = endpoint.model.schema.columns
    shape = tensor.head.shape or [1]
    if len(shape) == 1:
        shape = [shape[0], 1] if len(columns) == 1 else [1, shape[0]]
    endpoint.check_width(shape[1], "The one tensor, which is read by position,")
    endpoint.limits.check_rows(shape[0])
    matrix = tensor.values().reshape(shape)
    return {c.name: _cells(c, values) for c, values in zip(columns, matrix.T, strict=True)}


def _named(endpoint: Endpoint, tensors: list[Tensor]) -> dict[str, Cells]:
    refuse_repeats(tensor.head.name for tensor in tensors)
    columns = {column.name: column for column in endpoint.model.schema.columns}
    cells: dict[str, Cells] = {}
    for tensor in tensors:
        head = tensor.head
        if not _is_flat(head):
            raise head.fault(f"is one column, so its shape must be [N] or [N, 1], not {head.shape}")
        endpoint.limits.check_rows(rows := head.shape[0] if head.shape else 1)
        if column := columns.get(head.name):
            cells[head.name] = _cells(column, tensor.values())
        elif head.name in endpoint.model.subject.recorded:
            cells[head.name] = tensor.values()
        else:  # The validator needs only its name and its length.
            cells[head.name] = np.broadcast_to(np.array(None), rows)
    return cells


def _is_flat(head: Input) -> bool:
    return head.shape[1:] in ([], [1])


def _cells(column: Column, values: NDArray[Any]) -> Cells:
    if values.dtype.kind != "O":
        return values
    cells: list[Any] = values.tolist()
    if isinstance(column, TextColumn):
        return cells
    # A binary tensor has no null, and clients write str() of each element even in JSON.
    found = PRINTED_MISSING.intersection(cell for cell in cells if type(cell) is str)
    missing = {text for text in found if not column.knows(text)}
    return [None if type(c) is str and c in missing else c for c in cells] if missing else cells
