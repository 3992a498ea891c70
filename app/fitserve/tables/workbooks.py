"""Reads one sheet of an Excel or OpenDocument workbook."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fitserve.errors import BadTable, UsageError, listed, quoted, suggestion
from fitserve.notes import Note
from fitserve.schema.names import name_key
from fitserve.tables.cells import as_text
from fitserve.tables.layout import lay_out
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Row, Source


def open_workbook(path: Path, options: ReadOptions, expected: Collection[str]) -> Source:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheet, notes = _choose(path, book, options.sheet, expected)
    except CalamineError as error:
        raise BadTable(
            f"{path.name} cannot be read as a workbook: {quoted(str(error))}. If it is an archive, "
            "unpack it. Otherwise save it again, without a password."
        ) from None

    def rows() -> Iterator[Row]:
        return islice(_rows(sheet), options.skip_rows, None)

    return lay_out(path, rows, options, expected, notes, "row")


def _choose(
    path: Path, book: CalamineWorkbook, wanted: str | None, expected: Collection[str]
) -> tuple[CalamineSheet, list[Note]]:
    """The sheet that was asked for, or the only one with data, or with the most expected names."""
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    tabs = [tab for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
    names = [tab.name for tab in tabs]
    if wanted is not None:
        known = {str(n): name for n, name in enumerate(names, 1)} | {name_key(n): n for n in names}
        if name_key(wanted) not in known:
            raise UsageError(
                f"{path.name} has no sheet {quoted(wanted)}. {suggestion(wanted, names)}"
            )
        return load(known[name_key(wanted)]), []
    shown = [tab.name for tab in tabs if tab.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(load, shown) if sheet.start is not None]
    if not sheets:
        raise BadTable(f"{path.name} has no visible sheet with data. Name one with --sheet.")
    merits = [_merit(sheet, expected) for sheet in sheets]
    best = [sheet for sheet, merit in zip(sheets, merits, strict=True) if merit == max(merits)]
    if len(best) > 1:
        raise BadTable(
            f"{path.name} has several sheets with data: {listed(sheet.name for sheet in best)}. "
            "Choose one with --sheet."
        )
    others = [sheet.name for sheet in sheets if sheet is not best[0]]
    note = f"Read the sheet {quoted(best[0].name)}, not {listed(others)}. --sheet chooses another."
    return best[0], [Note("sheet", note)] if others else []


def _merit(sheet: CalamineSheet, expected: Collection[str]) -> tuple[int, bool]:
    """The most expected names in one of the top rows, and whether it is more than a note."""
    top = islice(_rows(sheet), 30)
    named = (sum(name_key(as_text(cell)) in expected for cell in cells) for _, cells in top)
    return max(named, default=0), sheet.width > 1 and sheet.height > 1


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is not None:
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        for number, cells in enumerate(rows, 1):
            yield number, list(map(_value, cells))


def _value(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    # A workbook keeps every number as a float, and shows a whole one without a point.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell
