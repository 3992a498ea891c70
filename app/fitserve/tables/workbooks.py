"""Reads one sheet of an Excel or OpenDocument workbook."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fitserve.checks import Finding
from fitserve.errors import BadTable, UsageError, listed, quoted, suggestion
from fitserve.schema.names import name_key
from fitserve.tables.cells import as_text
from fitserve.tables.layout import lay_out
from fitserve.tables.options import ReadOptions
from fitserve.tables.sheet_xml import Place, opendocument_merges, uncomputed_formulas
from fitserve.tables.source import Chunk, Row, Source


def open_workbook(path: Path, options: ReadOptions, expected: Collection[str]) -> Source:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheet, notes = _choose(path, book, options.sheet, expected)
        formulas = uncomputed_formulas(path, sheet.name)
        merged = _merged_values(path, sheet)
    except (CalamineError, BadZipFile, ParseError, KeyError, ValueError) as error:
        raise BadTable(
            f"{path.name} cannot be read as a workbook: {quoted(str(error))}. Save it again, "
            "without a password."
        ) from None

    def rows() -> Iterator[Row]:
        return islice(_rows(sheet), options.skip_rows, None)

    source = lay_out(path, rows, options, expected, notes, "row")
    source = replace(source, unreadable=_unreadable(source, sheet, formulas))
    # Merges are filled once the table is found, or a title across it would pass for a full row.
    return replace(source, chunks=lambda: (_filled(chunk, merged) for chunk in source.chunks()))


def _unreadable(source: Source, sheet: CalamineSheet, formulas: dict[Place, str]) -> dict[str, str]:
    """Why a column cannot be read, for each that has formulas with no value among its rows."""
    lines = {line for chunk in source.chunks() for line in chunk.lines} if formulas else set()
    cells: dict[str, list[str]] = {}
    for (row, column), cell in formulas.items():
        if row + 1 in lines and 0 <= (position := column - _left(sheet)) < len(source.names):
            cells.setdefault(source.names[position], []).append(cell)
    return {
        name: f"Column {quoted(name)} has formulas that were never computed: {listed(found, 3)}. "
        f"Open {source.title} in a spreadsheet and save it, or write values in their place."
        for name, found in cells.items()
    }


def _merged_values(path: Path, sheet: CalamineSheet) -> dict[int, list[tuple[range, Any]]]:
    """By row number, the positions that each merge covers, and its value."""
    try:
        merges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        merges = opendocument_merges(path, sheet.name)
    corners = {top + 1 for (top, _), _ in merges}
    rows = {line: cells for line, cells in _rows(sheet) if line in corners} if merges else {}
    found: dict[int, list[tuple[range, Any]]] = {}
    for (top, left), (bottom, right) in merges:
        cells = rows.get(top + 1, [])
        covered = range(left - _left(sheet), min(right - _left(sheet) + 1, len(cells)))
        if covered and covered[0] >= 0:
            for line in range(top + 1, min(bottom, sheet.total_height) + 2):
                found.setdefault(line, []).append((covered, cells[covered[0]]))
    return found


def _filled(chunk: Chunk, merged: dict[int, list[tuple[range, Any]]]) -> Chunk:
    columns = list(map(list, chunk.columns))
    for row, line in enumerate(chunk.lines):
        for covered, value in merged.get(line, ()):
            for cells in columns[covered.start : covered.stop]:
                cells[row] = value
    return replace(chunk, columns=columns)


def _left(sheet: CalamineSheet) -> int:
    return sheet.start[1] if sheet.start else 0


def _choose(
    path: Path, book: CalamineWorkbook, wanted: str | None, expected: Collection[str]
) -> tuple[CalamineSheet, list[Finding]]:
    """The sheet that was asked for, or the only one with data, or with the most expected names."""

    def load(name: str) -> CalamineSheet:
        try:
            return book.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            return book.get_sheet_by_name(name, load_merged_cells=False)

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
    return best[0], [Finding("sheet", note)] if others else []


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
