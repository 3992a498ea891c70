"""Tells a spreadsheet's rows of totals from data that happens to be called Total."""

import math
import re
from collections.abc import Iterable, Sequence

from fitserve.tables.header import is_value
from fitserve.tables.numbers import readings

FEWEST_KEPT = 10
"""Of the rows above, at least so many are at hand, if there are so many."""

_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|итого|合计|总计|合計) ?:?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"(.+ )?(sub-?)?total ?:?", re.IGNORECASE)

Cells = Sequence[str]


def is_total(cells: Cells, above: Sequence[Cells]) -> bool:
    """Whether a row at the end holds totals: so labelled, and with blanks or with sums."""
    label = next(filter(None, cells))
    column = cells.index(label)
    if not _is_labelled(_TOTAL, cells) or any(label in row[column : column + 1] for row in above):
        return False
    return "" in cells or _has_sum(cells, above)


def is_subtotal(cells: Cells, above: Iterable[Cells]) -> bool:
    """Whether a row such as 'North Total' closes the group above it. Here both signs are needed."""
    return "" in cells and _is_labelled(_SUBTOTAL, cells) and _has_sum(cells, [*above])


def _is_labelled(pattern: re.Pattern[str], cells: Cells) -> bool:
    label, *others = filter(None, cells)
    return bool(pattern.fullmatch(label) and others) and all(
        is_value(c) or c == "-" for c in others
    )


def _has_sum(cells: Cells, above: Sequence[Cells]) -> bool:
    """Whether a number could be its column's sum. `above` may be only the last of its rows."""
    for column, cell in enumerate(cells):
        for mark, total in readings(cell).items():
            spelt = [readings(row[column]).get(mark) for row in above if column < len(row)]
            parts = [float(part) for part in spelt if part]
            exceeds = len(above) >= FEWEST_KEPT and float(total) > sum(map(abs, parts))
            if any(parts) and (exceeds or math.isclose(float(total), sum(parts), rel_tol=0.01)):
                return True
    return False
