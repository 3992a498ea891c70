"""The options that say how a table is read, shared by every command that reads one."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fitserve.tables.options import ReadOptions

Sql = Annotated[
    str | None,
    typer.Option(
        "--sql",
        metavar="QUERY",
        help="Read a query's rows. FILE is then a SQLite file or a PostgreSQL URL.",
    ),
]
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


def read_options(
    sql: Sql = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    skip_rows: SkipRows = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
) -> "ReadOptions":
    from fitserve.tables.options import ReadOptions

    return ReadOptions(
        sql=sql,
        header=header,
        separator=separator,
        encoding=encoding,
        sheet=sheet,
        skip_rows=skip_rows,
        decimal=decimal,
        date_format=date_format,
    )
