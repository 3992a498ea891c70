"""The prediction service. Every route and protocol calls it, and so gets its limits and metrics."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitserve.errors import InvalidInput, TooLarge
from fitserve.schema.validator import Batch, Cells
from fitserve.serving.catalog import Catalog
from fitserve.serving.metrics import Metrics
from fitserve.serving.model import Model, Operation, Options, Result, Scored
from fitserve.settings import Settings
from fitserve.store.examples import ExampleFolder
from fitserve.store.folder import ModelFolder

_MOST_CELLS = 5_000_000


class Service:
    """Take a model from `catalog` once, and the whole request is answered by that version."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = metrics = Metrics()
        self.draining = False
        folder = ExampleFolder() if settings.examples else ModelFolder(settings.models)
        self.catalog = Catalog(
            folder,
            lambda name, version: Model(
                folder.open(name, version, settings.word_cache), settings.max_text
            ),
            settings.default_model,
            on_failure=lambda name, kind: metrics.reload_failures(name, kind).inc(),
        )

    def row(self, model: Model, record: Any, operation: Operation, options: Options) -> Result:
        """The answer to one record, by the way that is quickest for one."""
        try:
            body, chosen, remarks = model.answer_one(record, operation, options)
        except InvalidInput as error:
            self._count_refusal(model, error)
            raise
        self._count_rows(model, chosen, 1)
        for name, remark in remarks.items():
            if remark.kind == "out_of_range":
                self.metrics.out_of_range(model.name, name).inc()
        return body

    def records(self, model: Model, records: Sequence[Any], options: Options) -> Scored:
        """Score rows that are keyed by column name."""
        return self._score(model, model.validator.records, records, len(records), options)

    def positional(self, model: Model, rows: Cells, options: Options) -> Scored:
        """Score rows, or a matrix, with the values in training order."""
        return self._score(model, model.validator.positional, rows, len(rows), options)

    def columns(self, model: Model, columns: Mapping[str, Cells], options: Options) -> Scored:
        """Score named columns, each a list or a flat array."""
        size = max(map(len, columns.values()), default=0)
        return self._score(model, model.validator.columns, columns, size, options)

    def check_size(self, rows: int) -> None:
        if rows > self.settings.max_rows:
            raise TooLarge(
                f"The request has {rows:,} rows, and the limit is {self.settings.max_rows:,}. "
                "Send them in several requests."
            )

    def _score(
        self,
        model: Model,
        validate: Callable[[Any, bool], Batch],
        rows: Any,
        size: int,
        options: Options,
    ) -> Scored:
        self.check_size(size)
        # Absent fields cost a request nothing, so its size does not bound a wide model's work.
        most = max(_MOST_CELLS, self.settings.max_body // 2) // len(model.manifest.inputs.columns)
        if size > most:
            raise TooLarge(f"Model {model.name!r} takes at most {most:,} rows in one request.")
        try:
            scored = model.score(validate(rows, options.fill), options.threshold)
            if scored.problems:
                raise InvalidInput(scored.problems)
        except InvalidInput as error:
            self._count_refusal(model, error)
            raise
        for chosen, count in enumerate(np.bincount(scored.chosen).tolist()):
            if count:
                self._count_rows(model, chosen, count)
        for name, count in scored.batch.out_of_range.items():
            self.metrics.out_of_range(model.name, name).inc(count)
        return scored

    def _count_rows(self, model: Model, chosen: int, count: int) -> None:
        label = model.class_names[chosen] if model.classes else ""
        self.metrics.predictions(model.name, model.version, label).inc(count)

    def _count_refusal(self, model: Model, error: InvalidInput) -> None:
        names = model.manifest.inputs.names
        for name in {problem.field if problem.field in names else "" for problem in error.problems}:
            self.metrics.refusals(model.name, name).inc()
