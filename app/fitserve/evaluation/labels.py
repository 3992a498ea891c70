"""Reads true answers, as a file or a caller spells them, in a model's own terms."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fitserve.evaluation.metrics import Floats
from fitserve.schema.missing import NO_VALUE
from fitserve.schema.spellings import NUMBER, category_key
from fitserve.store.manifest import Label

_LARGEST = 1e100
"""Past this, a sum of squares may overflow."""


class LabelReader:
    """With no `classes`, labels are numbers. `renamed` and `gaps` are those of the recipe."""

    def __init__(
        self,
        classes: Sequence[Label] | None,
        renamed: Mapping[str, Label] | None = None,
        gaps: Iterable[str] = (),
    ) -> None:
        labels = list(enumerate(classes or ()))
        self._exact = {str(label): index for index, label in labels}
        self._alike = {str(int(label)): index for index, label in labels if type(label) is bool}
        self._alike |= {category_key(text): index for text, index in self._exact.items()}
        self._renamed = {category_key(old): str(new) for old, new in (renamed or {}).items()}
        self._gaps = set(map(category_key, gaps))

    def read(self, cells: Sequence[str | None]) -> Floats:
        """Each cell's class index or value. NaN for one that is neither."""
        values = {cell: self._value((cell or "").strip()) for cell in set(cells)}
        return np.array([values[cell] for cell in cells], dtype=np.float64)

    def is_missing(self, cell: str | None) -> bool:
        """Whether a cell that `read` gave nothing for is empty, as opposed to unknown."""
        key = category_key(cell or "")
        return key in NO_VALUE or key in self._gaps

    def _value(self, text: str) -> float:
        if self._exact:
            text = self._renamed.get(category_key(text), text)
            return self._exact.get(text, self._alike.get(category_key(text), math.nan))
        if not NUMBER.fullmatch(text) or (self._gaps and self.is_missing(text)):
            return math.nan
        return float(text) if abs(float(text)) < _LARGEST else math.nan
