"""`fitserve evaluate`: score versions on a labelled file."""

import json
from typing import Annotated

import typer

from fitserve.cli.options import (
    DEFAULT_MODELS,
    Missing,
    Models,
    Name,
    TrustPickles,
    prepare_to_stream,
    with_options,
)
from fitserve.options import TableOptions


@with_options
def evaluate(
    name: Name,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Rows as `predict` takes them, with the target.")
    ],
    versions: Annotated[
        list[int] | None,
        typer.Option(
            "--version",
            metavar="N",
            min=1,
            help="A version other than the live one. Repeat it to compare others with the first.",
        ),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also score each value of this column.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The column of labels. By default, the model's target."
        ),
    ] = None,
    weight: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="How much each row counts. By default, as in training."
        ),
    ] = None,
    missing: Missing = "refuse",
    trust_pickles: TrustPickles = False,
    *,
    table: TableOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Score versions on the same labelled rows, with confidence intervals, and look for drift."""
    prepare_to_stream()
    from fitserve.batch.evaluating import evaluate_source
    from fitserve.cli.evaluation import as_dict, print_drift, print_evaluation, say_caveats
    from fitserve.serving.model import Model
    from fitserve.serving.request import Options
    from fitserve.store.folder import ModelFolder
    from fitserve.tables.opening import open_table

    folder = ModelFolder(models, trust_pickles)
    opened = [folder.open(name, number) for number in dict.fromkeys(versions or ())]
    chosen = [Model(version) for version in opened or [folder.open(name)]]
    found = evaluate_source(
        chosen,
        open_table(file, table.reading, chosen[0].schema.names),
        table.reading,
        Options(fill=missing == "fill"),
        target=target,
        by=by,
        weight=weight,
    )
    if as_json:
        print(json.dumps(as_dict(found, chosen), indent=2), flush=True)
    else:
        if found.file.target is not None:
            print_evaluation(found, chosen, by)
        print_drift(found, chosen[0])
    say_caveats(found, chosen)
