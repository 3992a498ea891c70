"""Decides from a table's first rows which of them names the columns, and where the data starts."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from pathlib import Path
from statistics import median_high

from fitserve.errors import BadTable, listed
from fitserve.schema.spellings import NO_VALUE, name_key
from fitserve.tables.cells import is_value
from fitserve.tables.dates import looks_like_date
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Row

SAMPLE_ROWS = 200

_TOP_ROWS = 30
_LONGEST_NAME = 80
_YEAR = re.compile("(?:1[89]|20)[0-9]{2}")
_WHOLE = re.compile("[0-9]{1,9}")


@dataclass(frozen=True)
class Header:
    """The names, which are empty without a header; the header's lines; and the data's first."""

    headings: list[str]
    lines: tuple[int, ...]
    first_line: int


@dataclass(frozen=True)
class _Clues:
    """How many of a row's cells are out of place in their columns, and how many are at home."""

    words_over_values: int = 0
    values: int = 0
    new_labels: int = 0
    known_labels: int = 0


def filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def find_header(
    path: Path, sample: list[Row], options: ReadOptions, expected: Collection[str]
) -> Header:
    """`sample` holds the first rows that are not empty, as stripped text."""
    grid = [cells for _, cells in sample]
    named = _named_row(grid, expected) if expected and options.header is not False else None
    if options.skip_rows is not None:
        start = 0
    else:
        start = _first_full_row(grid) if named is None else named
    has_header = options.header
    if has_header is None:
        has_header = start == named or _is_header(grid[start], grid[start + 1 :])
        if has_header and _may_be_labels(grid[start], grid[start + 1 :], expected):
            has_header = None
    if has_header is None:
        raise BadTable(
            f"The first row of {path.name} could be data or the names of the columns: "
            f"{listed(grid[start], 4)}. Give --header or --no-header."
        )
    line, headings = sample[start]
    below = grid[start + 1 :]
    width = Counter(map(len, below or grid)).most_common(1)[0][0]
    if not has_header:
        return Header([""] * width, (), line)
    if _has_row_names(headings, below):
        headings = ["", *headings]
    if more := _more_headings(below):
        # Under names that need no help, repeats are units.
        pairs = zip(headings, below[0], strict=False)
        upper = [heading for heading, name in pairs if name]
        needs_help = "" in upper or len(set(upper)) < len(upper)
        grouped = _grouped(headings, below[0], expected) if needs_help else None
        lines = (line, sample[start + 1][0]) if grouped else (line,)
        return Header(grouped or headings, lines, sample[start + more][0] + 1)
    if start and (grouped := _grouped(grid[start - 1], headings, expected)):
        return Header(grouped, (sample[start - 1][0], line), line + 1)
    return Header(headings, (line,), line + 1)


def _grouped(groups: list[str], names: list[str], expected: Collection[str]) -> list[str] | None:
    """The names of a header in two rows, where only the upper tells the lower's repeats apart."""
    repeated = {name for name, count in Counter(filter(None, names)).items() if count > 1}
    # A model that knows a repeat by its number, as low_2, finds it by that.
    if not repeated or any(name_key(f"{name}_2") in expected for name in repeated):
        return None
    groups = (groups + [""] * len(names))[: len(names)]
    joined, group = [], ""
    for upper, following, name in zip_longest(groups, groups[1:], names):
        group = upper or group
        both = f"{group} {name}".strip()
        # A survey's question over its one column needs no Response after it.
        is_alone = upper and following != "" and groups.count(upper) == 1
        is_enough = is_alone and name_key(both) not in expected
        joined.append((upper if is_enough else both) if name in repeated else name or upper)
    return joined if len({*filter(None, joined)}) == filled(joined) else None


def _named_row(grid: list[list[str]], expected: Collection[str]) -> int | None:
    """The row with the most expected names. A word that recurs below is a label, not a name."""

    def names(position: int) -> int:
        row = grid[position]
        if filled(row) == 1 < _usual_fill(grid):
            return 0
        return sum(
            all(other[column : column + 1] != [cell] or other == row for other in grid)
            for column, cell in enumerate(row)
            if name_key(cell) in expected and not is_value(cell)
        )

    def merit(position: int) -> tuple[int, int]:
        return names(position), filled(grid[position])

    best = max(range(min(len(grid), _TOP_ROWS)), key=merit)
    if not names(best):
        return None
    is_data = best > _first_full_row(grid) and _is_header(grid[best], grid[best + 1 :]) is False
    return None if is_data else best


def _usual_fill(grid: list[list[str]]) -> int:
    fills = list(map(filled, grid))
    return max(median_high(fills), median_high(fills[len(fills) // 2 :]))


def _first_full_row(grid: list[list[str]]) -> int:
    """The first row of the table itself: those above it have fewer cells, as titles do."""
    usual = _usual_fill(grid)
    start = next(position for position, row in enumerate(grid) if filled(row) >= usual)
    # A full row that is data may have emptier rows above it, and a header with names left out.
    while start and not _is_header(grid[start], grid[start + 1 :]):
        above = grid[start - 1]
        fits = len(above) >= len(grid[start]) - 1 and filled(above) > 1
        if not (fits or (len(above) == len(grid[start]) and _clues(above, grid[start:]).values)):
            break
        start -= 1
    return start if start < _TOP_ROWS else 0


def _is_header(row: list[str], below: list[list[str]]) -> bool | None:
    """Whether a row names the columns. None if the signs point both ways."""
    clues = _clues(row, below)
    if clues.words_over_values > clues.values + clues.known_labels or _is_series(row, below):
        return True
    if clues.words_over_values:
        return None
    if clues.values:
        return None if clues.new_labels > 1 and not clues.known_labels else False
    if clues.known_labels > clues.new_labels:
        return False
    if all(other == row for other in below):
        return not any(map(is_value, row))
    sentences = any(len(cell) > _LONGEST_NAME or len(cell.split()) > 4 for cell in row)
    return None if sentences and not clues.new_labels else True


def _may_be_labels(row: list[str], below: list[list[str]], expected: Collection[str]) -> bool:
    """Whether as many of a row's words recur below as are new there, and none was asked for."""
    clues = _clues(row, below)
    is_tied = clues.known_labels == clues.new_labels > 0 and not clues.words_over_values
    return is_tied and not any(name_key(cell) in expected for cell in row)


def _clues(row: list[str], below: list[list[str]]) -> _Clues:
    clues: Counter[str] = Counter()
    below = [other for other in below if other != row]
    for column, cell in enumerate(row[:100]):
        if not (cells := column_of(below, column)) or cell.casefold() in NO_VALUE:
            continue
        if are_values(cells):
            clues["values" if _is_among(cell, cells) else "words_over_values"] += 1
        elif cell in cells:
            clues["known_labels"] += 1
        elif len(set(cells)) <= len(cells) / 2:
            clues["new_labels"] += 1
    return _Clues(**clues)


def column_of(grid: list[list[str]], column: int) -> list[str]:
    """Its cells, without the missing ones."""
    cells = (row[column] for row in grid if len(row) > column)
    return [text for text in cells if text.casefold() not in NO_VALUE]


def are_values(cells: list[str]) -> bool:
    some = cells[:: 1 + len(cells) // 20]
    return sum(map(is_value, some)) > 0.6 * len(some)


def _is_among(cell: str, values: list[str]) -> bool:
    """Whether it is a value like these, and no date that heads numbers or year over fractions."""
    if looks_like_date(cell):
        return any(map(looks_like_date, values))
    is_year = _YEAR.fullmatch(cell) and len(values) > 2
    return is_value(cell) and not (is_year and all(re.search("[.,][0-9]", v) for v in values))


def _is_series(row: list[str], below: list[list[str]]) -> bool:
    """Whether its numbers are years in order, or step evenly as 0, 1, 2 do, unlike those below."""
    columns = [column for column, cell in enumerate(row) if is_value(cell)]
    if len(columns) < 3 or not all(_WHOLE.fullmatch(row[column]) for column in columns):
        return False
    steps = {int(row[later]) - int(row[column]) for column, later in pairwise(columns)}
    under = [cell for column in columns for cell in column_of(below, column)]
    if min(steps) <= 0 <= max(steps):
        return False
    if all(_YEAR.fullmatch(row[column]) for column in columns):
        return sum(map(bool, map(_YEAR.fullmatch, under))) < len(under) / 2
    wholes = sum(map(str.isdigit, under))
    # A data frame without names is saved with 0, 1, 2 and so on.
    is_frame = row[columns[0]] == "0" and len(columns) == filled(row) and wholes < len(under)
    return len(steps) == 1 and (is_frame or (len(below) > 2 and wholes < len(under) / 2))


def _has_row_names(headings: list[str], below: list[list[str]]) -> bool:
    """Whether each row starts with its own number, which R leaves out of the header."""
    longer = len(below) > 1 and all(len(row) == len(headings) + 1 and row[-1] for row in below)
    return longer and all(row[0] == str(number) for number, row in enumerate(below, 1))


def _more_headings(below: list[list[str]]) -> int:
    """How many rows under the names are headings too, such as units or a survey's questions."""
    top = min(_TOP_ROWS, len(below) // 4)
    for count, row in enumerate(below[:-1]):
        if not _is_heading(row, below, below[max(top, count + 1) :]):
            return count
    return 0


def _is_heading(row: list[str], below: list[list[str]], data: list[list[str]]) -> bool:
    """Whether none of its cells is at home among the `data`, and enough are out of place."""
    over_values = over_labels = 0
    for column, cell in enumerate(row[:100]):
        counts = Counter(cells := column_of(data, column))
        if not cells or cell.casefold() in NO_VALUE:
            # A survey leaves the heading over its respondents' numbers empty.
            over_labels += column == 0 and len(counts) == len(data) > _TOP_ROWS
        elif cell in counts:
            # A tick box's column holds its own heading, or nothing.
            if len(counts) > 1 or len(cells) == len(data):
                return False
        elif are_values(cells):
            if is_value(cell):
                return False
            over_values += 1
        elif [*counts.values()].count(1) <= len(cells) / 50:
            over_labels += column_of(below, column).count(cell) <= 2
    words = [cell for cell in row if cell.strip("-–")]
    if not words or (over_values and all(re.fullmatch(r"[(\[].*[)\]]", w) for w in words)):
        return True
    has_figure = any(len(word) <= 12 and re.search(r"\b\d", word) for word in words)
    clues = over_values + over_labels
    return not has_figure and clues > min(2, len(words) / 2) and bool(over_values or clues > 1)
