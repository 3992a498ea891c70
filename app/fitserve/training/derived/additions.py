"""Adds a recipe's derived and looked-up columns to its table, to be screened as any are."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitserve.errors import UsageError, quoted
from fitserve.schema.columns import Column, NumberColumn, Schema
from fitserve.schema.spellings import find_column
from fitserve.scoring.derivation import Derivation, DerivingStep
from fitserve.tables.columns import TableColumn
from fitserve.tables.locations import HANDED_OVER
from fitserve.tables.table import Table
from fitserve.training.derived.formulas import Formula
from fitserve.training.derived.lookups import LookupTable, as_looked_up
from fitserve.training.derived.translation import Term, Translation
from fitserve.training.preparation.columns import read_features, values_of
from fitserve.training.recipe.roles import ROLES, column_named
from fitserve.training.recipe.sections import Recipe
from fitserve.training.sources import title


@dataclass(frozen=True)
class AddedColumns:
    """By the name of each added column, where it comes from. `sources` are what formulas read."""

    looked_up: Mapping[str, LookupTable]
    formulas: Mapping[str, Formula]
    sources: Mapping[str, Column]

    @classmethod
    def to(cls, table: Table, recipe: Recipe, lookups: Mapping[str, Table]) -> tuple[Self, Table]:
        """The recipe's added columns, and the table with them."""
        table = replace(table, missing_words=recipe.data.missing_words)
        own, looked_up = set(table.columns), dict[str, LookupTable]()
        listed = {*recipe.columns, *recipe.drop}
        for given, other in lookups.items():
            key = column_named(given, table, title(recipe.data))
            name = title(recipe.lookup[given])
            name = f"the table for {quoted(key)}" if name == HANDED_OVER else name
            lookup = LookupTable.of(key, other, name)
            for name in sorted({*lookup.columns} & own):
                if name == recipe.target or not find_column(name, recipe.drop):
                    raise UsageError(
                        f"{quoted(name)} is a column of both {title(recipe.data)} and "
                        f"{lookup.title}. Rename it in one, or use the second alone with --drop "
                        f"{quoted(name)}."
                    )
            lookup = lookup.named_beside(table.columns, listed)
            table = lookup.joined_to(table, is_new=listed.isdisjoint(lookup.columns))
            looked_up |= dict.fromkeys(lookup.columns, lookup)
        formulas: dict[str, Formula] = {}
        for name, text in recipe.derive.items():
            if find_column(name, known := [*table.columns, *formulas]):
                raise UsageError(f"Cannot derive {quoted(name)}: a column has that name already.")
            formulas[name] = Formula.parse(name, text, known)
        read = {name for each in formulas.values() for name in each.columns.values()} - {*formulas}
        sources = replace(table, columns={n: c for n, c in table.columns.items() if n in read})
        additions = cls(looked_up, formulas, {})
        additions._check_roles(recipe, table.columns)
        typed, _ = read_features(sources, recipe, ())
        additions = replace(additions, sources={name: own for name, (own, _) in typed.items()})
        return additions, additions._with_derived(table, listed)

    def __contains__(self, name: str) -> bool:
        return name in self.looked_up or name in self.formulas

    @property
    def keys(self) -> dict[str, LookupTable]:
        return {lookup.key.name: lookup for lookup in self.looked_up.values()}

    def lineage(self, name: str) -> Iterator[str]:
        """The column, and all that it is made of."""
        yield name
        if name in self.looked_up:
            yield from self.lineage(self.looked_up[name].key.name)
        for source in self.formulas[name].columns.values() if name in self.formulas else ():
            yield from self.lineage(source)

    def derivation(self, inputs: Schema, features: Schema) -> Derivation:
        """The steps that make these features. What the `inputs` hold is taken from there."""
        steps: list[DerivingStep] = []
        terms = {column.name: Term.of(at, column) for at, column in enumerate(inputs.columns)}
        read_as = {**self.sources, **dict(zip(features.names, features.columns, strict=True))}

        def add(step: DerivingStep) -> int:
            steps.append(step)
            return len(inputs.columns) + len(steps) - 1

        def found(lookup: LookupTable, name: str) -> Term:
            column = as_looked_up(read_as[name])
            return Term.of(add(lookup.step(term(lookup.key.name).slot, column)), column)

        def term(name: str) -> Term:
            if name not in terms and name in self.formulas:
                terms[name] = Translation(self.formulas[name], term, add).result()
            elif name not in terms:
                terms[name] = found(self.looked_up[name], name)
            return terms[name]

        # A key that is a feature too has a value of its own in each row of its table.
        slots = [
            (found(self.keys[name], name) if term(name).kind == "key" else term(name)).slot
            for name in features.names
        ]
        return Derivation(inputs=len(inputs.columns), steps=steps, features=features, slots=slots)

    def _with_derived(self, table: Table, listed: Collection[str]) -> Table:
        if not self.formulas:
            return table
        if not self.sources:
            raise UsageError(f"The formula of {quoted(next(iter(self.formulas)))} has no column.")
        inputs = Schema(columns=tuple(self.sources.values()))
        features = Schema(columns=tuple(as_derived(name) for name in self.formulas))
        columns = [values_of(table, column) for column in inputs.columns]
        values = map(TableColumn.of, self.derivation(inputs, features).many(columns))
        derived = dict(zip(self.formulas, values, strict=True))
        new = {name for name in derived if name not in listed}
        return replace(table, columns=table.columns | derived, new=table.new | new)

    def _check_roles(self, recipe: Recipe, columns: Collection[str]) -> None:
        """Nothing may bring back a column that is never a feature, or undo a guarantee on one."""
        names = [*columns, *self.formulas]
        for role in ROLES:
            is_barred = role.as_feature == "never" and role.key != "drop"
            for name in filter(None, (find_column(n, names) for n in role.columns(recipe))):
                if name in self and (is_barred or role.key == "exposure"):
                    raise UsageError(
                        f"{quoted(name)} is derived or looked up, so it cannot be {role.title}. "
                        "Give it a column of its own in the table."
                    )
                if not (is_barred or role.keeps) or (role.key == "id" and name in self.keys):
                    continue
                for added in (*self.looked_up, *self.formulas):
                    if name in [*self.lineage(added)][1:] and not find_column(added, recipe.drop):
                        raise UsageError(
                            f"{quoted(added)} is made of {quoted(name)}, which is {role.title}, "
                            "and would undo that. Leave out one of the two."
                        )
        for name in self.formulas.keys() & recipe.columns.keys():
            if recipe.columns[name].type not in (None, "number", "integer", "boolean"):
                raise UsageError(f"{quoted(name)} is derived, so it is a number. Give it no type.")


def as_derived(name: str) -> NumberColumn:
    return NumberColumn(name=name, nullable=True, low=-np.inf, high=np.inf)
