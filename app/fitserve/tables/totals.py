"""Tells a spreadsheet's rows of totals from data that happens to be called Total."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from fitserve.tables.header import is_value
from fitserve.tables.numbers import readings

FEWEST_KEPT = 10
"""Of the rows above, at least so many are at hand, if there are so many."""

_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|gesamt(ergebnis)?"
    r"|итого|合计|总计|合計|総計) ?:?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"(.+ )?(sub-?)?total ?:?", re.IGNORECASE)

Cells = Sequence[str]


def is_total(cells: Cells, above: Sequence[Cells]) -> bool:
    """Whether a row at the end holds totals: so labelled, and with blanks or with sums."""
    if not _TOTAL.fullmatch(label := _label(cells)):
        return False
    column = cells.index(label)
    if any(label in row[column : column + 1] for row in above):
        return False
    return "" in cells or _has_sum(cells, above)


def mentions_total(text: str) -> bool:
    """Whether it has a spreadsheet's word for a group's totals. A pattern would slow every row."""
    text = text.lower()
    return "total" in text or "ergebnis" in text or "汇总" in text or "集計" in text


def is_subtotal(cells: Cells, group: Iterator[Cells]) -> bool:
    """Whether a row such as 'North Total' closes the group, whose rows come last first.

    It needs that very label and blanks, or else a sum of all the group's rows.
    """
    if not mentions_total(label := _label(cells)):
        return False
    if not _has_sum(cells, last := [*islice(group, FEWEST_KEPT)]):
        return False
    if "" in cells and _SUBTOTAL.fullmatch(label):
        return True
    rows = [*last, *group]
    is_new = not any(label in row for row in rows)
    return is_new and len(rows) > 1 and _has_sum(cells, rows, is_whole=True)


def _label(cells: Cells) -> str:
    """The words of a row that has only numbers after them."""
    label, *others = filter(None, cells)
    return label if others and all(is_value(c) or c == "-" for c in others) else ""


def _has_sum(cells: Cells, above: Sequence[Cells], is_whole: bool = False) -> bool:
    """Whether a number could be its column's sum. `above` may be only the last of its rows."""
    for column, cell in enumerate(cells):
        for mark, total in readings(cell).items():
            spelt = [readings(row[column]).get(mark) for row in above if column < len(row)]
            parts = [float(part) for part in spelt if part]
            is_part = not is_whole and len(above) >= FEWEST_KEPT
            exceeds = is_part and float(total) > sum(map(abs, parts))
            equals = math.isclose(float(total), sum(parts), rel_tol=1e-4 if is_whole else 0.01)
            if any(parts) and (exceeds or equals):
                return True
    return False
