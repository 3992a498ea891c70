"""`fitserve predict`: score a file."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fitserve.cli.options import (
    DEFAULT_MODELS,
    Missing,
    Models,
    Name,
    TrustPickles,
    prepare_to_stream,
    say,
    with_options,
)
from fitserve.errors import InvalidOption, UsageError
from fitserve.options import TableOptions, flag


@with_options
def predict(
    name: Name,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A table, a database, or - for standard input.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A .csv, .parquet or .jsonl file to write instead.",
        ),
    ] = None,
    missing: Missing = "refuse",
    models: Models = DEFAULT_MODELS,
    version: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="A version other than the live one.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="The probability from which the positive class is chosen."),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="Add a regression's lower and upper bound, as at 0.9."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="Give the N likeliest classes, in order.")
    ] = None,
    min_probability: Annotated[
        float | None,
        typer.Option(metavar="P", help="Leave a prediction empty if it is less likely than this."),
    ] = None,
    reasons: Annotated[
        int | None,
        typer.Option(metavar="N", help="Add the N columns that speak most for the prediction."),
    ] = None,
    method: Annotated[
        Literal["shap"] | None,
        typer.Option(help="Add each column's exact SHAP value, or with --reasons go by those."),
    ] = None,
    trust_pickles: TrustPickles = False,
    *,
    table: TableOptions,
) -> None:
    """Score a table, and print it as CSV with the predictions added.

    A row that the model refuses gets its reason in the column 'error'. The others are scored, and
    the exit status is 1.
    """
    prepare_to_stream()
    from fitserve.batch.scoring import score_file
    from fitserve.serving.model import Model
    from fitserve.serving.request import Options
    from fitserve.store.folder import ModelFolder

    fill = "fill" if missing == "fill" else None
    try:
        options = Options.read(threshold, fill, interval, top, min_probability, reasons, method)
    except InvalidOption as error:
        [problem] = error.problems
        raise UsageError(f"{flag(str(problem.field))}: {problem.message}") from None
    model = Model(ModelFolder(models, trust_pickles).open(name, version))
    for option, lack in model.lacks.items():
        if getattr(options, option) is not None:
            raise UsageError(f"{lack} Leave out {flag(option)}.")
    out = None if out == Path("-") else out
    summary = score_file(model, file, out, table.reading, options)
    for note in summary.notes:
        say(str(note))
    warned = f", {summary.warned:,} of them with warnings" if summary.warned else ""
    say(
        f"Scored {summary.rows - summary.refused:,} of {summary.rows:,} rows with {name} version "
        f"{model.version}{warned}." + (f" Wrote {out}." if out else "")
    )
    if summary.abstained:
        say(f"{summary.abstained:,} are below --min-probability, so their prediction is empty.")
    if summary.refused:
        say(
            f"Refused {summary.refused:,}, each with its reason. The first is {summary.first_error}"
        )
        if summary.fillable:
            say("To score rows with missing values all the same, give --missing fill.")
        raise typer.Exit(1)
