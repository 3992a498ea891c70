"""The options that say how a table is read, shared by `train`, `import` and `predict`."""

from typing import Annotated

import typer

Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether a row of column names comes first."),
]
Separator = Annotated[
    str | None,
    typer.Option("--separator", metavar="CHAR", help="What parts the cells, such as ';' or 'tab'."),
]
Encoding = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="The text encoding, such as cp1252."),
]
Sheet = Annotated[
    str | None,
    typer.Option("--sheet", metavar="NAME", help="A workbook's sheet, by name or position from 1."),
]
SkipRows = Annotated[
    int | None,
    typer.Option("--skip-rows", metavar="N", min=0, help="How many lines lie above the table."),
]
Decimal = Annotated[
    str | None,
    typer.Option("--decimal", metavar="MARK", help="The decimal mark: '.' or ','."),
]
DateFormat = Annotated[
    str | None,
    typer.Option("--date-format", metavar="FORMAT", help="How dates are spelt, such as %d/%m/%Y."),
]
