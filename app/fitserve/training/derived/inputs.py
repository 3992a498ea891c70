"""Separates a request's inputs from a model's features, and joins them again once it is fitted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitserve.compiler.compile import Compiled, compile_pipeline
from fitserve.compiler.derived import with_derivation
from fitserve.errors import CannotTrain
from fitserve.publishing.saving import TrainedModel
from fitserve.schema.columns import Column, ColumnRule, Schema
from fitserve.store.manifest import Added, ModelCard
from fitserve.tables.table import Table
from fitserve.training.dataset import Dataset, Inputs, TypedColumn
from fitserve.training.derived.additions import AddedColumns, as_derived
from fitserve.training.derived.lookups import as_looked_up
from fitserve.training.preparation.columns import open_to_callers, values_of
from fitserve.training.recipe.sections import Recipe

_TEXT = "a text, which cannot be looked up"


def with_inputs(inputs: Inputs, model: TrainedModel) -> TrainedModel:
    """The model that takes the inputs, of one that was fitted on the features."""
    card, evidence = model.card, model.evidence
    compiled = model.compiled or compile_pipeline(model.pipeline, card.inputs, evidence.columns)
    assert isinstance(compiled, Compiled)
    dropped = tuple(each for each in card.dropped if each.name not in inputs.schema.names)
    keys = {"inputs": inputs.schema, "added": inputs.added, "dropped": dropped}
    return replace(
        model,
        card=card.model_copy(update=keys),
        evidence=replace(evidence, columns=inputs.columns),
        compiled=with_derivation(compiled, inputs.schema, inputs.derivation, inputs.columns),
    )


def split_inputs(
    data: Dataset, recipe: Recipe, table: Table, additions: AddedColumns, live: ModelCard | None
) -> tuple[Dataset, Recipe]:
    """The features are made again, by the very steps that will make a request's."""
    texts = [
        c.name for c in data.schema.columns if c.type == "text" and _is_looked_up(c, additions)
    ]
    features = [_as_feature(c, additions) for c in data.schema.columns if c.name not in texts]
    if not features:
        raise CannotTrain("Only texts are left to predict from, and a text cannot be looked up.")
    inputs = [*_inputs(features, additions, table, recipe, live.inputs if live else None)]
    sent, columns = {column.name: column for column, _ in inputs}, [own for _, own in inputs]
    ignored = tuple(n for n in data.schema.ignored if n not in sent and n not in additions)
    schema, rows = Schema(columns=tuple(sent.values()), ignored=ignored), np.arange(len(table))
    derivation = additions.derivation(schema, Schema(columns=tuple(features)))
    screened = dict(zip(data.schema.names, data.columns, strict=True))
    pairs = [
        # Training leaves a lone outlier out of a column of its own table, and that stands.
        column.fitted_on(values, rows) if column.name in additions.formulas
        else (column, values if _is_looked_up(column, additions) else screened[column.name])
        for column, values in zip(features, derivation.many(columns), strict=True)
    ]  # fmt: skip
    used = Schema(columns=tuple(column for column, _ in pairs))
    # Other notes may quote a value of a lookup table, or say that it was changed when it is not.
    notes = tuple(n for n in data.notes if n.code == "leak" or (n.column or "") not in additions)
    data = replace(data, schema=used, columns=[values for _, values in pairs], notes=notes)
    rules = {name: rule for name, rule in recipe.columns.items() if name not in texts}
    rules |= {name: ColumnRule(type="number") for name in rules if name in additions.formulas}
    drop = recipe.drop | dict.fromkeys(texts, _TEXT)
    added = tuple(_described(name, additions) for name in used.names if name in additions)
    derivation = derivation.model_copy(update={"features": used})
    data = replace(data, inputs=Inputs(schema, columns, derivation, added))
    return data, recipe.model_copy(update={"columns": rules, "drop": drop})


def _is_looked_up(column: Column, additions: AddedColumns) -> bool:
    return column.name in additions.looked_up or column.name in additions.keys


def _as_feature(column: Column, additions: AddedColumns) -> Column:
    if column.name in additions.formulas:
        return as_derived(column.name)
    return as_looked_up(column) if _is_looked_up(column, additions) else column


def _inputs(
    features: list[Column],
    additions: AddedColumns,
    table: Table,
    recipe: Recipe,
    live: Schema | None,
) -> Iterator[TypedColumn]:
    """In the table's order or, for callers who send rows by position, the live version's."""
    wanted = {name for column in features for name in additions.lineage(column.name)}
    names = [name for name in table.columns if name in wanted and name not in additions]
    known = {**additions.sources, **{column.name: column for column in features}}
    for name, lookup in additions.keys.items():
        is_missing = np.isnan(lookup.rows_for(table))
        known[name] = lookup.key.model_copy(update={"nullable": bool(is_missing.any())})
    for name in live.names if live and {*names} == {*live.names} else names:
        column, values = known[name], values_of(table, known[name])
        if column in features:
            yield column, values
        else:  # It has yet to learn what it may publish, and what the live version took.
            fitted = column.fitted_on(values, np.arange(len(values)))
            yield open_to_callers(fitted, table, table.take([]), live, recipe)


def _described(name: str, additions: AddedColumns) -> Added:
    """A formula on a lookup table's columns may quote their values, so it is not published."""
    keys = [each for each in additions.lineage(name) if each in additions.keys]
    return (
        Added(name=name, key=keys[0])
        if keys
        else Added(name=name, formula=additions.formulas[name].text)
    )
