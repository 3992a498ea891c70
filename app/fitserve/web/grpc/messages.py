"""The messages of inference.proto, translated to and from V2's, whose rules are in `protocols`.

The classes are built from its descriptor, since generated code suits only some releases of
protobuf, and in a pool of their own, since Triton's and KServe's clients claim the same names.
"""

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from fitserve.errors import BadRequest, TooLarge, quoted
from fitserve.protocols import v2
from fitserve.protocols.endpoint import Endpoint
from fitserve.serving.request import Request

SERVICE = "inference.GRPCInferenceService"

_MOST_TENSORS = 100_000
_DESCRIPTOR = files(__package__).joinpath("inference.binpb").read_bytes()

MESSAGES: dict[str, Any] = {
    name.removeprefix("inference."): message
    for name, message in message_factory.GetMessages(
        descriptor_pb2.FileDescriptorSet.FromString(_DESCRIPTOR).file,
        descriptor_pool.DescriptorPool(),
    ).items()
}

_FIELDS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(("INT8", "INT16", "INT32"), "int_contents"),
    "INT64": "int64_contents",
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), "uint_contents"),
    "UINT64": "uint64_contents",
    "FP16": "raw_input_contents",
    "FP32": "fp32_contents",
    "FP64": "fp64_contents",
    "BYTES": "bytes_contents",
}


def parse(name: str, body: bytes) -> Any:
    try:
        if len(body) > 2 * _MOST_TENSORS:
            _count_tensors(body)
        return MESSAGES[name].FromString(body)
    except DecodeError:
        raise BadRequest(f"The message is not a {name}.") from None


def _count_tensors(body: bytes) -> None:
    """An empty one takes two bytes on the wire, a hundred once parsed, and more in Python."""
    outline = MESSAGES["Outline"].FromString(body)
    if sum(len(entries) for _, entries in outline.ListFields()) > _MOST_TENSORS:
        raise TooLarge(f"The request has over {_MOST_TENSORS:,} tensors. Send one for each column.")


def decode(endpoint: Endpoint, message: Any) -> tuple[Request, v2.Wanted]:
    """Raw contents are answered with raw ones, which are all that Triton's client reads."""
    inputs, chunks = [*map(_input, message.inputs)], message.raw_input_contents[:]
    if chunks:
        _share_out(chunks, inputs)
    content = {
        "id": message.id or None,
        "parameters": _read_parameters(message),
        "inputs": inputs,
        "outputs": [{"name": o.name, "parameters": _read_parameters(o)} for o in message.outputs],
    }
    request, wanted = v2.read(endpoint, content, memoryview(b"".join(chunks)))
    return request, v2.Wanted(wanted.id, dict.fromkeys(wanted.outputs, bool(chunks)))


def fields_of(content: dict[str, Any]) -> dict[str, Any]:
    """A message of V2's, or one of its tensors, as the keywords of its protobuf class."""
    fields = dict(content)
    for side in fields.keys() & {"inputs", "outputs"}:
        fields[side] = [*map(fields_of, fields[side])]
    if given := fields.get("parameters"):
        texts = given.keys() - {"binary_data_size"}
        fields["parameters"] = {name: {"string_param": given[name]} for name in texts}
    if (data := fields.pop("data", None)) is not None:
        datatype = fields["datatype"]
        values = [*map(str.encode, data)] if datatype == "BYTES" else data.tolist()
        fields["contents"] = {_FIELDS[datatype]: values}
    return fields


def _input(tensor: Any) -> dict[str, Any]:
    parameters = _read_parameters(tensor)
    parameters.pop("binary_data_size", None)  # KServe's client leaves REST's in.
    return {
        "name": tensor.name,
        "datatype": tensor.datatype,
        "shape": tensor.shape[:],
        "parameters": parameters,
        "data": _data(tensor),
    }


def _data(tensor: Any) -> list[Any]:
    data: list[Any] = []
    for field, values in tensor.contents.ListFields():
        if field.name != (proper := _FIELDS.get(tensor.datatype, field.name)):
            raise BadRequest(
                f"The tensor {quoted(tensor.name)} is {tensor.datatype}, so its elements "
                f"belong in {proper}, not {field.name}."
            )
        try:
            data = [*map(bytes.decode, values)] if proper == "bytes_contents" else values[:]
        except UnicodeDecodeError:
            raise BadRequest(f"The tensor {quoted(tensor.name)} is not UTF-8.") from None
    return data


def _share_out(chunks: list[bytes], inputs: list[dict[str, Any]]) -> None:
    """Raw contents are laid out as REST's binary tensors are."""
    empty = [entry for entry in inputs if not entry["data"]]
    if len(empty) != len(chunks):
        raise BadRequest(
            f"The request has {len(chunks):,} raw_input_contents, and {len(empty):,} inputs "
            "without contents. Give one for each."
        )
    for entry, chunk in zip(empty, chunks, strict=True):
        entry["data"], entry["parameters"]["binary_data_size"] = None, len(chunk)


def _read_parameters(message: Any) -> dict[str, Any]:
    given = message.parameters
    return {name: value for name in given for _, value in given[name].ListFields()}
