"""`fitserve.load`: a model in the caller's own process, under the server's rules."""

import os
from itertools import chain
from typing import Any, Literal

from fitserve.errors import InvalidInput
from fitserve.frames import frame_columns, is_frame, results_frame
from fitserve.serving.model import Model, Operation, Options
from fitserve.store.description import describe
from fitserve.store.folder import ModelFolder

Missing = Literal["fill"] | None


class LocalModel:
    """One version. A dict gives a dict, a list a list, and a frame a frame with the same index."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.name, self.version = model.name, model.version

    def __repr__(self) -> str:
        return f"<fitserve model {self.name!r}, version {self.version}>"

    @property
    def description(self) -> dict[str, Any]:
        return describe(self.name, self.version, self._model.manifest)

    def predict(self, rows: Any, *, threshold: float | None = None, missing: Missing = None) -> Any:
        return self._answer("predict", rows, Options.read(threshold, missing))

    def predict_proba(
        self, rows: Any, *, threshold: float | None = None, missing: Missing = None
    ) -> Any:
        return self._answer("predict_proba", rows, Options.read(threshold, missing))

    def explain(self, rows: Any, *, threshold: float | None = None, missing: Missing = None) -> Any:
        return self._answer("explain", rows, Options.read(threshold, missing))

    def _answer(self, operation: Operation, rows: Any, options: Options) -> Any:
        model, validator = self._model, self._model.validator
        model.check(operation, options.threshold)
        if isinstance(rows, list | tuple):
            batch = validator.records(rows, options.fill)
        elif is_frame(rows):
            batch = validator.columns(frame_columns(rows, validator.schema.names), options.fill)
        else:
            return model.answer_one(rows, operation, options)[0]
        scored = model.score(batch, options.threshold)
        if scored.problems:
            raise InvalidInput(scored.problems)
        results = list(chain.from_iterable(model.results(scored, operation)))
        return results_frame(results, rows.index) if is_frame(rows) else results


def load(
    name: str, models: str | os.PathLike[str] = "models", version: int | None = None
) -> LocalModel:
    """Open a model's live version, or the one named. No pickle is read."""
    return LocalModel(Model(ModelFolder(models).open(name, version)))
