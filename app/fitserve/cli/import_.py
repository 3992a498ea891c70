"""`fitserve import`: from a pipeline that was fitted elsewhere to a saved version."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fitserve.cli import reading
from fitserve.cli.options import DEFAULT_MODELS, Models, say


def import_(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL.joblib", help="A fitted scikit-learn pipeline or estimator."),
    ],
    data: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="Rows as the pipeline takes them, with a header. They give the columns' types "
            "and ranges, and the compiled model is proven equal on them.",
        ),
    ],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The model's name.")],
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The data's column of answers, if any.")
    ] = None,
    header: reading.Header = None,
    separator: reading.Separator = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    skip_rows: reading.SkipRows = None,
    decimal: reading.Decimal = None,
    date_format: reading.DateFormat = None,
    no_promote: Annotated[
        bool, typer.Option("--no-promote", help="Save the version, but do not make it live.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the model's description instead of the summary.")
    ] = False,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Compile a scikit-learn pipeline that was fitted elsewhere, and save it as a new version.

    The file is a pickle, and opening a pickle runs any code that is in it, with your permissions.
    Import only a file that you would trust as a program. No other command opens a pickle.
    """
    from fitserve.cli.summary import description, print_summary
    from fitserve.importing.run import ImportOptions, import_pipeline
    from fitserve.store.folder import ModelFolder
    from fitserve.tables.options import ReadOptions

    read_options = ReadOptions(
        header=header,
        separator=separator,
        encoding=encoding,
        sheet=sheet,
        skip_rows=skip_rows,
        decimal=decimal,
        date_format=date_format,
    )
    options = ImportOptions(model=model, data=data, name=name, target=target, reading=read_options)
    saved = import_pipeline(options, ModelFolder(models), say, promote=not no_promote)
    print_summary(saved, messages_only=as_json)
    if as_json:
        print(json.dumps(description(saved), indent=2))
