"""Finds the form, the types and the columns in which an uncompiled model answers the data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fitserve.compiler.frames import Form
from fitserve.errors import UsageError
from fitserve.importing.data import Data
from fitserve.importing.exporting import Facts
from fitserve.importing.readings import Reading, as_integers, readings
from fitserve.pickles.calls import call
from fitserve.pickles.process import ModelError, ModelProcess
from fitserve.pickles.scorer import Calling, timeout_for
from fitserve.schema.columns import Schema
from fitserve.schema.names import find_column
from fitserve.schema.validator import Validator

_ROWS = 2_000
_MOST_LEFT_OUT = 100
"""Each column is tried for whether the model reads it, unless there are more than this."""


@dataclass(frozen=True)
class Trial:
    """A way to call the model, and what it gave for some rows of the data."""

    schema: Schema
    calling: Calling
    cells: dict[str, Sequence[str | None]]
    labels: list[Any]
    chances: Any

    def agrees(self, other: "Trial | None") -> bool:
        if other is None or repr(other.labels) != repr(self.labels):
            return False
        return self.chances is None or np.array_equal(self.chances, other.chances, equal_nan=True)


def first_answered(process: ModelProcess, known: Facts, data: Data, target: str | None) -> Trial:
    """Raises UsageError, with the model's own complaint, if it answers in no way."""
    sample = np.arange(0, len(data.table), len(data.table) // _ROWS + 1).tolist()

    def tried(form: Form, columns: list[Reading]) -> Trial:
        schema = Schema(columns=tuple(own.column for own in columns))
        calling = Calling(form=form, inputs=tuple(own.input for own in columns))
        cells = {own.column.name: own.cells for own in columns}
        some = {name: [own[row] for row in sample] for name, own in cells.items()}
        rows = calling.rows(schema, Validator(schema).columns(some, True, keep_going=True).columns)
        ask = partial(process.ask, call, timeout=timeout_for(len(sample)))
        labels = ask("predict", rows)
        chances: Any = None
        with suppress(ModelError):
            if known.has_probabilities:
                chances = np.array(ask("predict_proba", rows), dtype=np.float64)
        return Trial(schema, calling, cells, labels, chances if np.ndim(chances) == 2 else None)

    def quietly(form: Form, columns: list[Reading]) -> Trial | None:
        with suppress(ModelError):
            return tried(form, columns)
        return None

    errors = []
    for form, own in _forms(known, data, target):
        for loose in readings(own, known.categories):
            columns = [as_integers(reading, own) for reading in loose]
            try:
                trial = tried(form, columns)
            except ModelError as error:
                errors.append(f"{error}".removesuffix("."))
                continue
            # Floats take gaps and fractions, so they are better wherever the model is indifferent.
            columns = loose if trial.agrees(quietly(form, loose)) else columns
            for left_out in columns if form == "frame" and len(columns) <= _MOST_LEFT_OUT else ():
                fewer = [reading for reading in columns if reading is not left_out]
                columns = fewer if fewer and trial.agrees(quietly(form, fewer)) else columns
            return tried(form, columns)
    raise UsageError(
        f"The model's `predict` fails on the data ({errors[0]}). Give --data just as the model "
        "takes it, and name any column of answers with --target."
    )


def _forms(known: Facts, data: Data, target: str | None) -> Iterator[tuple[Form, Data]]:
    """What the model may take, each with the data's columns for it."""
    if known.names is not None:
        names = data.names_for(known.names, None, target)
        # A column that its pipeline drops need not be there.
        present = [name for name in names if find_column(name, data.table.columns)]
        yield "frame", data.under(data.headings(present or names, target))
        return
    offered = [name for name in data.table.columns if name not in (target, data.table.index)]
    names = data.names_for(None, known.width, target) if known.width else offered
    own = data.under(data.headings(names, target))
    forms: tuple[Form, Form] = ("array", "frame") if known.width else ("frame", "array")
    yield from ((form, own) for form in forms)
    with suppress(UsageError):
        yield "texts", data.under(data.headings(data.names_for(None, None, target), target))
