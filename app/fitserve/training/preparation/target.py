"""Reads the column to predict: which rows have a label, the task, and the classes."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.feature_extraction.text import HashingVectorizer

from fitserve.checks import Finding
from fitserve.errors import CannotTrain, UsageError, listed, quoted, suggestion
from fitserve.schema.spellings import (
    MISSING_SPELLINGS,
    NO_VALUE,
    category_key,
    category_names,
    measurement,
)
from fitserve.scoring.derivation import LARGEST
from fitserve.store.manifest import ModelCard
from fitserve.tables import arrays
from fitserve.tables.columns import TableColumn
from fitserve.tables.inference import TRUTH_PAIRS
from fitserve.tables.numbers import readings, unlike_units
from fitserve.tables.table import Table
from fitserve.tasks import Label, TaskName
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import MIN_CLASS_ROWS, MIN_ROWS, Target, TypedColumn
from fitserve.training.preparation.outliers import outlying_targets, sentinels
from fitserve.training.recipe.sections import Recipe
from fitserve.training.selection.columns import steps

MAX_CLASSES = 200
MOST_WHOLE_CLASSES = 20

_SHORT_CODE = re.compile("[A-Z]{2,4}")
_INTEGER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,14})(?:\.0*)?")
_USUAL_PAIRS = (*TRUTH_PAIRS, ("1", "-1"), ("positive", "negative"), ("pos", "neg"), ("+", "-"))
_FEWEST_COUNTS, _THIN_TAIL = 4, 0.01
_LIKE_A_COUNT = 0.92
"""The share of the rows that the distribution must account for."""
_MOST_ROWS, _MOST_COLUMNS, _BUCKETS = 10_000, 200, 32
_LEAST_SHARE = 0.1
"""Of the columns' variance. Less may come from a few patients with many rows each."""


def labelled_rows(cells: TableColumn) -> NDArray[np.bool_]:
    """Which rows have a label. Among words, 'none' is a label, as NA is among codes like EU."""
    has_numbers = len(cells.words) < cells.distinct
    if has_numbers and all(word.casefold() in NO_VALUE for word in cells.words):
        return ~np.isnan(cells.numbers)
    labels = {text for text in cells.counts if text.casefold() not in MISSING_SPELLINGS}
    codes = labels.isdisjoint({"YES", "NO"}) and all(map(_SHORT_CODE.fullmatch, labels))
    labels |= {"NA"} if labels and codes else set()
    return np.isin(cells.codes, np.flatnonzero([text in labels for text in cells.counts]))


def labelled_target(
    table: Table, recipe: Recipe, weights: Floats | None = None
) -> tuple[Table, Target, list[Finding]]:
    """The target, and the table without the rows in which that is an outlier."""
    target, notes = read_target(table, recipe.target, recipe.task, recipe.labels, weights)
    if recipe.keep_outliers or not target.task.has_distances:
        return table, target, notes
    rows, found = outlying_targets(table, target.name, target.truth)
    if not rows.any():
        return table, target, notes
    spellings = tuple(sorted(sentinels(table, target.name, target.truth, rows)))
    table = table.take(np.flatnonzero(~rows))
    target, notes = read_target(table, recipe.target, "regression", recipe.labels)
    return table, replace(target, sentinels=spellings), found + notes


def read_target(
    table: Table,
    name: str,
    task: TaskName | None,
    names: Mapping[str, Label],
    weights: Floats | None = None,
) -> tuple[Target, list[Finding]]:
    """The target of a table whose rows all have a label. `names` renames classes."""
    cells = table.columns[name]
    if len(cells) < MIN_ROWS:
        raise CannotTrain(
            f"Too few rows: {len(cells)} have a label in {quoted(name)}, and training needs at "
            f"least {MIN_ROWS}. Add rows."
        )
    is_coded = task is None and name in table.categorical
    task = "classification" if is_coded else task
    words = set(cells.words)
    if words and task != "classification":
        _check_not_numbers(table, name, words, is_asked=task == "regression")
    notes = []
    if is_coded and not words and cells.distinct > MOST_WHOLE_CLASSES:
        notes.append(
            f"{quoted(name)} is not stored as numbers, so its values were taken as classes. To "
            "predict it as a number, give --task regression."
        )
    if task is None and not words and not names:
        values = np.unique(cells.value_numbers)
        are_whole = not (values % 1).any()
        coded = arrays.is_text(cells.values) and arrays.matching(cells.values, "0[0-9]+").any()
        if len(values) > MOST_WHOLE_CLASSES or not are_whole:
            task = None if coded else "regression"
            few = len(values) <= min(MAX_CLASSES, len(cells) / 2)
            if task and few and are_whole:
                notes.append(
                    f"{quoted(name)} was taken for a regression. If its {len(values)} numbers name "
                    "classes, give --task classification."
                )
        elif not coded and _is_count(cells.value_numbers, np.bincount(cells.codes, weights)):
            task = "regression"
            notes.append(
                f"{quoted(name)} was taken for a count. If its {len(values)} numbers name classes, "
                "give --task classification."
            )
        elif len(values) > 2:
            notes.append(
                f"{quoted(name)} holds {len(values)} whole numbers, which were taken as classes. "
                "To predict it as a number, give --task regression."
            )
    if task == "regression":
        target = _numeric(name, cells, table.signs.get(name))
        return target, [Finding("target", note, name) for note in notes]
    labels = _labels(cells.counts, names)
    classes = tuple(sorted(set(labels.values())))
    position = {label: index for index, label in enumerate(classes)}
    truth = np.array([position[labels[cell]] for cell in cells.counts], dtype=np.intp)[cells.codes]
    hint = "" if words else " To predict it as a number, give --task regression."
    if words and all(map(measurement, words)):
        hint = f" To predict a number, write values such as {quoted(min(words))} with no unit."
    notes += _checked_sizes(name, classes, np.bincount(truth), hint)
    return Target(name, truth, classes), [Finding("target", note, name) for note in notes]


def _is_count(values: NDArray[np.float64], rows: NDArray[Any]) -> bool:
    """Whether few whole numbers start at 0 and tail off as a negative binomial's do."""
    shares = rows / rows.sum()
    if values.min() or len(values) < _FEWEST_COUNTS or shares[values.argmax()] > _THIN_TAIL:
        return False
    mean = shares @ values
    chance = min(mean / (shares @ (values - mean) ** 2), 0.999)
    expected = stats.nbinom.pmf(values, mean * chance / (1 - chance), chance)
    return bool(np.minimum(shares, expected).sum() > _LIKE_A_COUNT)


def _check_not_numbers(table: Table, name: str, words: set[str], is_asked: bool) -> None:
    """Refuse a target that is meant to hold numbers, and has words or more than one unit."""
    cells = table.columns[name]
    distinct = cells.counts
    figures = [*filter(readings, distinct)]
    unlike = unlike_units(figures)
    numbers = len(figures) if unlike else len(distinct) - len(words)
    if not is_asked and numbers <= max(MOST_WHOLE_CLASSES, len(distinct) - numbers):
        return
    if unlike:
        raise CannotTrain(
            f"The target {quoted(name)}, {table.place(cells.index(unlike[0]))}: {unlike[1]} Write "
            "it in one unit, or give --task classification."
        )
    row = int(np.isnan(cells.numbers).argmax())
    raise CannotTrain(
        f"The target {quoted(name)} holds {quoted(str(cells[row]))} at {table.place(row)}, which "
        "is not a number. Mend or empty that cell, or give --task classification."
    )


def _numeric(name: str, cells: TableColumn, sign: str | None) -> Target:
    truth = cells.numbers
    if truth.min() == truth.max():
        raise CannotTrain(
            f"The target {quoted(name)} is {cells[0]} in every row, so there is nothing to learn."
        )
    if np.abs(truth).max() > LARGEST:
        raise CannotTrain(f"The target {quoted(name)} holds numbers past {LARGEST:g}. Rescale it.")
    return Target(name, truth, unit=sign or None)


def _labels(counts: Counter[str], names: Mapping[str, Label]) -> dict[str, Label]:
    """Each spelling's class. Spellings that differ by case or spaces take the commonest one."""
    usual = category_names(counts)
    spellings = {*usual.values()}
    labels: dict[str, Label]
    if all(map(_INTEGER.fullmatch, spellings)):
        labels = {name: int(float(name)) for name in spellings}
    elif set(map(category_key, spellings)) <= {"true", "false"}:
        labels = {name: category_key(name) == "true" for name in spellings}
    else:
        labels = {name: name for name in spellings}
    by_key = {category_key(name): name for name in sorted(spellings)}
    for old, new in names.items():
        if (name := usual.get(old, by_key.get(category_key(old)))) is None:
            # A table of recorded outcomes holds the labels as the model gives them.
            if category_key(str(new)) in by_key:
                continue
            raise UsageError(
                f"[labels] renames {quoted(old)}, which no row has. "
                + suggestion(old, by_key.values())
            )
        labels[name] = new
    # scikit-learn takes classes of one type, and no fractions.
    if {type(label) for label in labels.values()} not in ({int}, {bool}):
        labels = {name: str(label) for name, label in labels.items()}
    return {cell: labels[name] for cell, name in usual.items()}


def _checked_sizes(
    name: str, classes: tuple[Label, ...], sizes: NDArray[np.intp], hint: str
) -> list[str]:
    """Refuse classes that cannot be learnt, and give a note on those that are merely small."""
    if len(classes) == 1:
        raise CannotTrain(
            f"The target {quoted(name)} has only one class, {quoted(str(classes[0]))}. "
            "Training needs rows of at least two."
        )
    if len(classes) > min(MAX_CLASSES, sizes.sum() / 2):
        raise CannotTrain(
            f"The target {quoted(name)} has {len(classes):,} different values in {sizes.sum():,} "
            f"rows. Training takes at most {MAX_CLASSES} classes, with two rows a class on "
            f"average. Check that it is the column to predict.{hint}"
        )
    small = [
        str(label) for label, size in zip(classes, sizes, strict=True) if size < MIN_CLASS_ROWS
    ]
    if len(classes) - len(small) < 2:
        raise CannotTrain(
            f"Too few rows of {listed(small)} in {quoted(name)}: training needs two classes with "
            f"at least {MIN_CLASS_ROWS} rows each. Add rows.{hint}"
        )
    if small:
        return [
            f"Classes with fewer than {MIN_CLASS_ROWS} rows can hardly be learnt, and F1 and AUC "
            f"leave them out: {listed(small)}. Callers will see their names, so mend any slips."
        ]
    return []


def numbers_name_classes(target: Target, columns: Collection[TypedColumn]) -> Finding | None:
    """Whether numbers run 0, 1, 2 or 1, 2, 3, in an order that the columns know nothing of."""
    rows = np.random.default_rng(0).permutation(len(target.truth))[:_MOST_ROWS]
    numbers = np.unique(target.truth)
    is_numbering = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    size = len(rows) / len(numbers)
    if not (target.task.has_distances and columns and is_numbering):
        return None
    if len(numbers) > MAX_CLASSES or size < MIN_CLASS_ROWS:
        return None
    some = (values[rows] for _, values in islice(columns, _MOST_COLUMNS))
    # Medians, since a count's 0 may stand apart from all its other values.
    near, far = map(np.median, steps(target.truth[rows], chain.from_iterable(map(_measures, some))))
    if not near > max(1, _LEAST_SHARE * size, far / 2):
        return None
    message = (
        f"The numbers in {quoted(target.name)} were taken as classes, since rows with neighbouring "
        "ones are no more alike than others. To predict it as a number, give --task regression."
    )
    return Finding("target", message, target.name)


def _measures(values: NDArray[Any]) -> NDArray[np.float64]:
    """A column as rows of numbers, whose variances add up to 1."""
    if values.dtype == object:
        found = HashingVectorizer(n_features=_BUCKETS).transform(values).toarray().T
    elif values.dtype.kind == "f":
        found = stats.rankdata([np.nan_to_num(values, nan=-np.inf)], axis=1)
    else:
        found = np.eye(_BUCKETS)[values % _BUCKETS].T
    return np.asarray(found / np.sqrt(found.var(axis=1).sum() or 1))


def positive_class(
    target: Target, recipe: Recipe, live: ModelCard | None
) -> tuple[Label | None, list[Finding]]:
    """None unless there are two classes. What an earlier version aimed at stays."""
    rule, classes = recipe.threshold, target.task.classes
    if not target.task.takes_threshold:
        if rule.given() and not target.task.has_thresholds:
            what = f"has {len(classes)} classes" if classes else "is numeric"
            raise UsageError(
                f"A threshold and a positive class are for two classes, and "
                f"{quoted(target.name)} {what}. Leave them out."
            )
        return None, []
    if rule.positive is not None:
        return classes[target.index(rule.positive, "--positive")], []
    usual = _by_labels(classes)
    sizes = np.bincount(target.truth, target.weights)
    default = classes[1 - int(sizes[::-1].argmin())] if usual is None else usual
    if recipe.is_settled:
        # A recipe that was saved before recipes named their positive class.
        positive, why = classes[1], "the last in sorted order, as in a saved recipe that names none"
    elif live and live.classes == classes and live.positive_class is not None:
        positive, why = live.positive_class, "as in the live version"
    else:
        positive, why = default, "the rarer one"
    if positive == default and (usual is not None or not rule.given()):
        return positive, []
    other = quoted(str(classes[positive == classes[0]]))
    message = (
        f"The threshold, precision, recall and F1 are for the class {quoted(str(positive))}, "
        f"{why}. To aim at the other, give --positive {other}."
    )
    return positive, [Finding("positive_class", message)]


def _by_labels(classes: tuple[Label, ...]) -> Label | None:
    """The class that means yes, if the labels are a usual pair."""
    labels = {category_key(str(label)): label for label in classes}
    return next((labels[yes] for yes, no in _USUAL_PAIRS if labels.keys() == {yes, no}), None)
