"""From a table and a recipe to its series: one value for each series and period."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fitserve.checks import Finding
from fitserve.errors import CannotTrain, UsageError, listed, quoted
from fitserve.report.wording import counted, percent
from fitserve.schema.columns import (
    CategoryColumn,
    Column,
    ColumnRule,
    DateColumn,
    NumberColumn,
    Schema,
)
from fitserve.schema.columns.horizon import Horizon
from fitserve.store.manifest import ModelCard
from fitserve.tables.table import Table
from fitserve.tasks.metrics import Floats, Integers
from fitserve.training.dataset import Dataset, TypedColumn
from fitserve.training.forecasting.periods import Grid, frequency_of, grid_of
from fitserve.training.preparation.columns import read_column, values_of
from fitserve.training.preparation.prepare import prepare
from fitserve.training.preparation.times import years_of
from fitserve.training.recipe.roles import with_real_names
from fitserve.training.recipe.sections import Recipe
from fitserve.training.sources import title

_MOST_CELLS, _CELLS_A_ROW = 20_000_000, 20
"""Of series times periods. A larger grid must be filled to the share that the second gives."""
_LAST_YEAR = 2200


@dataclass(frozen=True)
class Series:
    """`data` has the rows as they were read, and `schema` what a request holds."""

    data: Dataset
    schema: Schema
    horizon: Horizon
    grid: Grid
    numbers: Integers
    """Each row's series."""

    def __len__(self) -> int:
        return len(self.horizon.keys)

    @property
    def inputs(self) -> list[int]:
        """The positions of the columns that are known ahead."""
        named = {*self.horizon.series, self.horizon.time}
        return [at for at in range(len(self.schema.columns)) if at not in named]

    def on_grid(self, values: Floats) -> Floats:
        """From a value for each row to (series, period)."""
        cells = np.full((len(self), self.grid.periods), np.nan)
        cells[self.numbers, self.grid.places] = values
        return cells


def prepare_series(table: Table, recipe: Recipe, live: ModelCard | None) -> tuple[Series, Recipe]:
    """The series, and their recipe with its columns settled."""
    recipe = _with_types(table, recipe)
    data, recipe = prepare(_without_repeated_hours(table, recipe), recipe, live)
    assert recipe.time
    assert recipe.horizon
    pairs = zip(data.schema.columns, data.columns, strict=True)
    typed = {column.name: (column, values) for column, values in pairs}
    keys, strides = _keys([typed[name] for name in recipe.series], len(data))
    keys, first_rows, numbers = np.unique(keys, return_index=True, return_inverse=True)
    frequency = frequency_of(time := _complete(typed[recipe.time]), numbers)
    grid = grid_of(frequency, time[1], recipe.horizon, recipe.time)
    _check_once_each(typed, recipe, grid, numbers)
    _check_size(len(keys), grid, len(data))

    unused = dict(_unused(typed, recipe, first_rows[numbers]))
    typed = {name: pair for name, pair in typed.items() if name not in unused}
    columns = {name: _open(column) for name, (column, _) in typed.items()}
    columns |= {name: _unlisted(typed[name], first_rows) for name in recipe.series}
    columns[recipe.time], periods = _coming(columns[recipe.time], grid)
    position = [*columns].index
    horizon = Horizon(
        series=[*map(position, recipe.series)],
        strides=strides,
        keys=keys.tolist(),
        time=position(recipe.time),
        **periods,
    )
    ignored = (*data.schema.ignored, *unused)
    schema = Schema(columns=tuple(columns.values()), ignored=ignored, horizon=horizon)
    # A series' name predicts the target well, and that is no leakage.
    notes = [note for note in data.notes if note.code != "leak" or note.column not in recipe.series]
    data = replace(Dataset.of(typed.values(), data.target, data.structure), notes=tuple(notes))
    rules = {name: rule for name, rule in recipe.columns.items() if name not in unused}
    settled = recipe.model_copy(update={"columns": rules, "drop": recipe.drop | unused})
    return Series(data, schema, horizon, grid, numbers), settled


def _with_types(table: Table, recipe: Recipe) -> Recipe:
    """A series' name is a category, whatever it looks like, and 202401 is a month or a week."""
    absent = [name for name in recipe.drop if recipe.is_settled]
    named = with_real_names(recipe, table, title(recipe.data), absent)
    if (time := named.time) not in table.columns or time in named.series:
        raise UsageError("A request to a forecast names its period, so give --time its own column.")
    assert time
    types = dict.fromkeys(named.series, "category")
    rule = named.columns.get(time, ColumnRule())
    column, values = pair = read_column(table, time, rule)
    if column.type == "integer" and years_of(pair) is not None and column.low > _LAST_YEAR:
        types[time] = "date"
        if column.high < _LAST_YEAR * 100 and np.nanmax(values % 100) > 12:
            rule = rule.model_copy(update={"date_format": "%Y%V"})
    rules = named.columns | {time: rule}
    rules |= {name: rules[name].model_copy(update={"type": own}) for name, own in types.items()}
    keys = {"task": "regression", "loss": "squared", "time": time, "series": named.series}
    return recipe.model_copy(update=keys | {"columns": rules})


def _without_repeated_hours(table: Table, recipe: Recipe) -> Table:
    """Habits follow the local clock, so an hour that came twice as it went back counts once."""
    assert recipe.time
    column, local = read_column(table, recipe.time, recipe.columns[recipe.time])
    if not (isinstance(column, DateColumn) and column.zones[1:]):
        return table
    in_utc = values_of(table, column.model_copy(update={"clock": "utc"}))
    cells = pd.DataFrame(dict(enumerate([local, *(table.columns[n].codes for n in recipe.series)])))
    is_again = (cells.duplicated() & ~cells.assign(in_utc=in_utc).duplicated()).to_numpy()
    if not is_again.any():
        return table
    message = f"Left out {counted(int(is_again.sum()), 'row')} of the hour that came again when "
    note = Finding("rows_left_out", f"{message}the clocks went back.")
    return replace(table.take(np.flatnonzero(~is_again)), notes=(*table.notes, note))


def _keys(names: list[TypedColumn], rows: int) -> tuple[Integers, list[int]]:
    """One number for each combination of the columns' codes, and what each is multiplied by."""
    keys, strides, stride = np.zeros(rows, np.int64), [], 1
    for column, codes in names:
        keys += codes * stride
        strides.append(stride)
        if (stride := stride * (int(column.missing_value) + 1)) >= 2**62:
            raise CannotTrain("The --series columns have too many values. Join them into one.")
    return keys, strides


def _complete(time: TypedColumn) -> TypedColumn:
    if missing := int((~time[0].filled(time[1])).sum()):
        raise CannotTrain(
            f"{quoted(time[0].name)} is empty, or far from all its other values, in "
            f"{counted(missing, 'row')}. Each row of a forecast needs its period: mend or remove "
            "those."
        )
    return time


def _check_once_each(
    typed: dict[str, TypedColumn], recipe: Recipe, grid: Grid, numbers: Integers
) -> None:
    cells = numbers * grid.periods + grid.places
    distinct, counts = np.unique(cells, return_counts=True)
    if counts.max() == 1:
        return
    rows = np.flatnonzero(cells == distinct[counts.argmax()])
    named = [(name, *typed[name]) for name in recipe.series]
    whose = "".join(f"{quoted(n)} is {quoted(str(c.show(v[rows[0]])))} and " for n, c, v in named)
    period = f"the {grid.frequency.label} of {grid.name(grid.places[rows[0]])}"
    parting = [
        name
        for name, (column, values) in typed.items()
        if name != recipe.time
        and column.type in ("category", "integer", "boolean")
        and len(np.unique(values[rows])) > 1
        and len(np.unique(values)) <= len(values) / 3
    ]
    advice = "Add such rows up, or remove the repeats."
    if parting:
        advice = (
            f"They differ in {listed(parting, 3)}. If that names a series, add it with --series. "
            "If it is a part of the time, join the two into one column of dates. Otherwise add "
            "such rows up."
        )
    raise CannotTrain(
        f"A forecast takes one row for each series and period, and there are {len(rows):,} where "
        f"{whose}{quoted(str(recipe.time))} is in {period}. In all, "
        f"{len(cells) - len(distinct):,} of {len(cells):,} rows are such duplicates. {advice}"
    )


def _check_size(series: int, grid: Grid, rows: int) -> None:
    if series * len(grid.ticks) > max(_MOST_CELLS, _CELLS_A_ROW * rows):
        raise CannotTrain(
            f"{series:,} series of {len(grid.ticks):,} periods, with the horizon, are too many for "
            f"{rows:,} rows. Add the rows up by longer periods, or give a shorter --horizon."
        )


def _unused(
    typed: dict[str, TypedColumn], recipe: Recipe, first_rows: Integers
) -> Iterator[tuple[str, str]]:
    """The columns that can be no inputs, and why. `first_rows` are those of each row's series."""
    for name, (column, values) in typed.items():
        if name == recipe.time or name in recipe.series:
            continue
        if column.type in ("text", "date"):
            yield name, f"a forecast takes no other {column.type}"
        elif np.array_equal(values, values[first_rows], equal_nan=True):
            yield name, "never changes within a series"


def _open(column: Column) -> Column:
    """The coming periods bring new shops and new holidays, unless the recipe lists them all."""
    if isinstance(column, CategoryColumn):
        return column.model_copy(update={"closed": column.declared})
    return column


def _unlisted(pair: TypedColumn, first_rows: Integers) -> Column:
    """A series may be a person, so a value is named only if several series share it."""
    column, codes = pair
    assert isinstance(column, CategoryColumn)
    # The horizon says that a series is new, whichever of its columns makes it so.
    changes = {"common": None, "quiet": ("unseen",)}
    return _open(column.counted(codes[first_rows])).model_copy(update=changes)


def _coming(column: Column, grid: Grid) -> tuple[Column, dict[str, Any]]:
    """The time's column as requests send it, and the horizon's periods by its values."""
    ticks = grid.ticks[grid.periods :]
    periods = [*map(grid.frequency.name, ticks.tolist())]
    starts, ends = grid.frequency.starts(ticks), grid.frequency.starts(ticks + 1)
    changes: dict[str, Any] = {"nullable": False, "fillable": False}
    if isinstance(column, NumberColumn):
        changes |= {"rising": True}
    if isinstance(column, DateColumn):
        if ends[-1] > column.ceiling:
            raise UsageError(
                f"The horizon ends at {periods[-1]}, and a date over a century after the rows is "
                "refused as a mistake. Give a shorter --horizon."
            )
        changes |= {"formats": tuple(dict.fromkeys((*column.formats, *grid.frequency.formats)))}
    spans = {"periods": periods, "starts": starts.tolist(), "ends": ends.tolist()}
    return column.model_copy(update=changes), spans


def notes_on(series: Series, values: Floats) -> Iterator[Finding]:
    """What only the user can know of the rows. `values` are the target's, on the grid."""
    known = ~np.isnan(values)
    before, after = known.argmax(axis=1), known[:, ::-1].argmax(axis=1)
    spanned = int((values.shape[1] - before - after).sum())
    if missing := spanned - int(known.sum()):
        yield Finding(
            "missing_periods",
            f"Within their series, {counted(missing, 'period')} ({percent(missing / spanned)}) had "
            "no value, and were taken as unknown. If they mean 0, add rows that say so.",
        )
    if ended := np.count_nonzero(after):
        yield Finding(
            "ended_series",
            f"{ended:,} of {len(series):,} series have no value for the last period, "
            f"{series.grid.name(values.shape[1] - 1)}. They are forecast from where they stopped, "
            "with wider intervals.",
        )
    if inputs := [series.schema.names[at] for at in series.inputs]:
        yield Finding(
            "known_ahead",
            f"Requests send {listed(inputs)}, and the backtests knew the true values. Leave out "
            "with --drop any that is not known ahead, or the scores flatter the forecast.",
        )
