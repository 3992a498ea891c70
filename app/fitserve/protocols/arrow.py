"""Arrow's streaming format, as the body of a request or an answer on fitserve's own routes."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import nanoarrow as na
import numpy as np
from nanoarrow.ipc import InputStream, StreamWriter

from fitserve.arrow import joined_cells, to_arrow
from fitserve.errors import InvalidInput, Problem, TooLarge, shortened
from fitserve.protocols.arrow_survey import Cost, survey
from fitserve.schema.cells import NULL, Cells, Coded
from fitserve.serving.admission import Budget, OverBudget
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Columns
from fitserve.serving.service import Limits
from fitserve.serving.tabular import frame_columns

_MOST_ARRAYS = 20_000
_ARRAY_WORK = 40  # Microseconds.
_PANDAS_INDEX = "__index_level_"


def decode(body: bytes, model: Model, limits: Limits, budget: Budget) -> Columns:
    """The limit on a body's bytes holds for what the stream unpacks to, as for any compression."""
    cost = Cost()
    with _refusing("The body is not a valid Arrow stream"):
        for cost in survey(body):
            limits.check_rows(cost.rows)
            _check_size(max(cost.size, cost.text), limits, budget)
            _check_arrays(cost.arrays, model, budget)
        with (
            InputStream.from_readable(io.BytesIO(body)) as source,
            na.c_array_stream(source) as stream,
        ):
            schema, batches = stream.get_schema(), [*stream]
    columns: dict[str, Cells] = {}
    for position, field in enumerate(schema.children):
        if (name := field.name or "") in columns:
            raise InvalidInput(
                [Problem("Is given twice. Give it once.", "repeated", field=shortened(name))]
            )
        if name in model.validator.known or name in model.schema.aliases:
            with _refusing("Cannot be read", shortened(name)):
                columns[name] = joined_cells(field, [batch.child(position) for batch in batches])
        elif not name.startswith(_PANDAS_INDEX):  # The validator refuses it by its name.
            columns[name] = Coded(np.broadcast_to(NULL, cost.rows), ())
    _check_size(sum(map(_repeated_text, columns.values())), limits, budget)
    return Columns(columns)


def encode(prediction: Prediction) -> bytes:
    """The schema's metadata names the model and the version."""
    source = {"model": prediction.model.name, "version": str(prediction.model.version)}
    stream = io.BytesIO()
    with StreamWriter.from_writable(stream) as writer:
        writer.write_stream(to_arrow(frame_columns(prediction), source))
    return stream.getvalue()


@contextmanager
def _refusing(what: str, field: str | None = None) -> Iterator[None]:
    """nanoarrow's own errors are `RuntimeError`s, and an unknown time zone is a `KeyError`."""
    try:
        yield
    except InvalidInput:
        raise
    except (ValueError, RuntimeError, LookupError, ArithmeticError, OSError, struct.error) as error:
        cause = "it is cut short" if isinstance(error, struct.error) else shortened(str(error), 200)
        raise InvalidInput([Problem(f"{what}: {cause}.", "arrow_invalid", field=field)]) from None


def _check_size(size: int, limits: Limits, budget: Budget) -> None:
    if size > limits.body_bytes:
        raise TooLarge(
            f"The stream unpacks to more than the limit of {limits.body_bytes:,} bytes. "
            "Send fewer rows at a time."
        )
    if size > budget.size:
        raise OverBudget


def _check_arrays(arrays: int, model: Model, budget: Budget) -> None:
    if arrays > max(_MOST_ARRAYS, 4 * len(model.validator.known)):
        raise TooLarge("The stream has too many batches or columns. Combine its batches into one.")
    if arrays * _ARRAY_WORK > budget.work:
        raise OverBudget


def _repeated_text(cells: Any) -> int:
    """A dictionary's texts are scored and recorded once for each row that names them."""
    if not (isinstance(cells, Coded) and isinstance(cells.values, list)):
        return 0
    lengths = [len(value) if isinstance(value, str) else 0 for value in (*cells.values, None)]
    return int(np.take(lengths, cells.codes).sum())
