"""`fitserve predict`: score a file."""

import gc
from pathlib import Path
from typing import Annotated, Literal

import typer

from fitserve.cli import reading
from fitserve.cli.options import DEFAULT_MODELS, Models, say
from fitserve.errors import BadRequest, UsageError


def predict(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model.")],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, Excel, Parquet or JSON Lines.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A .csv, .parquet or .jsonl file to write."
        ),
    ] = None,
    missing: Annotated[
        Literal["refuse", "fill"],
        typer.Option(help="What to do with a gap in a column that had none in training."),
    ] = "refuse",
    models: Models = DEFAULT_MODELS,
    version: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="A version other than the live one.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="The probability from which the positive class is chosen."),
    ] = None,
    trust_pickles: Annotated[
        bool,
        typer.Option(
            "--trust-pickles",
            envvar="FITSERVE_TRUST_PICKLES",
            help="Open an uncompiled model, which runs the code in its pickle.",
        ),
    ] = False,
    header: reading.Header = None,
    separator: reading.Separator = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    skip_rows: reading.SkipRows = None,
    decimal: reading.Decimal = None,
    date_format: reading.DateFormat = None,
) -> None:
    """Score a table, and print it as CSV with the predictions added.

    A row that the model refuses gets its reason in the column 'error'. The others are scored, and
    the exit status is 1.
    """
    from fitserve.batch.scoring import score_file
    from fitserve.serving.model import Model
    from fitserve.serving.request import Options
    from fitserve.store.folder import ModelFolder
    from fitserve.tables.options import ReadOptions

    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold is a probability. Give one from 0 to 1, not {threshold}.")
    options = Options(threshold, fill=missing == "fill")
    read_options = ReadOptions(
        header=header,
        separator=separator,
        encoding=encoding,
        sheet=sheet,
        skip_rows=skip_rows,
        decimal=decimal,
        date_format=date_format,
    )
    model = Model(ModelFolder(models, trust_pickles).open(name, version))
    try:
        model.check("predict", options)
    except BadRequest as error:
        raise UsageError(f"{error} Leave out --threshold.") from None
    # Each chunk makes thousands of lists and frees them, so the collector would search in vain.
    gc.set_threshold(100_000)
    out = None if out == Path("-") else out
    summary = score_file(model, file, out, read_options, options)
    for note in summary.notes:
        say(str(note))
    warned = f", {summary.warned:,} of them with warnings" if summary.warned else ""
    say(
        f"Scored {summary.rows - summary.refused:,} of {summary.rows:,} rows with {name} version "
        f"{model.version}{warned}." + (f" Wrote {out}." if out else "")
    )
    if summary.refused:
        say(
            f"Refused {summary.refused:,}, each with its reason. The first is {summary.first_error}"
        )
        if summary.fillable:
            say("To score rows with gaps all the same, give --missing fill.")
        raise typer.Exit(1)
