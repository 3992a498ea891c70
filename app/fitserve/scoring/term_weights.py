"""Multiplies a text's terms by a matrix, with the same bits for a row alone or in a batch."""

from ctypes import c_double

import numpy as np

from fitserve.scoring import kernels
from fitserve.scoring.steps import Floats, Integers
from fitserve.scoring.text import Terms


class TermWeights:
    """`weights` is (outputs, terms), with a column for every term of the text's vocabulary."""

    def __init__(self, weights: Floats) -> None:
        self.by_term = np.ascontiguousarray(weights.T, dtype=np.float64)
        self._weights = kernels.Struct(by_term=self.by_term, outputs=len(weights))
        self._new_sums = c_double * len(weights)

    def one(self, terms: Integers, values: Floats) -> list[float]:
        """The outputs for one row's terms."""
        sums = self._new_sums()
        kernels.row.dot_terms(
            self._weights, None, terms.tobytes(), values.tobytes(), len(terms), sums
        )
        return sums[:]

    def many(self, found: Terms, rows: int) -> Floats:
        """The outputs as (rows, outputs)."""
        sums = np.zeros((rows, self.by_term.shape[1]))
        kernels.batch.dot_terms(
            self._weights, found.rows.ctypes.data, found.terms, found.values, len(found.terms), sums
        )
        return sums
