"""Gives the columns of a pipeline that is to be compiled their types.

The fitted steps say which columns are categories, what those are and what a missing value was.
The data gives the other columns' types and ranges.
"""

import csv
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from fitserve.compiler.survey import Use
from fitserve.errors import BadTable, UsageError, quoted
from fitserve.importing.data import Data
from fitserve.schema.columns import (
    MISSING,
    BooleanColumn,
    CategoryColumn,
    Column,
    ColumnRule,
    NumberColumn,
    Remark,
    TextColumn,
)
from fitserve.schema.columns.category import MOST_CLOSED
from fitserve.schema.spellings import MISSING_SPELLINGS, NO_VALUE, NUMBER, PANDAS_MISSING
from fitserve.tables.columns import TableColumn
from fitserve.tables.inference import infer_column
from fitserve.tables.table import Table

INFINITY = re.compile("[+-]?inf(inity)?", re.IGNORECASE)


def codes_of(data: Data, option: str) -> tuple[str, dict[Any, float]]:
    """The heading that one --codes names, and its categories' codes. A missing value's is NaN's."""
    name, _, given = option.partition("=")
    heading = data.heading(name) or name
    order: list[Any] = [word.strip() for word in next(csv.reader([given], skipinitialspace=True))]
    if not order:
        cells = {*data.table.columns[heading]}
        order = data.categorical.get(heading) or sorted({*filter(None, data.written[heading])})
        if any((cell or "").casefold() in PANDAS_MISSING for cell in cells):
            raise UsageError(
                f"Column {quoted(heading)} has missing values, so list its categories in the order "
                f"of their codes: --codes '{name}=A,B' if a missing value stayed missing, and "
                f"'{name}=,A,B' if it became -1, as in pandas' `cat.codes`."
            )
    words = [*map(spelt, order)]
    if all(NUMBER.fullmatch(word) for word in words if word):
        numbers = [float(word) if word else "" for word in words]
        order = numbers if given or heading in data.categorical else sorted({*numbers})
    if len({*order}) < len(order):
        raise UsageError(f"--codes lists a category of {quoted(heading)} twice. List each once.")
    codes = {category: float(code) for code, category in enumerate(order, -(order[0] == ""))}
    return heading, {math.nan if own == "" else own: code for own, code in codes.items()}


def column_of(data: Data, name: str, use: Use) -> Column:
    cells = data.table.columns[name]
    if "text" in use.kinds:
        return TextColumn(name=name, nullable=None in cells)
    if "date" in use.kinds:
        return infer_column(data.table, name, ColumnRule(type="date"))
    if "category" not in use.kinds:
        return numeric_column(data.table, name)
    categories = tuple(map(spelt, use.categories))
    missing = PANDAS_MISSING | {spelt(use.missing).casefold()}
    missing -= {category.strip().casefold() for category in categories}
    if data.frame is not None:
        # A frame has missing values of its own, so a word in it is a value.
        words = {cell.strip().casefold() for cell in data.written[name].counts}
        missing -= words - {spelt(use.missing).casefold()}
    written = data.written[name]
    nullable = None in written or any(cell.strip().casefold() in missing for cell in written.counts)
    # pandas' nullable booleans reach an encoder as 0.0 and 1.0.
    is_spelt_as_truth = {*map(str.casefold, cells.counts)} - missing <= {"true", "false"}
    if use.categories == [False, True] and (type(use.categories[0]) is bool or is_spelt_as_truth):
        return BooleanColumn(name=name, nullable=nullable)
    numeric = not any(isinstance(category, str) for category in use.categories)
    return CategoryColumn(
        name=name,
        categories=categories,
        # A step that takes the category as a number too would need an unseen one's own value.
        closed=len(categories) <= MOST_CLOSED or "number" in use.kinds or use.closed,
        padded=numeric and any(cell[0] == "0" and cell[1:].isdigit() for cell in cells.counts),
        exact=not numeric,
        nullable=nullable,
        gaps=tuple(sorted(missing)),
    )


def cells_of(data: Data, column: Column) -> TableColumn:
    """What a request would hold. A model that compares texts minds every space in them."""
    as_written = column.type == "text" or (isinstance(column, CategoryColumn) and column.exact)
    return (data.written if as_written else data.table.columns)[column.name]


def own_values(data: Data, column: Column, use: Use, read: Any) -> Any:
    """The data's column as the model's user has it, in the type of `read`, which fitserve made."""
    name, cells = column.name, cells_of(data, column)
    if column.type in ("number", "integer"):
        return cells.numbers.astype(read.dtype)
    if not isinstance(column, CategoryColumn) or not column.exact:
        return read
    meant: dict[str | None, Any] = {cell: cell for cell in (*cells.coded.values, None)}
    for cell in meant:
        # Where fitserve assumes something, its warning says so.
        if (said := column.read(cell)) is MISSING:
            meant[cell] = use.missing
        elif isinstance(said, Remark) and said.kind == "respelt":
            meant[cell] = use.categories[int(said.value or 0)]
    values = np.array([*meant.values()], dtype=object)[cells.codes]
    # Only a frame in memory tells None from NaN.
    held = None if data.frame is None or data.is_file else data.frame[name]
    if held is not None and not isinstance(use.missing, str) and held.dtype == object:
        values = np.where(held.isna(), held, values)
    if isinstance(read, pd.Categorical):
        codes = read.categories.get_indexer(pd.Index(values, dtype=object))
        return pd.Categorical.from_codes(codes, dtype=read.dtype)
    return values


def numeric_column(table: Table, name: str) -> Column:
    """A column of numbers, or of true and false."""
    cells = table.columns[name]
    numbers = cells.value_numbers[~np.isnan(cells.value_numbers)]
    # The rows that hold an infinity are left out later, since no request can hold one.
    words = [w for w in cells.words if w.casefold() not in NO_VALUE and not INFINITY.fullmatch(w)]
    if not (words or len(numbers)):
        missing = sorted({*map(str.casefold, cells.words)} & (NO_VALUE - MISSING_SPELLINGS))
        return NumberColumn(name=name, low=0, high=0, nullable=True, gaps=tuple(missing))
    if not len(numbers) and {*map(str.casefold, words)} <= {"true", "false"}:
        return infer_column(table, name, ColumnRule(type="boolean"))
    for word in words:
        raise BadTable(
            f"Column {quoted(name)}, {table.place(cells.index(word))}: {quoted(word)} is not "
            "a number, and the pipeline reads this column as one. Give --data as the pipeline "
            "takes it, make the encoding a step of the pipeline, or give --codes for a column "
            "whose categories were numbered before fitting."
        )
    column = infer_column(table, name, ColumnRule(type="number"))
    if isinstance(column, NumberColumn) and (numbers == np.floor(numbers)).all():
        return column.model_copy(update={"type": "integer"})
    return column


def spelt(category: Any) -> str:
    """A fitted category as a file writes it."""
    if not isinstance(category, float) or not abs(category) < 1e30:
        return str(category)
    if category.is_integer():
        return str(int(category))
    return str(np.float32(category) if float(np.float32(category)) == category else category)
