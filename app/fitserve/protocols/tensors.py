"""V2 tensors, in JSON and in the binary extension.

A shape or a length is only ever compared with the bytes that arrived. Nothing is allocated on
its word, and nothing is decoded until the caller has seen that it wants the tensor.
"""

import math
import struct
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from types import NoneType
from typing import Annotated, Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from fitserve.errors import BadRequest, listed, quoted
from fitserve.schema.columns.number import as_written

DATATYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype(object),
}

_LENGTH = struct.Struct("<I")
_FEW = 100
_CONTENT_TYPES = (None, "np", "pd", "str", "datetime", "pd_json")


class Input(BaseModel):
    """An entry of a request's `inputs`."""

    model_config = ConfigDict(frozen=True, strict=True)

    name: str
    shape: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(max_length=2, fail_fast=True)
    datatype: str
    parameters: dict[str, Any] | None = None
    data: Any = None

    def parameter(self, name: str) -> Any:
        return self.parameters.get(name) if self.parameters else None

    def fault(self, cause: str) -> BadRequest:
        return BadRequest(f"The tensor {quoted(self.name)} {cause}.")


@dataclass(frozen=True, slots=True)
class Tensor:
    """An input with its content, which is as long as its shape says."""

    head: Input
    content: list[Any] | memoryview

    def values(self) -> NDArray[Any]:
        """The elements in a flat array. Floats come as float64, and BYTES as objects."""
        dtype = DATATYPES[self.head.datatype]
        if dtype.kind == "O":
            return self._objects()
        if isinstance(self.content, list):
            values = self._numbers(self.content, dtype)
        elif dtype.kind == "b" and np.frombuffer(self.content, np.uint8).max(initial=0) > 1:
            raise self.head.fault("is BOOL, so each of its bytes must be 0 or 1")
        else:
            values = np.frombuffer(self.content, dtype)
        return as_written(values, dtype) if dtype.kind == "f" and dtype.itemsize < 8 else values

    def _numbers(self, data: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        """NumPy would take true for 1 and cut 5.1 to 5, so the elements' types are checked."""
        if dtype.kind == "f" and len(data) > _FEW:
            # The usual case, several times sooner: only a 0 or a 1 can have been a boolean.
            with suppress(struct.error, OverflowError):
                values = np.frombuffer(struct.Struct(f"{len(data)}d").pack(*data))
                suspects = np.flatnonzero((values == 0) | (values == 1)).tolist()
                if bool not in map(type, map(data.__getitem__, suspects)):
                    return values
        types, datatype = {*map(type, data)}, self.head.datatype
        try:
            if dtype.kind == "f" and types <= {float, int, NoneType}:
                return np.array(data, np.float64)
            if types <= ({bool} if dtype.kind == "b" else {int}):
                return np.array(data, dtype)
        except OverflowError:
            raise self.head.fault(f"holds a number that does not fit {datatype}") from None
        usual = bool if dtype.kind == "b" else int
        for place, value in enumerate(data):
            if type(value) is not usual and not _fits(value, dtype.kind):
                raise self.head.fault(f"is {datatype}, and its element {place:,} is not")
        return np.array(data, object)

    def _objects(self) -> NDArray[Any]:
        cells = self.content if isinstance(self.content, list) else self._texts(self.content)
        if self.head.parameter("content_type") == "pd_json":
            try:
                cells = [*map(orjson.loads, cells)]
            except orjson.JSONDecodeError:
                raise self.head.fault("is 'pd_json', so each element must be JSON text") from None
        return np.fromiter(cells, object, len(cells))

    def _texts(self, raw: memoryview) -> list[str]:
        texts, end, count = [], 0, math.prod(self.head.shape)
        try:
            for _ in range(count):
                start = end + _LENGTH.size
                end = start + _LENGTH.unpack_from(raw, end)[0]
                if end > len(raw):
                    break
                texts.append(str(raw[start:end], "utf-8"))
        except struct.error:
            pass
        except UnicodeDecodeError:
            raise self.head.fault(f"is not UTF-8 in its element {len(texts):,}") from None
        if len(texts) != count or end != len(raw):
            raise self.head.fault(f"has lengths that do not divide it into {count:,} elements")
        return texts


def read_tensors(inputs: list[Input], binary: memoryview) -> list[Tensor]:
    """Pair each input with its `data`, or with its share of the bytes that follow the JSON."""
    tensors = []
    for head in inputs:
        if head.datatype not in DATATYPES:
            raise head.fault(f"needs one of the datatypes {listed(DATATYPES, len(DATATYPES))}")
        if head.parameter("content_type") not in _CONTENT_TYPES:
            raise head.fault("has a content_type that is not read. Send plain numbers or text")
        if (size := head.parameter("binary_data_size")) is None:
            tensors.append(Tensor(head, _flattened(head)))
        else:
            _check_size(head, size, len(binary))
            tensors.append(Tensor(head, binary[:size]))
            binary = binary[size:]
    if binary:
        raise BadRequest(f"The body ends with {len(binary):,} bytes that belong to no tensor.")
    return tensors


def to_binary(values: list[Any] | NDArray[Any]) -> bytes:
    if isinstance(values, np.ndarray):
        return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    packed = {text: _LENGTH.pack(len(text.encode())) + text.encode() for text in set(values)}
    return b"".join(map(packed.__getitem__, values))


def _flattened(head: Input) -> list[Any]:
    if head.data is None:
        raise head.fault("has neither 'data' nor a 'binary_data_size'")
    data = head.data if type(head.data) is list else [head.data]
    if len(head.shape) == 2 and data and type(data[0]) is list:
        if {*map(type, data)} != {list} or {*map(len, data)} != {head.shape[1]}:
            raise head.fault(f"has the shape {head.shape}, and rows of another length")
        data = [*chain.from_iterable(data)]
    if len(data) != math.prod(head.shape):
        raise head.fault(f"has the shape {head.shape}, but {len(data):,} elements")
    return data


def _check_size(head: Input, size: Any, left: int) -> None:
    if head.data is not None:
        raise head.fault("has both 'data' and a 'binary_data_size'. Give one")
    if type(size) is not int or not 0 <= size <= left:
        raise head.fault(
            f"needs a 'binary_data_size' within the {left:,} bytes that are left for it. "
            "Inference-Header-Content-Length says where the binary data begins"
        )
    count, dtype = math.prod(head.shape), DATATYPES[head.datatype]
    if size < count * _LENGTH.size if dtype.kind == "O" else size != count * dtype.itemsize:
        raise head.fault(f"is {head.datatype} of the shape {head.shape}, but has {size:,} bytes")


def _fits(value: Any, kind: str) -> bool:
    if value is None or (type(value) is float and math.isnan(value)):
        return True
    if kind == "b":
        return value in (0, 1)
    return type(value) is int or (type(value) is float and (kind == "f" or value.is_integer()))
