"""Reads from a workbook's XML what calamine does not tell."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

Place = tuple[int, int]
"""A cell's row and column, counted from 0."""

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_SPANNED = re.compile(rb'-spanned="(?:[2-9]|[0-9]{2})')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def uncomputed_formulas(path: Path, sheet: str) -> dict[Place, str]:
    """The cells of an .xlsx sheet whose formulas no spreadsheet has run, each with its name."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as book:
        if "xl/workbook.xml" not in book.namelist():
            return {}
        contents = ElementTree.fromstring(book.read("xl/workbook.xml"))
        values = dict(_formula_values(book, _part(book, contents, sheet)))
    # Some libraries save 0 for every formula, and ask the spreadsheet to work them out.
    asks = contents.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    are_stand_ins = asks and set(values.values()) == {"0"}
    return {_place(name): name for name, value in values.items() if are_stand_ins or value is None}


def opendocument_merges(path: Path, sheet: str) -> list[tuple[Place, Place]]:
    """The first and the last cell of each merge in an .ods sheet."""
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as book:
        if "content.xml" not in book.namelist():
            return []
        with book.open("content.xml") as file:
            if not _holds(file, _SPANNED):
                return []
            file.seek(0)
            return list(_spans(file, sheet))


def _spans(file: IO[bytes], sheet: str) -> Iterator[tuple[Place, Place]]:
    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    name, row = None, 0
    for event, element in ElementTree.iterparse(file, ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            name, row = element.get(f"{_TABLE}name"), 0
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            column = 0
            for cell in element if name == sheet else ():
                rows, columns = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                if rows * columns > 1:
                    yield (row, column), (row + rows - 1, column + columns - 1)
                column += count(cell, "columns-repeated")
            row += count(element, "rows-repeated")
            element.clear()


def _holds(file: IO[bytes], pattern: re.Pattern[bytes]) -> bool:
    end = b""
    while block := file.read(1 << 20):
        if pattern.search(end + block):
            return True
        end = block[-64:]
    return False


def _part(book: zipfile.ZipFile, contents: ElementTree.Element, sheet: str) -> str:
    tab = next(tab for tab in contents.iterfind(".//{*}sheet") if tab.get("name") == sheet)
    key = next(value for name, value in tab.items() if name.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(link.get("Target", "") for link in links if link.get("Id") == key)
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _formula_values(book: zipfile.ZipFile, part: str) -> Iterator[tuple[str, str | None]]:
    with book.open(part) as file:
        # Parsing takes longer than reading the whole sheet, and most sheets have no formula.
        if not _holds(file, _FORMULA):
            return
        file.seek(0)
        for _, row in ElementTree.iterparse(file):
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
