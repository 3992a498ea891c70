"""How a V2 request's tensors become a model's columns: one matrix, or one tensor a column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.protocols.endpoint import Endpoint
from fitserve.protocols.layouts import from_columns, refuse_repeats
from fitserve.protocols.tensors import Input, Tensor
from fitserve.schema.columns import Column, TextColumn
from fitserve.schema.missing import PRINTED_MISSING
from fitserve.schema.validator import Cells
from fitserve.serving.request import Rows


def read_rows(endpoint: Endpoint, tensors: list[Tensor], by_name: bool) -> Rows:
    """A lone tensor is a matrix, unless it has the name and the shape of a column."""
    schema, head = endpoint.model.schema, tensors[0].head
    is_column = _is_flat(head) and (by_name or head.name in schema.names + schema.ignored)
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
    gaps = {text for text in found if not column.knows(text)}
    return [None if type(c) is str and c in gaps else c for c in cells] if gaps else cells
