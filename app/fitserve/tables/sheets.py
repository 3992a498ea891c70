"""Loads one sheet of a workbook. It runs in a process of its own, which `workbooks.py` starts.

calamine holds a sheet as a full rectangle, and aborts its process where that does not fit. What it
does not give, this reads from the workbook's XML.
"""

import io
import pickle
import re
import sys
import unicodedata
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fitserve.checks import Finding
from fitserve.errors import BadTable, FitserveError, UsageError, listed, quoted, suggestion
from fitserve.schema.spellings import CURRENCY, name_key
from fitserve.tables.cells import as_text

Place = tuple[int, int]
"""A cell's row and column, counted from 0."""

# Each limit is a base and an amount for every byte of the file.
_MEMORY, _SECONDS, _CELLS = (400e6, 300), (10, 5e-5), (2e6, 20)

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_SPANNED_OR_PRICED = re.compile(rb'-spanned="(?:[2-9]|[0-9]{2})|:currency=')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CURRENCY = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}currency"
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
"""OpenDocument names a currency by its code, and shows these by their signs."""


@dataclass
class Sheet:
    """`batches` are pickled lists of the rows that hold anything, each row with its number.

    Those rows start at the column `left`. `formulas` names the cells that were never computed, and
    `currencies` has, by column and row number, the sign that a cell's format shows.
    """

    notes: list[Finding]
    left: int
    batches: list[bytes] = field(default_factory=list)
    merges: list[tuple[Place, Place]] = field(default_factory=list)
    formulas: dict[Place, str] = field(default_factory=dict)
    currencies: dict[int, dict[int, str]] = field(default_factory=dict)


def main() -> None:
    """Takes `load`'s arguments on standard input, and prints its result or its error."""
    path, wanted, expected = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":
        import resource

        limits = {resource.RLIMIT_AS: _MEMORY, resource.RLIMIT_CPU: _SECONDS}
        for kind, limit in (limits | {resource.RLIMIT_CORE: (0, 0)}).items():
            held = [each for each in resource.getrlimit(kind) if each != resource.RLIM_INFINITY]
            resource.setrlimit(kind, (min([_allowed(limit, path), *held]),) * 2)
    try:
        pickle.dump(load(path, wanted, expected), sys.stdout.buffer)
    except FitserveError as error:
        pickle.dump(error, sys.stdout.buffer)
    except MemoryError:
        sys.exit(2)  # Any other error gives 1.


def _allowed(limit: tuple[float, float], path: Path) -> int:
    return int(limit[0] + limit[1] * path.stat().st_size)


def load(path: Path, wanted: str | None, expected: Collection[str]) -> Sheet:
    with path.open("rb") as file:
        cells, notes = _choose(path, CalamineWorkbook.from_filelike(file), wanted, expected)
    sheet = Sheet(notes, cells.start[1] if cells.start else 0)
    rows, room = _rows(cells), _allowed(_CELLS, path)
    while batch := list(islice(rows, 1 + 50_000 // max(1, cells.width))):
        if (room := room - len(batch) * cells.width) < 0:
            raise MemoryError
        sheet.batches.append(pickle.dumps(batch))
    name = cells.name
    with suppress(MergedCellsNotSupported):
        sheet.merges = cells.merged_cell_ranges
    del cells
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as book:
            if "xl/workbook.xml" in book.namelist():
                _read_excel_xml(book, name, sheet)
            elif "content.xml" in book.namelist():
                _read_opendocument_xml(book.read("content.xml"), name, sheet)
    return sheet


def _choose(
    path: Path, book: CalamineWorkbook, wanted: str | None, expected: Collection[str]
) -> tuple[CalamineSheet, list[Finding]]:
    """The sheet that was asked for, or the only one with data, or with the most expected names."""

    def opened(name: str) -> CalamineSheet:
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
        return opened(known[name_key(wanted)]), []
    shown = [tab.name for tab in tabs if tab.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(opened, shown) if sheet.start is not None]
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


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[Any]]]:
    if sheet.start is not None:
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        for number, cells in enumerate(rows, 1):
            if cells.count("") < len(cells):
                yield number, list(map(_value, cells))


def _value(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    # A workbook keeps every number as a float, and shows a whole one without a point.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def _read_excel_xml(book: zipfile.ZipFile, name: str, sheet: Sheet) -> None:
    contents = ElementTree.fromstring(book.read("xl/workbook.xml"))
    tab = next(tab for tab in contents.iterfind(".//{*}sheet") if tab.get("name") == name)
    key = next(value for name, value in tab.items() if name.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(link.get("Target", "") for link in links if link.get("Id") == key)
    xml = book.read("xl/" + target.removeprefix("/").removeprefix("xl/"))
    if signs := _currency_styles(book):
        styled = rf'<(?:\w+:)?c(?=[^>]* s="({"|".join(signs)})")[^>]* r="([A-Z]+[0-9]+)"'
        for found in re.finditer(styled.encode(), xml):
            row, column = _place(found[2].decode())
            sheet.currencies.setdefault(column, {})[row + 1] = signs[found[1].decode()]
    # Parsing takes longer than reading the whole sheet, and most sheets have no formula.
    values = dict(_formula_values(xml)) if _FORMULA.search(xml) else {}
    # Some libraries save 0 for every formula, and ask the spreadsheet to work them out.
    asks = contents.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    are_zeros = asks and set(values.values()) == {"0"}
    sheet.formulas = {_place(at): at for at, value in values.items() if are_zeros or value is None}


def _currency_styles(book: zipfile.ZipFile) -> dict[str, str]:
    """The sign of each style that shows one, by the style's number."""
    if "xl/styles.xml" not in book.namelist():
        return {}
    styles = ElementTree.fromstring(book.read("xl/styles.xml"))
    signs = {}
    for form in styles.iterfind("{*}numFmts/{*}numFmt"):
        # [$€-407] is a sign with its locale, [$-409] a locale alone, and _€ a space as wide as €.
        code = unicodedata.normalize(
            "NFKC", re.sub(r"\[\$-.*?]|_.", "", form.get("formatCode", ""))
        )
        if found := re.search(rf"\[\$([^].-]+)|({CURRENCY})", code):
            signs[form.get("numFmtId")] = found[1] or found[2]
    used = (style.get("numFmtId") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(number): signs[form] for number, form in enumerate(used) if form in signs}


def _formula_values(xml: bytes) -> Iterator[tuple[str, str | None]]:
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if row.tag.endswith("}row"):
            for cell in row.iterfind("{*}c[@r]"):
                if cell.find("{*}f") is not None:
                    value = cell.findtext("{*}v")
                    yield cell.attrib["r"], value if value or cell.get("t") == "str" else None
            row.clear()


def _place(name: str) -> Place:
    letters = name.rstrip("0123456789")
    column = sum(26**power * (ord(letter) - 64) for power, letter in enumerate(letters[::-1]))
    return int(name[len(letters) :]) - 1, column - 1


def _read_opendocument_xml(xml: bytes, name: str, sheet: Sheet) -> None:
    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    if not _SPANNED_OR_PRICED.search(xml):
        return
    table, row = None, 0
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            table, row = element.get(f"{_TABLE}name"), 0
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            column, lines = 0, range(row + 1, row + 1 + count(element, "rows-repeated"))
            for cell in element if table == name else ():
                down, across = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                if down * across > 1:
                    sheet.merges.append(((row, column), (row + down - 1, column + across - 1)))
                columns = range(column, column := column + count(cell, "columns-repeated"))
                for each in columns if (code := cell.get(_CURRENCY, "")) else ():
                    signs = sheet.currencies.setdefault(each, {})
                    signs |= dict.fromkeys(lines, _SIGNS.get(code, code))
            row += len(lines)
            element.clear()
