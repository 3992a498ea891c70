"""The head of Gaussian naive Bayes."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import Field

from fitserve.scoring.graph import picker
from fitserve.scoring.heads import Head
from fitserve.scoring.steps import Array, Batch, Context, Credits, Floats, Integers, RowStep, Runner


class Gaussians(Head):
    """Each output is its bias less half the sum of `(x - centres)² / variances`."""

    kind: Literal["gaussians"] = "gaussians"
    bias: Array = Field(description="(outputs,)")
    centres: Array = Field(description="(outputs, numbers)")
    variances: Array = Field(description="(outputs, numbers)")
    means: Array = Field(description="(numbers,), over the training rows.")

    @property
    def cells(self) -> int:
        return self.centres.size

    @property
    def work(self) -> float:
        return 0.004 * self.cells

    def fits(self, numbers: int, terms: int) -> bool:
        shapes = {self.centres.shape, self.variances.shape, (*self.bias.shape, *self.means.shape)}
        return not terms and shapes == {(len(self.bias), numbers)}

    def baseline(self) -> Floats:
        return self._outputs(self.means)

    def moved(self, positions: Integers, size: int) -> Self:
        return self

    def centred(self, means: Callable[[], Floats]) -> Self:
        return self.model_copy(update={"means": means()})

    def prepare(self, context: Context) -> Runner:
        return self

    def one(self, *at: int) -> RowStep:
        pick, outputs = picker(at), np.errstate(all="ignore")(self._outputs)
        return lambda row: outputs(np.array(pick(row))).tolist()

    def run(self, batch: Batch) -> Floats:
        return self._outputs(batch.matrix(self.sources))

    def explain(self, batch: Batch, baselines: Batch, credit: Floats) -> Credits:
        changes = self._squares(self.means) - self._squares(batch.matrix(self.sources))
        return zip(self.sources, np.vecmat(credit, changes).T / 2, strict=True)

    def _squares(self, x: Floats) -> Floats:
        squares: Floats = np.square(x[..., None, :] - self.centres) / self.variances
        return squares

    def _outputs(self, x: Floats) -> Floats:
        outputs: Floats = self.bias - self._squares(x).sum(axis=-1) / 2
        return outputs
