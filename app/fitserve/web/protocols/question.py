"""What the protocols share: a request's choices, and its rows' way to the prediction service."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal
from urllib.parse import parse_qsl

import numpy as np
from numpy.typing import NDArray

from fitserve.errors import (
    MAX_PROBLEMS,
    BadRequest,
    InvalidOption,
    Problem,
    listed,
    nearest,
    quoted,
)
from fitserve.schema.validator import Cells
from fitserve.serving.model import Model, Options, Scored
from fitserve.serving.service import Service
from fitserve.store.manifest import Label
from fitserve.web.routes import Call

Method = Literal["predict", "predict_proba"]

PARAMETERS = ("predict_method", "threshold", "missing")
_USUAL = frozenset({*PARAMETERS, "content_type", "binary_data_output"})


@dataclass(frozen=True, slots=True)
class Answers:
    labels: list[Label]
    probabilities: NDArray[np.float64]
    """A column for each class. It means nothing for a regression."""
    warnings: Mapping[int, list[str]]

    def listed_warnings(self) -> list[dict[str, Any]]:
        rows = sorted(self.warnings)
        return [{"row": row, "message": text} for row in rows for text in self.warnings[row]]


@dataclass(frozen=True, slots=True)
class Question:
    """One request's model and choices. Its methods score rows in each of their layouts."""

    service: Service
    model: Model
    options: Options
    method: Method | None
    """What the caller, or the platform, asks for. With None, the protocol chooses."""

    @classmethod
    def read(
        cls, service: Service, call: Call, parameters: Mapping[str, Any], method: Method | None
    ) -> "Question":
        """The protocol's own `parameters` beat the query, which beats the platform's `method`."""
        model, options = call.model(service), call.options()
        if call.query:
            parameters = dict(parse_qsl(call.query.decode(errors="replace"))[:50]) | {**parameters}
        if parameters:
            _refuse_slips(parameters)
            options = Options.read(parameters.get("threshold"), parameters.get("missing"))
        method = parameters.get("predict_method", method if model.classes else None)
        if method not in (None, "predict", "predict_proba"):
            message = "Choose 'predict' or 'predict_proba'."
            raise InvalidOption([Problem(message, "option", field="predict_method")])
        model.check(method or "predict", options.threshold)
        return cls(service, model, options, method)

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.manifest.inputs.names

    def check_width(self, width: int, holder: str) -> None:
        """Refuse positional values that are too many or too few."""
        if width != len(self.names):
            raise BadRequest(
                f"{holder} has {width:,} values for a row, and model {self.model.name!r} takes "
                f"{len(self.names):,}, in this order: {listed(self.names)}."
            )

    def records(self, records: Sequence[Any]) -> Answers:
        if len(records) == 1:
            return self._one(records[0])
        return _answers(self.service.records(self.model, records, self.options))

    def positional(self, rows: Sequence[Any]) -> Answers:
        if len(rows) == 1 and type(rows[0]) is list and len(rows[0]) == len(self.names):
            return self._one(dict(zip(self.names, rows[0], strict=True)))
        return _answers(self.service.positional(self.model, rows, self.options))

    def columns(self, columns: Mapping[str, Cells]) -> Answers:
        if {*map(len, columns.values())} == {1}:
            return self._one({name: _first(cells) for name, cells in columns.items()})
        return _answers(self.service.columns(self.model, columns, self.options))

    def table(self, header: Sequence[str], rows: Sequence[Any]) -> Answers:
        """Rows under a header. pandas numbers the columns of a frame that has no names."""
        if is_numbering(header) and not {*header} <= {*self.names}:
            return self.positional(rows)
        known = len(self.names) + len(self.model.manifest.inputs.ignored)
        if len(header) > known:  # These few already hold a name that will be refused.
            header, rows = header[: known + 1], []
        refuse_repeats(header)
        self.service.check_size(len(rows))
        for number, row in enumerate(rows):
            if type(row) is not list or len(row) != len(header):
                raise BadRequest(f"Row {number} needs one value for each of {listed(header)}.")
        cells = zip(*rows, strict=True) if rows else ([] for _ in header)
        return self.columns(dict(zip(header, map(list, cells), strict=True)))

    def _one(self, record: Any) -> Answers:
        operation: Method = "predict_proba" if self.model.classes else "predict"
        body = self.service.row(self.model, record, operation, self.options)
        probabilities = np.array([[*body.get("probabilities", {}).values()]])
        warnings = {0: body["warnings"]} if "warnings" in body else {}
        return Answers([body["prediction"]], probabilities, warnings)


def is_numbering(header: Sequence[str]) -> bool:
    return bool(header) and all(name == str(place) for place, name in enumerate(header))


def refuse_repeats(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise BadRequest(f"The name {quoted(name)} is given twice. Give it once.")
        seen.add(name)


def _refuse_slips(parameters: Iterable[str]) -> None:
    """Clients and proxies add parameters of their own, so only a near miss is refused."""
    for name in islice(parameters, MAX_PROBLEMS):
        if name not in _USUAL and (meant := nearest(name, PARAMETERS, 0.8)):
            raise BadRequest(f"There is no parameter {quoted(name)}. Did you mean {meant!r}?")


def _answers(scored: Scored) -> Answers:
    probabilities = np.ascontiguousarray(scored.answers)
    return Answers(scored.predictions, probabilities, scored.batch.warnings)


def _first(cells: Cells) -> Any:
    return cells.item() if isinstance(cells, np.ndarray) else cells[0]
