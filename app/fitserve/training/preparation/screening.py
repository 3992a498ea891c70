"""Decides which columns to leave out, and why. One that the recipe lists always stays."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Check, Finding, run_checks
from fitserve.errors import listed, quoted
from fitserve.schema.columns import CategoryColumn, Column, ColumnRule, TextColumn
from fitserve.schema.spellings import NO_VALUE
from fitserve.tables import arrays, names
from fitserve.tables.table import Table
from fitserve.training.dataset import INDEPENDENT, Structure, Target, TypedColumn, value_codes
from fitserve.training.preparation import leakage
from fitserve.training.preparation.columns import read_column
from fitserve.training.preparation.dependence import is_sorted_by
from fitserve.training.preparation.probes import deciles, improves_fit, predicts
from fitserve.training.preparation.thresholds import SCREENING
from fitserve.training.preparation.times import years_of
from fitserve.training.recipe.sections import Recipe

_JSON_OBJECT = r'(?s)\{".*\}'
_ROW_NUMBER = "a row number or identifier"


@dataclass(frozen=True)
class Screening:
    """`features` are the columns that no check has dropped so far, for the reasons in `dropped`."""

    table: Table
    recipe: Recipe
    target: Target
    features: Mapping[str, TypedColumn]
    dropped: tuple[Finding, ...] = ()
    structure: Structure = INDEPENDENT
    others: tuple[Structure, ...] = ()

    @property
    def open(self) -> dict[str, TypedColumn]:
        """The features that the recipe does not ask for."""
        return {n: pair for n, pair in self.features.items() if n not in self.recipe.columns}

    @property
    def plain(self) -> dict[str, TypedColumn]:
        """The features without those that have yet to prove their worth."""
        doubtful = {n for n, pair in self.open.items() if _holds_names(*pair) or _counts_rows(pair)}
        return {name: pair for name, pair in self.features.items() if name not in doubtful}

    def after(self, checks: Iterable[Check["Screening"]]) -> "Screening":
        """Each check sees only the columns that those before it have left."""
        for check in checks:
            self = self.without(run_checks([check], self))
        return self

    def without(self, findings: Iterable[Finding]) -> "Screening":
        still_open = self.open
        drops = {f.column: f for f in findings if f.action == "drop" and f.column in still_open}
        features = {name: pair for name, pair in self.features.items() if name not in drops}
        return replace(self, features=features, dropped=(*self.dropped, *drops.values()))


def unread(table: Table, recipe: Recipe) -> Iterator[Finding]:
    """The columns that are dropped before they are even typed."""
    for name, cells in table.columns.items():
        if name == recipe.target or name in recipe.columns:
            continue
        if name == recipe.weight:
            yield _drop("weight", name, "says how much each row counts")
        elif name in recipe.protected:
            yield _drop("protected", name, "protected")
        elif name in recipe.drop:
            yield _drop("recipe", name, recipe.drop[name])
        elif name == recipe.id or name in recipe.lookup:
            yield _drop("identifier", name, "an identifier")
        elif recipe.other_columns == "drop" and name not in table.new:
            yield _drop("recipe", name, "not listed in the recipe")
        elif name == recipe.group:
            yield _drop("group", name, "names the groups, and the model is for new ones")
        elif name == table.index:
            yield _drop("index", name, _ROW_NUMBER)
        elif cells.spelling(NO_VALUE).all():
            yield _drop("empty", name, "empty")
        elif arrays.is_text(cells.values) and arrays.matching(cells.values, _JSON_OBJECT).all():
            yield _drop("json", name, "holds JSON objects: give each of their fields a column")


def _constant(screening: Screening) -> Iterator[Finding]:
    for name, (column, values) in screening.open.items():
        if column.filled(values).all() and (values == values[0]).all():
            yield _drop("constant", name, "the same in every row")


def _nearly_empty(screening: Screening) -> Iterator[Finding]:
    """A column is judged on the rows that have it: by being there, or by what it says in those."""
    target = screening.target
    for name, (column, values) in screening.open.items():
        filled = column.filled(values)
        if filled.mean() >= SCREENING.nearly_empty:
            continue
        is_kept = filled.sum() >= SCREENING.fewest_to_stand_out and predicts(filled, target)
        if not is_kept and filled.sum() >= SCREENING.fewest_rows:
            # Only a text takes a fit to judge, and a table may have thousands of sparse columns.
            others = [pair for other, pair in screening.features.items() if other != name]
            is_kept = (
                improves_fit((column, values), others, target)
                if column.type == "text"
                else predicts(deciles(values[filled]), target, filled)
            )
        if not is_kept:
            reason = f"nearly empty: {filled.sum():,} of {len(values):,} rows have a value"
            yield _drop("nearly_empty", name, reason)


def _identifiers(screening: Screening) -> Iterator[Finding]:
    """One whose values recur names shops or people, and stays if new rows will be theirs too."""
    recipe = screening.recipe
    for name, (column, values) in screening.open.items():
        if column.type not in ("integer", "category", "text") or name == recipe.time:
            continue
        filled = column.filled(values)
        known, distinct = values[filled], value_codes(values[filled]).max() + 1
        many = distinct > min(len(known) / 2, max(20, len(known) / SCREENING.rows_a_category))
        unique = distinct >= SCREENING.nearly_unique * len(known)
        recurs = distinct <= len(known) / 2
        if (many and names.is_id(name)) or (unique and names.is_serial(name)):
            if not (recurs and (recipe.time or predicts(known, screening.target, filled))):
                reason = _ROW_NUMBER if column.type == "integer" else "an identifier"
                yield _drop("identifier", name, reason)
        elif _counts_rows((column, values)) and names.counts_rows(name):
            yield _drop("identifier", name, _ROW_NUMBER)
        elif unique and _are_codes(column, known):
            yield _drop("identifier", name, "an identifier: nearly every row has its own code")


def _leaks(screening: Screening) -> Iterator[Finding]:
    for name, pair in screening.open.items():
        if not _counts_rows(pair) and (how := leakage.leak(*pair, screening.target)):
            yield _drop("leak", name, how)


def _parts_of_target(screening: Screening) -> Iterator[Finding]:
    parts = leakage.parts_of_target(screening.features, screening.target)
    for name in parts:
        yield _drop("leak", name, f"target leakage: {listed(parts, 5)} add up to the target")


def _repeats(screening: Screening) -> Iterator[Finding]:
    """The columns of few values that are an earlier one under other names."""
    first: dict[bytes, str] = {}
    for name in sorted(screening.features, key=lambda name: name not in screening.recipe.columns):
        column, values = screening.features[name]
        codes = value_codes(values)
        # Two columns agree by chance where most rows have values of their own, or all the same.
        if codes.max() >= len(codes) / 10 or len(codes) - np.bincount(codes).max() < 20:
            continue
        # Two numbers that pair up here may not in new rows, and a linear model tells them apart.
        original = first.setdefault(codes.tobytes(), name)
        if original != name and column.type in ("category", "boolean"):
            yield _drop("repeat", name, f"repeats {quoted(original)}")


def _names(screening: Screening) -> Iterator[Finding]:
    """Nothing in their look tells a passenger's name from a product's title."""
    others = [*screening.plain.values()]
    if screening.recipe.embeddings and all(column.type != "text" for column, _ in others):
        return  # The embeddings can only be for these, and the quick model does not read them.
    for name, pair in screening.open.items():
        if not _holds_names(*pair) or len(screening.features) == 1:
            continue
        pair = as_used(screening, name)
        if not improves_fit(
            pair, others, screening.target, screening.structure, SCREENING.least_gain
        ):
            reason = "names or codes, which add little to the other columns"
            if np.mean([text[0].isdigit() for text in pair[1] if text]) > 0.9:
                reason = (
                    "codes, or numbers in a spelling that is not read: if so, write them plainly"
                )
            yield _drop("names", name, reason)


def _row_numbers(screening: Screening) -> Iterator[Finding]:
    """Whole numbers that look handed out may be a measurement after all, such as a dose.

    They are if the model needs them. In a file sorted by its target any row number would be
    needed, so there the other columns must also have nothing to say. And where it may be a time,
    random folds would let the model read the answer off its neighbours.
    """
    target, others = screening.target, [*screening.plain.values()]
    times = {each.validation.time_column for each in screening.others}
    for name, (column, values) in screening.open.items():
        if not _counts_rows((column, values)) or name == screening.recipe.time:
            continue
        is_sorted = is_sorted_by(values) and is_sorted_by(target.single.truth)
        if (
            name in times
            or not predicts(deciles(values), target)
            or (is_sorted and any(predicts(deciles(each), target) for _, each in others))
            or leakage.leak(column, values, target)
            or not improves_fit((column, values), others, target, screening.structure)
        ):
            yield _drop("identifier", name, _ROW_NUMBER)


CHECKS: list[Check[Screening]] = [
    _constant,
    _nearly_empty,
    _identifiers,
    _leaks,
    _parts_of_target,
    _repeats,
]
FITTED_CHECKS: list[Check[Screening]] = [_names, _row_numbers]
"""These fit a quick model, and so wait until it is settled which rows to hold out."""


def as_used(screening: Screening, name: str) -> TypedColumn:
    """Names and titles are too varied for a category, and can only help as text."""
    pair = screening.features[name]
    if name not in screening.recipe.columns and pair[0].type != "text" and _holds_names(*pair):
        return read_column(screening.table, name, ColumnRule(type="text"))
    return pair


def _drop(code: str, name: str, reason: str) -> Finding:
    return Finding(code, reason, name, action="drop")


def _holds_names(column: Column, values: NDArray[Any]) -> bool:
    """Whether the values are short and varied, as names and titles are."""
    known = values[column.filled(values)]
    if isinstance(column, CategoryColumn):
        return not column.closed and len(column.categories) > len(known) / 2
    is_text = isinstance(column, TextColumn)
    return is_text and sum(map(len, known)) < SCREENING.short_text * len(known)


def _counts_rows(pair: TypedColumn) -> bool:
    """Whether whole numbers were handed out, and not measured. Years and 20240131 are let be."""
    column, values = pair
    if column.type != "integer" or np.isnan(values).mean() > 0.1:
        return False
    known = values[~np.isnan(values)]
    distinct, span = len(np.unique(known)), np.ptp(known) + 1
    # Measurements that crowd into so narrow a range would often coincide.
    are_spared = len(known) ** 2 / (2 * span) >= 10 * (len(known) - distinct + 1)
    is_unique = distinct >= SCREENING.nearly_unique * len(known)
    return bool(is_unique and (are_spared or distinct == span)) and years_of(pair) is None


def _are_codes(column: Column, known: NDArray[Any]) -> bool:
    """Whether nearly all values are one word with a digit in it, such as 7590-VHVEG."""
    if not isinstance(column, CategoryColumn | TextColumn):
        return False
    texts = column.categories if isinstance(column, CategoryColumn) else known
    codes = sum(bool(re.fullmatch(r"(?a)(?=.*\d)[\w#-]+", text)) for text in texts)
    return codes >= 0.9 * len(texts)
