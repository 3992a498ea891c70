"""From a table and a recipe to a dataset: picks the rows, types the columns and drops some."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import CannotTrain, InvalidInput, UsageError, quoted
from fitserve.schema.columns import MISSING, Schema
from fitserve.schema.names import find_column
from fitserve.schema.rules import ColumnRule
from fitserve.schema.validator import Validator
from fitserve.store.manifest import ModelCard
from fitserve.tables.doubts import column_notes
from fitserve.tables.keys import row_key
from fitserve.tables.table import Table
from fitserve.training.dataset import Dataset, Target, TypedColumn
from fitserve.training.preparation import columns, dropping, kinds, leaks, screening
from fitserve.training.preparation.outliers import without_outliers
from fitserve.training.preparation.positive import positive_class
from fitserve.training.preparation.rows import chosen_rows
from fitserve.training.preparation.structure import Settled, settle_structure
from fitserve.training.recipe.sections import ON_REQUEST, Recipe
from fitserve.training.validation.holdout import fixed_split


class Prepared(NamedTuple):
    """The dataset, and its recipe with its columns, validation and positive class settled."""

    data: Dataset
    recipe: Recipe


def prepare(table: Table, recipe: Recipe, live: ModelCard | None = None) -> Prepared:
    """`live` is the version that the model is to follow, and keep to where it can."""
    absent = _absent(table, recipe, live)
    recipe = columns.with_real_names(recipe, table, absent)
    table = replace(table, gaps=frozenset(gap.strip().casefold() for gap in recipe.data.gaps))
    notes = list(table.notes)
    table, target, row_notes = chosen_rows(table, recipe)
    positive, class_notes = positive_class(target, recipe, live)
    unwanted = dropping.unwanted(table, recipe)
    typed, cell_notes = _typed(table, recipe, unwanted)
    features, settled, dropped = _features(table, typed, unwanted, target, recipe)
    # Rows of one group are alike whatever their number means.
    may_be_kinds = not (recipe.task or target.classes or settled.has_groups)
    if may_be_kinds and kinds.are_kinds(target, features.values()):
        target, said = kinds.read_kinds(table, target.name)
        row_notes = [note for note in row_notes if note.code != "target"] + said
        features, settled, dropped = _features(table, typed, unwanted, target, recipe)
    dropped |= absent
    notes += [*row_notes, *(note for note in cell_notes if note.column in features)]
    is_retrain = live is not None and recipe.is_settled
    notes += [*_suspicions(features, target, recipe, is_retrain), *settled.notes, *class_notes]
    if live and is_retrain:
        features = _as_callers_send(features, live.inputs, table, recipe)
    rows = fixed_split(target, recipe.split).train if recipe.split else np.arange(len(table))
    features = {name: c.fitted_on(values, rows) for name, (c, values) in features.items()}
    schema = Schema(
        columns=tuple(column for column, _ in features.values()), ignored=(target.name, *dropped)
    )
    _check_example(recipe, schema)
    values = [values for _, values in features.values()]
    data = Dataset(schema, values, target, settled.structure, settled.others, tuple(notes))
    identifiers = [name for name, why in dropped.items() if why in screening.IDENTIFIERS]
    keys = {
        "task": target.task.name,
        "other_columns": "drop",
        "id": recipe.id or row_key(table, identifiers),
        "columns": {column.name: columns.pinned(recipe, column) for column in schema.columns},
        "drop": dropped,
        "threshold": recipe.threshold.model_copy(update={"positive": positive}),
    }
    return Prepared(data, recipe.model_copy(update=keys | settled.recipe_keys))


def _absent(table: Table, recipe: Recipe, live: ModelCard | None) -> dict[str, str]:
    """What an earlier run dropped and this table lacks. Callers may still send it."""
    known = (*live.inputs.names, *live.inputs.ignored) if live else ()
    return {
        name: reason
        for name, reason in recipe.drop.items()
        if recipe.is_settled
        and (reason != ON_REQUEST or name in known)
        and find_column(name, table.columns) is None
    }


def _as_callers_send(
    features: Mapping[str, TypedColumn], live: Schema, table: Table, recipe: Recipe
) -> dict[str, TypedColumn]:
    """The features in the live version's order and with its gaps, which a later file may lack."""
    kept = dict(features)
    for old in live.columns:
        if old.name not in kept or recipe.columns.get(old.name, ColumnRule()).nullable is False:
            continue
        column, values = kept[old.name]
        if old.nullable:
            column = column.model_copy(update={"nullable": True})
        if not set(old.gaps) <= set(column.gaps):
            wider = column.model_copy(update={"gaps": tuple(sorted({*column.gaps, *old.gaps}))})
            learnt = set(compress(table.columns[old.name], column.filled(values)))
            column = column if any(wider.read(cell) is MISSING for cell in learnt) else wider
        kept[old.name] = column, values
    return {name: kept[name] for name in live.names} if kept.keys() == set(live.names) else kept


def _typed(
    table: Table, recipe: Recipe, dropped: Mapping[str, str]
) -> tuple[dict[str, TypedColumn], list[Finding]]:
    typed, notes = {}, []
    for name in table.columns:
        if name != recipe.target and name not in dropped:
            rule = recipe.columns.get(name)
            typed[name] = columns.read_column(table, name, rule)
            if not recipe.keep_outliers:
                typed[name], found = without_outliers(table, typed[name])
                notes += found
            if not (rule and rule.type):
                notes += column_notes(table, typed[name][0])
            columns.check_size(table, typed[name])
    return typed, notes


def _features(
    table: Table,
    typed: dict[str, TypedColumn],
    dropped: dict[str, str],
    target: Target,
    recipe: Recipe,
) -> tuple[dict[str, TypedColumn], Settled, dict[str, str]]:
    """The columns to use, the structure that they were chosen under, and why the others went."""
    known = typed | columns.dropped_times(table, recipe, dropped)
    dropped = dropped | dropping.screened(typed, recipe, target)
    features = {name: pair for name, pair in typed.items() if name not in dropped}
    settled = settle_structure(table, known, features, target, recipe)
    structure = settled.structure
    dropped |= {name: why for name, why in settled.dropped.items() if name not in recipe.columns}
    features = {name: pair for name, pair in features.items() if name not in dropped}
    dropped |= dropping.weigh_names(table, features, recipe, target, structure)
    measured = {
        name: pair
        for name, pair in typed.items()
        if dropped.get(name) == screening.ROW_NUMBER
        and dropping.is_measurement(pair, [*features.values()], target, structure)
    }
    features |= measured
    if measured and structure.keys is None:
        # If it counts time after all, random folds let the model read the answer off it.
        settled = settle_structure(table, known, features, target, recipe)
    dropped = {n: dropped[n] for n in table.columns if n in dropped and n not in measured}
    if not features:
        reasons = "".join(f" {quoted(name)}: {why}." for name, why in [*dropped.items()][:12])
        advice = " To use one all the same, give --keep COLUMN." if dropped else ""
        raise CannotTrain(
            f"No column is left to predict {quoted(target.name)} from.{reasons}{advice}"
        )
    features = {name: features[name] for name in typed if name in features}
    return columns.with_rising(features, known, structure), settled, dropped


def _suspicions(
    features: Mapping[str, TypedColumn], target: Target, recipe: Recipe, is_retrain: bool
) -> Iterator[Finding]:
    for name, pair in features.items():
        if name not in recipe.columns:
            doubt = leaks.suspicion(*pair, target)
        elif is_retrain:
            # A saved recipe lists every column, and in new data one may have become a leak.
            doubt = leaks.leak(*pair, target) or leaks.suspicion(*pair, target)
        else:
            continue
        if doubt:
            advice = "If the target was made from it, or it is known only afterwards, leave it out"
            yield Finding("leak", f"{quoted(name)} alone {doubt}. {advice} with --drop.", name)


def _check_example(recipe: Recipe, schema: Schema) -> None:
    if recipe.example is not None:
        try:
            Validator(schema).row(recipe.example)
        except InvalidInput as error:
            raise UsageError(f"The recipe's [example] is not a valid request: {error}") from None
