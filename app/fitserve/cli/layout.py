"""Tables for a terminal."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len


def aligned(rows: Sequence[Sequence[str]], numbers: bool = False, most: int = 60) -> Iterator[str]:
    """Cells in columns, by their width on a terminal. Numbers stand to the right."""
    shown = rows[:most]
    widths = [max(map(cell_len, cells)) for cells in zip(*shown, strict=True)]
    for row in shown:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            pad + cell if numbers and position else cell + pad
            for position, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ]
        yield f"  {'  '.join(cells)}".rstrip()
    if len(rows) > len(shown):
        yield f"  and {len(rows) - len(shown):,} more"
