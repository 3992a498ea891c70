"""An uncompiled model: how it is stored, and a scorer with the compiled one's interface."""

import math
import pickle
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fitserve.errors import InvalidInput, Problem
from fitserve.pickles.calls import Rows, Series, call_each
from fitserve.pickles.process import ModelError, ModelProcess
from fitserve.schema.columns import Column, Schema
from fitserve.scoring.decision import Decision
from fitserve.scoring.scorer import Explanation
from fitserve.scoring.steps import Columns, Floats, Integers, Record

PICKLE_FILE = "model.pickle"
CALLING_FILE = "calling.json"

CHUNK_ROWS = 5_000
TOLERANCE = 1e-5
_CALL_SECONDS, _ROW_SECONDS = 30.0, 0.1
_FAILS = "The model fails on many of these rows. Send one alone to see whether it is among them."

Value = bool | int | float | str


def timeout_for(rows: int) -> float:
    """The seconds after which a model that was given so many rows is taken to hang."""
    return _CALL_SECONDS + _ROW_SECONDS * rows


class Input(Record):
    """What one column of the schema is to the model.

    As a `dtype`, `text` and `date` are whichever type pandas reads them as.
    """

    dtype: str
    levels: tuple[Value, ...] | None = Field(None, description="What each code stands for.")
    categories: tuple[Value, ...] | None = Field(None, description="Those of a pandas categorical.")
    date_format: str | None = Field(None, description="How a date is written, if it is a text.")
    gaps: tuple[str, ...] = Field((), description="The texts that it takes as NaN.")

    def series(self, column: Column, values: NDArray[Any]) -> Series:
        if self.levels is not None:
            table = np.array([*self.levels, math.nan, math.nan], dtype=object)
            values = table[np.nan_to_num(values, nan=-1).astype(np.intp)]
        elif column.type == "date":
            seconds = np.rint(np.nan_to_num(values) * 86400).astype("datetime64[s]")
            values = np.where(np.isnan(values), "NaT", seconds.astype(str))
        elif self.dtype == "int64":
            values = np.nan_to_num(values).astype(np.int64)
        cells = values.tolist()
        if form := self.date_format:
            cells = [
                math.nan if cell == "NaT" else f"{datetime.fromisoformat(cell):{form}}"
                for cell in cells
            ]
        if self.gaps:
            cells = [math.nan if cell in self.gaps else cell for cell in cells]
        categories = None if self.categories is None else [*self.categories]
        return Series(column.name, self.dtype, cells, categories)


class Calling(Record):
    """How the pickled object is called. `form` is a pandas frame, NumPy array or list of texts.

    `predict` gives the `classes`, which are in the manifest's order. If it `has_probabilities`,
    `predict_proba` is called too.
    """

    form: Literal["frame", "array", "texts"]
    inputs: tuple[Input, ...]
    classes: tuple[Value, ...] | None = None
    has_probabilities: bool = False
    python: str | None = Field(None, description="The Python that opens it, if not the server's.")
    tolerance: float = Field(TOLERANCE, gt=0, le=1e-3, description="For its probes.")

    def rows(self, schema: Schema, columns: Columns) -> Rows:
        parts = zip(self.inputs, schema.columns, columns, strict=True)
        return Rows(self.form, [own.series(column, values) for own, column, values in parts])


class UncompiledScorer:
    """Asks the model's own `predict`. A row on which that raises has answers that are NaN.

    `decision` is the rule that describes `predict`. Any other is applied to the probabilities.
    """

    work = math.inf
    sentence_model = None
    unexplained: str | None = "It is uncompiled, so fitserve cannot see inside it."
    lacks_shap: str | None = None

    def __init__(
        self, schema: Schema, calling: Calling, process: ModelProcess, decision: Decision
    ) -> None:
        self._schema, self._calling, self._process = schema, calling, process
        self._decision = decision
        self._positions = {label: at for at, label in enumerate(calling.classes or ())}
        self.has_probabilities, self.tolerance = calling.has_probabilities, calling.tolerance

    @classmethod
    def from_files(
        cls, files: Mapping[str, bytes], schema: Schema, decision: Decision
    ) -> "UncompiledScorer":
        """This runs any code in the pickle."""
        calling = Calling.model_validate_json(files[CALLING_FILE])
        process = ModelProcess(calling.python, pickle.loads, files[PICKLE_FILE])
        return cls(schema, calling, process, decision)

    def predict(self, columns: Columns, decision: Decision) -> tuple[Floats, Integers]:
        size = len(columns[0])
        answers = np.full((size, len(self._positions) or 1), np.nan)
        classes = np.zeros(size, dtype=np.intp)
        asked = self._answerable(columns)
        for start in range(0, len(asked), CHUNK_ROWS):
            self._fill(columns, asked[start : start + CHUNK_ROWS], answers, classes)
        if self.has_probabilities and decision.threshold not in (None, self._decision.threshold):
            classes = decision.many(answers)
        return answers, classes

    def predict_one(self, values: Sequence[Any], decision: Decision) -> tuple[list[float], int]:
        pairs = zip(values, self._schema.columns, strict=True)
        answers, classes = self.predict([np.array([x], own.dtype) for x, own in pairs], decision)
        return answers[0].tolist(), int(classes[0])

    def one(self, values: Sequence[Any]) -> list[float]:
        return self.predict_one(values, self._decision)[0]

    def many(self, columns: Columns) -> Floats:
        try:
            return self.predict(columns, self._decision)[0]
        except InvalidInput:
            # A report makes up rows, and the model may fail on all of them.
            return np.full((len(columns[0]), len(self._positions) or 1), np.nan)

    def explaining_work(self, shap: bool) -> float:
        return self.work

    def explain(
        self,
        columns: Columns,
        predicted: Sequence[int] | Integers,
        shap: bool = False,
        words: bool = True,
    ) -> Explanation:
        raise ValueError(self.unexplained)

    def _answerable(self, columns: Columns) -> Integers:
        """The rows with no missing value that the model cannot take. A refused value is one."""
        whole = np.ones(len(columns[0]), dtype=np.bool_)
        for column, values in zip(self._schema.columns, columns, strict=True):
            if not column.fillable and column.type != "text":
                whole &= column.filled(values)
        return np.flatnonzero(whole)

    def _fill(self, columns: Columns, asked: Integers, answers: Floats, classes: Integers) -> None:
        methods = ["predict", *["predict_proba"] * self.has_probabilities]
        rows = self._calling.rows(self._schema, [column[asked] for column in columns])
        try:
            found = self._process.ask(call_each, methods, rows, timeout=timeout_for(len(asked)))
        except ModelError:
            # Its message may quote the training data.
            raise InvalidInput([Problem(_FAILS, "model_error")]) from None
        for row, label, *chances in zip(asked.tolist(), *found, strict=True):
            if not self._positions:
                answers[row] = label if isinstance(label, int | float) else math.nan
            elif isinstance(label, Value) and label in self._positions:
                classes[row] = at = self._positions[label]
                answers[row] = chances[0] if chances else np.arange(answers.shape[1]) == at
