"""Reads what a file holds beside a model's inputs: the labels, and columns such as the groups."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from fitserve.batch.chunks import find_columns, number_reader
from fitserve.errors import BadTable, UsageError, quoted, shortened, suggestion
from fitserve.evaluation.comparison import are_comparable, with_shared_classes
from fitserve.monitoring.actuals import label_reader
from fitserve.monitoring.subject import Subject
from fitserve.schema.cells import Coded, coded
from fitserve.schema.spellings import find_column
from fitserve.tables import arrays
from fitserve.tables.cells import as_text
from fitserve.tables.decimals import PlainNumbers
from fitserve.tables.delimited import is_history
from fitserve.tables.numbers import sign_of
from fitserve.tables.source import Chunk, Source
from fitserve.tasks import Regression
from fitserve.tasks.metrics import Floats, Integers


class LabelledFile:
    """`target` is None if the file has no labels for these versions.

    `left_out` counts rows by reason: `refused`, `unlabelled` or `unknown_label`. For each reason,
    `first` says where its first row is, and why. Where a row has several labels, `unlearnt` counts
    those that no version can give.
    """

    def __init__(self, source: Source, models: Sequence[Subject], target: str | None) -> None:
        self.source = source
        _check_comparable(models)
        self.tasks = with_shared_classes([model.manifest.task for model in models])
        self.task = self.tasks[0]
        self.target = self.column(target) if target else self._own_target(models)
        self.left_out: Counter[str] = Counter()
        self.first: dict[str, str] = {}
        self.unlearnt = 0
        self.reader = label_reader(self.task, models)
        self._is_history = is_history(source.headings)
        self._unit = models[0].manifest.target_unit
        self._numbers = number_reader(source, models[0].manifest)

    def column(self, name: str) -> str:
        """The column that a user means."""
        if (found := find_column(name, self.source.names)) is None:
            advice = suggestion(name, self.source.names)
            raise UsageError(f"Column {quoted(name)} is not in {self.source.title}. {advice}")
        return found

    def cells(self, chunk: Chunk, name: str) -> Coded:
        """Each cell's text, without stray spaces. A missing value is empty."""
        texts = arrays.texts_of(chunk.columns[self.source.names.index(name)])
        return arrays.distinct(pc.utf8_trim_whitespace(texts.fill_null("")))

    def labels(self, chunk: Chunk, rows: Integers) -> tuple[Integers, Coded]:
        """Those of `rows` that have a label, and their cells. The others are left out."""
        assert self.target
        cells = (self._plain_numbers if self.task.has_distances else self.cells)(chunk, self.target)
        cells = cells[rows].used()
        is_read = self.reader.can_read([*cells.values])
        if self._is_history:  # There, an empty cell is no outcome, and never an empty list.
            is_read &= np.array([*map(bool, cells.values)], bool)
        pairs = zip(cells.values, is_read.tolist(), strict=True)
        lacking = [not read and (not cell or self.reader.is_missing(cell)) for cell, read in pairs]
        is_read, is_missing = is_read[cells.codes], np.array(lacking, bool)[cells.codes]
        self.leave_out(chunk, rows[is_missing], "unlabelled", "It has no label.")
        if len(unknown := np.flatnonzero(~is_read & ~is_missing)):
            cause = f"{quoted(cells[unknown[0]])} is not {self.task.expected}."
            self.leave_out(chunk, rows[unknown], "unknown_label", cause)
        kept = np.flatnonzero(is_read)
        cells = cells[kept].used()
        if (unlearnt := self.reader.unlearnt([*cells.values])) is not None:
            self.unlearnt += int(unlearnt[cells.codes].sum())
        return rows[kept], cells

    def weights(self, chunk: Chunk, name: str) -> Floats:
        """How much each row counts. A row that could not be read may have NaN."""
        cells = self._plain_numbers(chunk, name)
        weights: Floats = Regression().reader().read([*cells.values])[cells.codes]
        for row in np.flatnonzero(~(weights >= 0)).tolist():
            if row not in chunk.faults:
                given = quoted(cells[row]) if cells[row] else "missing"
                raise BadTable(
                    f"The weight {quoted(name)} is {given} at {self.source.unit} "
                    f"{chunk.lines[row]}. It must be a number that is 0 or more. "
                    "Mend or remove such rows."
                )
        return weights

    def leave_out(
        self, chunk: Chunk, rows: Sequence[int] | Integers, reason: str, cause: str
    ) -> None:
        """`cause` is that of the first of these rows."""
        if len(rows):
            self.left_out[reason] += len(rows)
            place = f"{self.source.unit} {chunk.lines[rows[0]]}"
            self.first.setdefault(reason, f"{place}: {shortened(cause, 300)}")

    def _plain_numbers(self, chunk: Chunk, name: str) -> Coded:
        written = chunk.columns[self.source.names.index(name)]
        if arrays.is_numeric(written) and name not in self.source.currencies:
            return arrays.distinct(arrays.texts_of(written).fill_null(""))
        if (bare := PlainNumbers.of(written)) and self._numbers.agrees(name, bare):
            return arrays.distinct(bare.texts.fill_null(""))
        plain, written = {}, arrays.values_of(written)
        texts = {cell for cell in written if isinstance(cell, str)}
        for text, number in self._numbers.respell(name, texts).items():
            if isinstance(number, BadTable):
                raise BadTable(f"Column {quoted(name)}: {number}")
            plain[text] = number
        prices = self.source.prices(name, chunk.lines, written)
        signs = {sign: f"{written[row]} {sign}" for row, sign in prices.items()}
        for sign, text in (signs | {sign_of(text): text for text in plain}).items():
            if name == self.target and self._unit and sign not in ("", self._unit):
                raise BadTable(
                    f"Column {quoted(name)}: {quoted(text)} is not in {self._unit}, as training's "
                    "values were. Convert it."
                )
        return coded([plain.get(c, c) if isinstance(c, str) else as_text(c) for c in written])

    def _own_target(self, models: Sequence[Subject]) -> str | None:
        for manifest in (model.manifest for model in models):
            if manifest.target and (name := find_column(manifest.target, self.source.names)):
                # With no header and no labels, a feature may stand where the target stood.
                features = find_columns(self.source, manifest).values()
                return None if self.source.names.index(name) in features else name
        return None


def _check_comparable(models: Sequence[Subject]) -> None:
    first = models[0]
    for model in models[1:]:
        if not are_comparable(first.manifest, model.manifest):
            raise UsageError(
                f"Versions {first.version} and {model.version} differ in their target or classes, "
                "so they cannot be compared. Evaluate each alone."
            )
