"""From a table and a recipe to a dataset: picks the rows, types the columns and drops some."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import CannotTrain, InvalidInput, UsageError, quoted, suggestion
from fitserve.schema.columns import Schema
from fitserve.schema.spellings import category_key, find_column
from fitserve.schema.validator import Validator
from fitserve.store.manifest import ModelCard
from fitserve.tables.table import Table, row_key
from fitserve.training.dataset import Dataset, Target, TypedColumn
from fitserve.training.derived.additions import AddedColumns
from fitserve.training.derived.inputs import split_inputs
from fitserve.training.preparation import amounts, columns, constraints, leakage
from fitserve.training.preparation.labels import ask_if_labels, read_labels, rows_with_answers
from fitserve.training.preparation.screening import (
    CHECKS,
    FITTED_CHECKS,
    Screening,
    as_used,
    unread,
)
from fitserve.training.preparation.structure import is_open, settle_structure
from fitserve.training.preparation.target import (
    labelled_rows,
    labelled_target,
    numbers_name_classes,
    positive_class,
    read_target,
)
from fitserve.training.recipe.roles import ROW_ORDER, with_real_names
from fitserve.training.recipe.sections import ON_REQUEST, Recipe
from fitserve.training.sources import title
from fitserve.training.validation.splitters import fixed_split


class Prepared(NamedTuple):
    """The dataset, and its recipe with its columns, validation and positive class settled."""

    data: Dataset
    recipe: Recipe


def prepare(
    table: Table,
    recipe: Recipe,
    live: ModelCard | None = None,
    additions: AddedColumns | None = None,
) -> Prepared:
    """`live` is the version that the model is to follow, and keep to where it can.

    `additions` say which of the table's columns are derived or looked up.
    """
    absent = _absent(table, recipe, live)
    unreported = [name for name in recipe.protected if name in absent]
    recipe = amounts.implied(with_real_names(recipe, table, title(recipe.data), absent))
    table = replace(table, missing_words=recipe.data.missing_words)
    followed = live if recipe.is_settled else None
    if followed:
        # A recipe names no type for whole numbers, and they stay numbers however a file holds them.
        numbers = {column.name for column in followed.inputs.columns if column.type == "integer"}
        table = replace(table, categorical=table.categorical - numbers)
    ask_if_labels(table, recipe)
    chosen, unlabelled, row_notes = _chosen_rows(table, recipe)
    weights = amounts.read_amounts(chosen, recipe, "weight") if recipe.weight else None
    if recipe.multilabel:
        labelled, (target, target_notes) = chosen, read_labels(chosen, recipe)
    else:
        labelled, target, target_notes = labelled_target(chosen, recipe, weights)
    left_out = tuple(unread(labelled, recipe))
    unused = [str(each.column) for each in left_out]
    exposure = amounts.exposure_of(labelled, recipe)
    typed, cell_notes = columns.read_features(labelled, recipe, [*unused, *exposure])
    screening = Screening(labelled, recipe, target, typed, left_out).after(CHECKS)
    # Rows of one group are alike whatever their number means.
    may_be_classes = not (recipe.task or recipe.group or recipe.constrained)
    if may_be_classes and (note := numbers_name_classes(target, screening.plain.values())):
        target, target_notes = read_target(labelled, target.name, "classification", recipe.labels)
        target_notes.insert(0, note)
        screening = Screening(labelled, recipe, target, typed, left_out).after(CHECKS)
    weighted, loss_notes = amounts.with_amounts(target, labelled, recipe)
    positive, class_notes = positive_class(weighted, recipe, live)
    monotonic = constraints.monotonic(recipe, typed, target, positive)

    leaks = {each.column for each in screening.dropped if each.code == "leak"}
    # A column that is no feature may name the groups or tell the time all the same.
    known = {name: pair for name, pair in typed.items() if name not in leaks or not is_open(recipe)}
    if is_open(recipe) or recipe.group or recipe.time:
        known |= columns.read_leniently(labelled, unused)
    settled, findings = settle_structure(labelled, known, screening.features, target, recipe)
    structure, others = settled.structure, settled.others
    screening = replace(screening, structure=structure, others=others).without(findings)
    screening = screening.after(FITTED_CHECKS)
    reasons = {each.column: each.message for each in screening.dropped}
    dropped = {name: reasons[name] for name in table.columns if name in reasons}
    if not screening.features:
        raise _nothing_left(target, dropped)

    features = {name: as_used(screening, name) for name in screening.features}
    notes = (
        *table.notes,
        *row_notes,
        *target_notes,
        *loss_notes,
        *(note for note in cell_notes if note.column in features),
        *_suspected_leaks(features, target, recipe, is_retrain=followed is not None),
        *(each for each in findings if each.action == "note"),
        *class_notes,
    )
    features = columns.with_rising(features, known, settled.time.keys if settled.time else None)
    if exposure:
        features = {n: own for n in table.columns if (own := features.get(n, exposure.get(n)))}
    sent = followed.inputs if followed else None
    if sent and features.keys() == set(sent.names):
        features = {name: features[name] for name in sent.names}
    rows = fixed_split(target, recipe.split).train if recipe.split else np.arange(len(labelled))
    # A row with no label that is mostly empty is a remark, and no row to score.
    filled = np.mean([unlabelled.columns[name].filled for name in features], axis=0)
    unlabelled = unlabelled.take(np.flatnonzero(filled >= 0.5))
    fitted = (column.fitted_on(values, rows) for column, values in features.values())
    pairs = [columns.open_to_callers(own, labelled, unlabelled, sent, recipe) for own in fitted]
    ignored = (target.name, *dropped, *absent)
    schema = Schema(columns=tuple(column for column, _ in pairs), ignored=ignored)
    identifiers = [str(each.column) for each in screening.dropped if each.code == "identifier"]
    keys = {
        "task": recipe.task or target.task.name,
        "loss": weighted.loss,
        "other_columns": "drop",
        "id": recipe.id or row_key(labelled, identifiers),
        "time": settled.time and (settled.time.column or ROW_ORDER),
        "columns": {column.name: columns.pinned(recipe, column) for column in schema.columns},
        "drop": dropped | absent,
        "protected": (*recipe.protected, *unreported),
        "threshold": recipe.threshold.model_copy(update={"positive": positive}),
    }
    data = Dataset(schema, [values for _, values in pairs], weighted, structure, others, notes)
    protected = {name: labelled.columns[name].coded for name in recipe.protected}
    data = replace(data, monotonic=monotonic, exposure=recipe.exposure, protected=protected)
    recipe = recipe.model_copy(update=keys)
    if additions:
        data, recipe = split_inputs(data, recipe, labelled, additions, followed)
    _check_example(recipe, data.inputs.schema if data.inputs else schema)
    return Prepared(data, recipe)


def _chosen_rows(table: Table, recipe: Recipe) -> tuple[Table, Table, list[Finding]]:
    """The rows to train on, and those that were left out only for having no label."""
    notes = table.unused_missing_words()

    def taken(is_kept: NDArray[np.bool_], fault: str) -> Table:
        if len(rows := np.flatnonzero(is_kept)) == len(table):
            return table
        message = f"Left out {len(table) - len(rows):,} of {len(table):,} rows, which {fault}."
        notes.append(Finding("rows_left_out", message))
        return table.take(rows)

    table = table.without_missing(recipe.target)
    for name, values in recipe.rows.where.items():
        cells, allowed = table.columns[name], {category_key(str(value)) for value in values}
        keys = [*map(category_key, cells.counts), *([""] if None in cells else [])]
        present = dict.fromkeys(keys)
        for value in sorted(allowed - present.keys()):
            raise UsageError(
                f"'rows.where' asks for {quoted(value)}, which is not in column {quoted(name)}. "
                + suggestion(value, present)
            )
        rows = np.array([key in allowed for key in keys])[cells.codes]
        table = taken(rows, f"failed the filter on {quoted(name)}")
    cells = table.columns[recipe.target]
    rows = rows_with_answers(table, cells) if recipe.multilabel else labelled_rows(cells)
    unlabelled = table.take(np.flatnonzero(~rows))
    table = taken(rows, f"had no label in {quoted(recipe.target)}")
    if recipe.weight:
        weights = amounts.read_amounts(table, recipe, "weight")
        table = taken(weights > 0, f"had a weight of 0 in {quoted(recipe.weight)}")
    if recipe.rows.complete:
        unused = {recipe.target, *(each.column for each in unread(table, recipe))}
        complete = np.ones(len(table), dtype=bool)
        for name in table.columns.keys() - unused:
            column, cells_read = columns.read_column(table, name, recipe.columns.get(name))
            complete &= column.filled(cells_read)
        table = taken(complete, "had a missing value")
    return table, unlabelled, notes


def _nothing_left(target: Target, dropped: Mapping[str, str]) -> CannotTrain:
    reasons = "".join(f" {quoted(name)}: {why}." for name, why in [*dropped.items()][:12])
    advice = " To use one all the same, give --keep COLUMN." if dropped else ""
    return CannotTrain(f"No column is left to predict {quoted(target.name)} from.{reasons}{advice}")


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


def _suspected_leaks(
    features: Mapping[str, TypedColumn], target: Target, recipe: Recipe, is_retrain: bool
) -> Iterator[Finding]:
    for name, pair in features.items():
        if name not in recipe.columns:
            doubt = leakage.suspicion(*pair, target)
        elif is_retrain:
            # A saved recipe lists every column, and in new data one may have become a leak.
            leak = leakage.leak(*pair, target)
            doubt = f"shows {leak}" if leak else leakage.suspicion(*pair, target)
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
