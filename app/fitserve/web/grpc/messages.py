"""The message classes of inference.proto.

They are built from its descriptor, since generated code suits only some releases of protobuf, and
in a pool of their own, since Triton's and KServe's clients claim the same names in the default one.
"""

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from fitserve.errors import BadRequest, TooLarge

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
