"""`fitserve.load`: a model in the caller's own process, under the server's rules."""

import html
import os
from importlib import import_module
from itertools import chain
from typing import Any, Unpack

from fitserve.frames import (
    as_arrow,
    frame_like,
    is_frame,
    is_pandas,
    not_rows,
    plain_values,
    select_columns,
    uncollected,
)
from fitserve.keywords import Keywords
from fitserve.serving.model import Model
from fitserve.serving.request import (
    NO_OPTIONS,
    Columns,
    Operation,
    Options,
    Record,
    Records,
    Request,
    Rows,
)
from fitserve.serving.results import lone_result, results
from fitserve.serving.service import Service
from fitserve.serving.tabular import frame_columns
from fitserve.store.folder import ModelFolder
from fitserve.store.version import read_report


class LocalModel:
    """One version. A dict gives a dict, a list a list, and a frame a frame of the same kind."""

    def __init__(self, model: Model) -> None:
        self._model, self._service = model, Service(lambda request: model)
        self.name, self.version = model.name, model.version
        self._is_numbered = any(map(str.isdecimal, model.schema.names))

    def __repr__(self) -> str:
        return f"<fitserve model {self.name!r}, version {self.version}>"

    def _repr_html_(self) -> str | None:
        """The report, for Jupyter. The frame keeps its styles in, and lets no script run."""
        if (report := read_report(self._model.path)) is None:
            return None
        page = html.escape(report)
        style = "width: 100%; height: 640px; border: 0; resize: vertical"
        return f'<iframe sandbox="" title="Model report" style="{style}" srcdoc="{page}"></iframe>'

    @property
    def description(self) -> dict[str, Any]:
        return self._model.description()

    def predict(self, rows: Any, **options: Unpack[Keywords]) -> Any:
        return self._answer("predict", rows, options)

    def predict_proba(self, rows: Any, **options: Unpack[Keywords]) -> Any:
        return self._answer("predict_proba", rows, options)

    def explain(self, rows: Any, **options: Unpack[Keywords]) -> Any:
        return self._answer("explain", rows, options)

    def _answer(self, operation: Operation, rows: Any, keywords: Keywords) -> Any:
        options = Options.read(**keywords) if keywords else NO_OPTIONS
        given: Rows
        if isinstance(rows, dict):
            given = Record(_named(rows) if self._is_numbered else rows)
        elif isinstance(rows, list | tuple):
            given = Records([*map(_named, rows)] if self._is_numbered else rows)
        elif is_frame(rows):
            with uncollected():
                return self._answer_frame(operation, rows, options, keywords)
        else:
            raise not_rows(rows)
        prediction = self._service.predict(Request(given, operation, options))
        if type(given) is Record:
            return lone_result(prediction)
        return list(chain.from_iterable(results(prediction)))

    def _answer_frame(
        self, operation: Operation, frame: Any, options: Options, keywords: Keywords
    ) -> Any:
        from fitserve.arrow import cells_of, to_arrow

        cells, schema = {}, self._model.schema
        for name, column in select_columns(frame, schema.names, schema.ignored).items():
            array = as_arrow(column)
            cells[name] = plain_values(column) if array is None else cells_of(array)
        prediction = self._service.predict(Request(Columns(cells), operation, options))
        columns = frame_columns(prediction, as_objects=is_pandas(frame))
        for name, own in columns.items():
            if not isinstance(own, list):
                columns[name] = import_module("pyarrow").array(to_arrow(own))
        return frame_like(frame, columns, keywords)


def _named(row: Any) -> Any:
    """pandas keys a row by integers where its frame's columns have no names."""
    return {str(key): value for key, value in row.items()} if isinstance(row, dict) else row


def load(
    name: str,
    models: str | os.PathLike[str] = "models",
    version: int | None = None,
    *,
    trust_pickles: bool = False,
) -> LocalModel:
    """Open a model's live version, or the one named. An uncompiled one needs `trust_pickles`."""
    return LocalModel(Model(ModelFolder(models, trust_pickles).open(name, version)))
