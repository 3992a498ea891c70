"""Reads the table in one sheet of an Excel or OpenDocument workbook."""

import os
import pickle
import subprocess
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fitserve.errors import BadTable, FitserveError, listed, quoted
from fitserve.tables.arrays import values_of
from fitserve.tables.layout import lay_out
from fitserve.tables.options import ReadOptions
from fitserve.tables.sheets import Sheet
from fitserve.tables.source import Chunk, Row, Source


def open_workbook(path: Path, options: ReadOptions, expected: Collection[str]) -> Source:
    sheet = _loaded(path, options.sheet, expected)

    def rows() -> Iterator[Row]:
        return islice(_rows(sheet), options.skip_rows, None)

    source = lay_out(path, rows, options, expected, sheet.notes, "row")
    names = dict(enumerate(source.names, sheet.left))
    merged = _merged_values(sheet)
    return replace(
        source,
        # Merges are filled once the table is found, or a title across it would pass for a full row.
        chunks=lambda: (_filled(chunk, merged) for chunk in source.chunks()),
        unreadable=_unreadable(source, sheet, names),
        currencies={names[at]: signs for at, signs in sheet.currencies.items() if at in names},
    )


def _loaded(path: Path, wanted: str | None, expected: Collection[str]) -> Sheet:
    done = subprocess.run(
        [sys.executable, "-Pc", "from fitserve.tables.sheets import main; main()"],
        input=pickle.dumps((path, wanted, expected)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=False,
    )
    if done.returncode == 1:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].split(": ", 1)[-1]
        raise BadTable(
            f"{path.name} cannot be read as a workbook: {quoted(cause)}. Save it again, without a "
            "password or stray cells far from its table."
        )
    if done.returncode:
        raise BadTable(
            f"{path.name} has a sheet that is out of all proportion to the file's size. A stray "
            "cell far from the table does that, and Ctrl+End finds it. Delete it, name another "
            "sheet with --sheet, or save the table as CSV."
        )
    result: Sheet | FitserveError = pickle.loads(done.stdout)
    if isinstance(result, FitserveError):
        raise result
    return result


def _rows(sheet: Sheet) -> Iterator[Row]:
    last = 0
    for line, cells in chain.from_iterable(map(pickle.loads, sheet.batches)):
        yield from ((empty, []) for empty in range(last + 1, line))
        yield (last := line), cells


def _unreadable(source: Source, sheet: Sheet, names: dict[int, str]) -> dict[str, str]:
    """Why a column cannot be read, for each that has formulas with no value among its rows."""
    lines = {line for chunk in source.chunks() for line in chunk.lines} if sheet.formulas else ()
    cells: dict[str, list[str]] = {}
    for (row, column), cell in sheet.formulas.items():
        if row + 1 in lines and column in names:
            cells.setdefault(names[column], []).append(cell)
    return {
        name: f"Column {quoted(name)} has formulas that were never computed: {listed(found, 3)}. "
        f"Open {source.title} in a spreadsheet and save it, or write values in their place."
        for name, found in cells.items()
    }


def _merged_values(sheet: Sheet) -> dict[int, list[tuple[range, Any]]]:
    """By row number, the positions that each merge covers, and its value."""
    corners: dict[int, list[tuple[int, int, int]]] = {}
    for (top, left), (bottom, right) in sheet.merges:
        corners.setdefault(top + 1, []).append((bottom + 1, left - sheet.left, right - sheet.left))
    found: dict[int, list[tuple[range, Any]]] = {}
    running: list[tuple[int, range, Any]] = []
    for line, cells in _rows(sheet) if corners else ():
        for last, left, right in corners.get(line, ()):
            if 0 <= left < len(cells):
                running.append((last, range(left, right + 1), cells[left]))
        if cells and (running := [merge for merge in running if merge[0] >= line]):
            found[line] = [merge[1:] for merge in running]
    return found


def _filled(chunk: Chunk, merged: dict[int, list[tuple[range, Any]]]) -> Chunk:
    if not merged:
        return chunk
    columns = [list(values_of(cells)) for cells in chunk.columns]
    for row, line in enumerate(chunk.lines):
        for covered, value in merged.get(line, ()):
            for cells in columns[covered.start : covered.stop]:
                cells[row] = value
    return Chunk.of(chunk.lines, columns, chunk.faults)
