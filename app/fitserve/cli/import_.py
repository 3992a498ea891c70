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
        typer.Argument(
            metavar="SOURCE",
            help="A pickle, a skops file, an MLflow folder, or a model file of XGBoost, LightGBM "
            "or CatBoost.",
        ),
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
    python: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The Python that saved it, if its libraries differ."),
    ] = None,
    uncompiled: Annotated[
        bool,
        typer.Option(
            "--uncompiled",
            help="Keep any object with `predict` as a pickle. Serving it needs --trust-pickles.",
        ),
    ] = False,
    code: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .py file with the classes that a notebook defined."),
    ] = None,
    trust_type: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A type that a skops file may hold. Can be repeated."),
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
    """Compile a model that was fitted elsewhere, and save it as a new version.

    Opening a pickle runs any code that is in it, with your permissions. Import only a pickle, or an
    MLflow folder, that you would trust as a program.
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
    options = ImportOptions(
        model=model,
        data=data,
        name=name,
        target=target,
        reading=read_options,
        python=python,
        uncompiled=uncompiled,
        code=code,
        trusted_types=trust_type or (),
    )
    saved = import_pipeline(options, ModelFolder(models), say, promote=not no_promote)
    print_summary(saved, messages_only=as_json)
    if as_json:
        print(json.dumps(description(saved), indent=2))
