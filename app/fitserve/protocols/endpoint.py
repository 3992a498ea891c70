"""What the other servers' protocols share: a message's address, parameters and layouts of rows.

In any layout, a single row becomes a lone `Record`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from fitserve.errors import MAX_PROBLEMS, BadRequest, listed, quoted
from fitserve.schema.cells import Cells, plain
from fitserve.serving.admission import OverBudget
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import (
    NO_OPTIONS,
    OPTION_NAMES,
    Columns,
    Options,
    Positional,
    Record,
    Records,
    Request,
    Rows,
    invalid_option,
    meant_option,
)
from fitserve.serving.service import Limits

Method = Literal["predict", "predict_proba"]

PARAMETERS = ("predict_method", *OPTION_NAMES)
_USUAL = frozenset({*PARAMETERS, "content_type", "binary_data_output"})


@dataclass(slots=True)
class Endpoint:
    """What a transport knows of a request before its message is read."""

    model: Model
    """The model that was addressed, by whose schema the rows are laid out."""
    version: int | None
    """The version that the caller named, if any."""
    limits: Limits
    parameters: Mapping[str, Any]
    """Those that came outside the message, as in a query."""
    draw: float
    """See `Request.draw`."""
    method: Method | None = None
    """What the platform asks of classifiers."""
    budget: float = math.inf
    """The microseconds that are left for laying out the rows."""

    def spend(self, work: float) -> None:
        """Before a step that takes many times what parsing its bytes did."""
        self.budget -= work
        if self.budget < 0:
            raise OverBudget(self.model.owner)

    def choices(self, parameters: Mapping[str, Any]) -> tuple[Method | None, Options]:
        """A message's `parameters` beat the endpoint's, which beat the platform's method.

        With no method, the protocol chooses.
        """
        method, options = self.method if self.model.has_probabilities else None, NO_OPTIONS
        if given := {**self.parameters, **parameters}:
            _refuse_slips(given)
            if chosen := {name: given[name] for name in given.keys() & OPTION_NAMES}:
                options = Options.read(**chosen)
            if options.native:
                raise BadRequest(
                    f"This protocol's answer has no place for what {options.native[0]!r} gives. "
                    f"Ask fitserve's own routes, under /models/{self.model.name}."
                )
            method = given.get("predict_method", method)
        if method not in (None, "predict", "predict_proba"):
            raise invalid_option("predict_method", "Choose 'predict' or 'predict_proba'.")
        return method, options

    def request(self, rows: Rows, method: Method | None, options: Options) -> Request:
        operation, name = method or "predict", self.model.name
        return Request(rows, operation, options, name, self.version, draw=self.draw, bare=True)

    def check_width(self, width: int, holder: str) -> None:
        """Refuse positional values that are too many or too few."""
        if width != len(names := self.model.schema.names):
            raise BadRequest(
                f"{holder} has {width:,} values for a row, and model {self.model.name!r} takes "
                f"{len(names):,}, in this order: {listed(names)}."
            )


def listed_warnings(prediction: Prediction) -> list[dict[str, Any]]:
    warnings = prediction.warnings
    return [{"row": row, "message": text} for row in sorted(warnings) for text in warnings[row]]


def _refuse_slips(parameters: Iterable[str]) -> None:
    for name in islice(parameters, MAX_PROBLEMS):
        if name not in _USUAL and (meant := meant_option(name, PARAMETERS)):
            raise BadRequest(f"There is no parameter {quoted(name)}. Did you mean {meant!r}?")


def from_records(records: Sequence[Any]) -> Rows:
    return Record(records[0]) if len(records) == 1 else Records(records)


def from_positions(endpoint: Endpoint, rows: Sequence[Any]) -> Rows:
    names = endpoint.model.schema.names
    if len(rows) == 1 and type(rows[0]) is list and len(rows[0]) == len(names):
        return Record(dict(zip(names, rows[0], strict=True)))
    return Positional(rows)


def from_columns(columns: Mapping[str, Cells]) -> Rows:
    if {*map(len, columns.values())} == {1}:
        return Record({name: _first(cells) for name, cells in columns.items()})
    return Columns(columns)


def from_table(endpoint: Endpoint, header: Sequence[str], rows: Sequence[Any]) -> Rows:
    """Rows under a header. pandas numbers the columns of a frame that has no names."""
    schema = endpoint.model.schema
    if is_numbering(header) and not {*header} <= {*schema.names}:
        return from_positions(endpoint, rows)
    known = len(schema.names) + len(schema.ignored)
    if len(header) > known:  # These few already hold a name that will be refused.
        header, rows = header[: known + 1], []
    refuse_repeats(header)
    endpoint.limits.check_rows(len(rows))
    for number, row in enumerate(rows):
        if type(row) is not list or len(row) != len(header):
            raise BadRequest(f"Row {number} needs one value for each of {listed(header)}.")
    cells = zip(*rows, strict=True) if rows else ([] for _ in header)
    return from_columns(dict(zip(header, map(list, cells), strict=True)))


def is_numbering(header: Sequence[str]) -> bool:
    return bool(header) and all(name == str(place) for place, name in enumerate(header))


def refuse_repeats(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise BadRequest(f"The name {quoted(name)} is given twice. Give it once.")
        seen.add(name)


def _first(cells: Cells) -> Any:
    return plain(cells)[0]
