"""Reads a target of several labels a row, and asks when one looks like that."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import CannotTrain, Choice, ChoiceRequired, listed, quoted
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.schema.spellings import category_names, folded
from fitserve.tables.columns import TableColumn
from fitserve.tables.delimited import is_history
from fitserve.tables.table import Table
from fitserve.tasks import Multilabel, Task
from fitserve.tasks.metrics import Floats, Scored
from fitserve.tasks.multilabel import is_list
from fitserve.training.dataset import MIN_ROWS, Positions, Target, value_codes
from fitserve.training.recipe.sections import Recipe

MAX_LABELS = 2_000
_PROBED_CLASSES = 8
_MOST_NAMED = 30
_OTHER_SEPARATORS = {";": "semicolons", "|": "'|'", "\n": "line breaks"}
_ALSO_IN_LABELS = {"/": "'/'", " ": "spaces"}
_NUMBERED = re.compile(r"(0|[1-9][0-9]{0,3})(?:\.(0|[1-9][0-9]{0,3}))?")
_FEWEST_PAIRS, _FEWEST_SORTED_PAIRS = 80, 15
"""With fewer different cells, decimals could pass for pairs of labels by chance."""


@dataclass(frozen=True, kw_only=True)
class LabelSets(Target):
    """`truth` has a column for each of `classes`."""

    unlearnt: Floats
    """How many more labels each row has, which are too rare to be among those."""

    @property
    def task(self) -> Task:
        return Multilabel(self.classes or ())

    @property
    def single(self) -> Target:
        """Each row's rarest label, with the labels merged into a few classes."""
        truth = value_codes(value_codes(self.strata) % _PROBED_CLASSES)
        return Target(self.name, truth, tuple(map(str, range(truth.max() + 1))))

    def take(self, rows: Positions) -> Target:
        return replace(super().take(rows), unlearnt=self.unlearnt[rows])  # type: ignore[call-arg]

    def scored(self, answers: Floats) -> Scored:
        return replace(super().scored(answers), unlearnt=self.unlearnt)


def rows_with_answers(table: Table, cells: TableColumn) -> NDArray[np.bool_]:
    """An empty cell means no labels, but in an export of the prediction log it means no outcome."""
    return cells.filled | (not is_history([*table.columns]))


def read_labels(table: Table, recipe: Recipe) -> tuple[Target, list[Finding]]:
    """Spellings that differ by case or spaces are one label."""
    name, cells = recipe.target, table.columns[recipe.target]
    if len(cells) < MIN_ROWS:
        raise CannotTrain(f"Too few rows: {len(cells)}, and training needs {MIN_ROWS}. Add rows.")
    _check_separator(name, cells.counts)
    spelt = Multilabel().reader(recipe.labels, recipe.data.gaps)
    names = {cell: spelt.names(cell) for cell in cells.counts}
    usual = category_names(_sizes(names, cells.counts))
    sizes = _sizes({cell: [usual[n] for n in own] for cell, own in names.items()}, cells.counts)
    labels = tuple(sorted(label for label, size in sizes.items() if size >= FEWEST_ROWS))
    if not 2 <= len(labels) <= MAX_LABELS or min(map(sizes.__getitem__, labels)) == len(cells):
        raise CannotTrain(
            f"The target {quoted(name)} has {len(labels):,} labels with {FEWEST_ROWS} rows or "
            f"more. --multilabel takes 2 to {MAX_LABELS:,}, and not the same ones in every row. "
            "Check that it is the column to predict, and that commas part its labels."
        )
    reader, distinct = Multilabel(labels).reader(recipe.labels, recipe.data.gaps), [*names, None]
    truth, unlearnt = reader.read(distinct).astype(bool), reader.unlearnt(distinct)
    target = LabelSets(name, truth[cells.codes], labels, unlearnt=unlearnt[cells.codes])
    if not (rare := [label for label, size in sizes.most_common() if size < FEWEST_ROWS]):
        return target, []
    # So few rows may be one person's, so only the data's owner is told the names.
    message = (
        f"Labels with fewer than {FEWEST_ROWS} rows are too rare to learn. The model never gives "
        f"them, and its scores count them as missed. {quoted(name)} has {len(rare):,}"
    )
    detail = f"{message}: {listed(rare, _MOST_NAMED)}. Add rows, or mend any slips."
    return target, [Finding("rare_labels", f"{message}.", name, detail=detail)]


def _sizes(labels: Mapping[str, list[str]], rows: Mapping[str, int]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for cell, own in labels.items():
        sizes.update(dict.fromkeys(own, rows[cell]))
    return sizes


def _check_separator(name: str, cells: Mapping[str, int]) -> None:
    """Or each combination would silently become a label."""
    has_commas = any("," in cell for cell in cells)
    for sign, called in (_OTHER_SEPARATORS | ({} if has_commas else _ALSO_IN_LABELS)).items():
        if holds_labels(cells, sign):
            raise CannotTrain(
                f"The labels in {quoted(name)} seem to be separated by {called}. Use commas, "
                """or write each row's as a list, such as ["card", "late fee"]."""
            )


def ask_if_labels(table: Table, recipe: Recipe) -> None:
    """A saved recipe names its task, and so is never asked."""
    if recipe.multilabel is not None or recipe.task:
        return
    name, cells = recipe.target, table.columns[recipe.target]
    if written := cells.words:
        if all(word.replace(",", "").isdecimal() for word in written):
            # Beside 3,10,27, the cell 3,10 was no number with a decimal comma.
            written = Counter({cell.replace(".", ","): rows for cell, rows in cells.counts.items()})
        is_likely = any(holds_labels(written, sign) for sign in (",", *_OTHER_SEPARATORS))
        otherwise = "One class, which is the whole cell"
    else:
        had_commas = any(note.code == "respelt" and note.column == name for note in table.notes)
        is_likely = had_commas and are_numbered_pairs(cells.counts)
        otherwise = "A number with a decimal comma"
    if is_likely:
        raise ChoiceRequired(
            f"{quoted(name)} seems to hold several labels a row, in {cells.distinct:,} "
            "combinations. What is the model to predict?",
            [
                Choice("Any number of labels, each on its own", {"multilabel": True}),
                Choice(otherwise, {"multilabel": False}),
            ],
        )


def are_numbered_pairs(numbers: Iterable[str]) -> bool:
    """Whether what was read as 3.17 was two labels. Few different cells cannot show that.

    Labels draw on one set of numbers for both places, and are never 3,3 or 3,05. Decimals are that
    about once in ten, and their digits pass their whole part about once in two.
    """
    pairs = []
    for number in numbers:
        if not (found := _NUMBERED.fullmatch(number)) or found[1] == found[2]:
            return False
        pairs += [(int(found[1]), int(found[2]))] if found[2] else []
    firsts, seconds = {first for first, _ in pairs}, {second for _, second in pairs}
    are_sorted = all(first < second for first, second in pairs)
    has_enough = len(pairs) >= (_FEWEST_SORTED_PAIRS if are_sorted else _FEWEST_PAIRS)
    return has_enough and len(firsts & seconds) > len(firsts | seconds) / 2


def holds_labels(cells: Mapping[str, int], separator: str = ",") -> bool:
    """Whether most cells are lists, or most of what stands beside a separator moves about.

    A label comes first in one cell and later in another, or last and earlier. The parts of
    'Portland, OR' keep their places, and those of a sentence do not come again.
    """
    lists = sum(rows for cell, rows in cells.items() if is_list(cell))
    if lists > sum(cells.values()) / 2:
        return separator == ","
    if not any(separator in cell for cell in cells):
        return False
    parts = {cell: [*filter(None, map(folded, cell.split(separator)))] for cell in cells}
    every = [*parts.values()]
    firsts, later = {p for own in every for p in own[:1]}, {p for own in every for p in own[1:]}
    lasts, earlier = {p for own in every for p in own[-1:]}, {p for own in every for p in own[:-1]}
    several = {cell: own for cell, own in parts.items() if own[1:]}
    sizes = _sizes(several, cells)
    moving = sum(sizes[part] for part in (firsts & later) | (lasts & earlier))
    return moving > max(sizes.total() / 2, FEWEST_ROWS)
