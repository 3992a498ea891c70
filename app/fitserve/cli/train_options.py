"""The options that `train` and `retrain` share."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fitserve.cli.option_groups import option_group
from fitserve.cli.reading import read_options
from fitserve.errors import UsageError, listed

if TYPE_CHECKING:
    from fitserve.tables.options import ReadOptions
    from fitserve.training.recipe.options import TrainOptions

NoPromote = Annotated[
    bool, typer.Option("--no-promote", help="Save the version, but do not make it live.")
]
Key = Annotated[
    str | None,
    typer.Option(
        "--id", metavar="COLUMN", help="The key that callers send with a row. Never a feature."
    ),
]
AsJson = Annotated[
    bool, typer.Option("--json", help="Print the model's description instead of the summary.")
]


def _repeatable(name: str, help: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(name, metavar=metavar, help=f"{help} Repeatable.")


def _share(help: str) -> Any:
    return typer.Option(min=0, max=1, metavar="P", help=help)


def _once(option: str, columns: list[str] | None, advice: str) -> str | None:
    """Of an option that is given twice, the parser would keep the last without a word."""
    if columns and len(set(columns)) > 1:
        raise UsageError(f"{option} takes one value, and was given {listed(columns)}. {advice}")
    return columns[0] if columns else None


@option_group("reading", read_options)
def train_options(
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The column to predict. With no header: first, last or a position from 1.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The model's name. For a new one, the file's."),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        typer.Option(help="Predict classes or a quantity. By default, the target's values decide."),
    ] = None,
    drop: Annotated[list[str] | None, _repeatable("--drop", "Leave a column out.")] = None,
    keep: Annotated[
        list[str] | None, _repeatable("--keep", "Use a column that would be dropped.")
    ] = None,
    types: Annotated[
        list[str] | None,
        _repeatable(
            "--type",
            "Use a column as a number, integer, boolean, category, text or date.",
            "COLUMN=TYPE",
        ),
    ] = None,
    key: Key = None,
    gap: Annotated[
        list[str] | None,
        _repeatable("--gap", "Among numbers or dates, take this text as missing.", "TEXT"),
    ] = None,
    keep_outliers: Annotated[
        bool,
        typer.Option("--keep-outliers", help="Take no number or date as missing for being wild."),
    ] = False,
    effort: Annotated[
        Literal["quick", "normal", "thorough"] | None,
        typer.Option(help="How much work goes into the model. By default, normal."),
    ] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Rows with one value belong together. Score on new groups."
        ),
    ] = None,
    time: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Rows come in this order, or with 'rows' in the file's. Score on later ones.",
        ),
    ] = None,
    independent: Annotated[
        bool, typer.Option("--independent", help="New rows are like these. Score on random folds.")
    ] = False,
    positive: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS", help="Of two classes, the one to detect. By default, the rarer."
        ),
    ] = None,
    threshold: Annotated[
        float | None, _share("Predict the positive class from this probability up.")
    ] = None,
    min_precision: Annotated[
        float | None, _share("Find the threshold that has this precision.")
    ] = None,
    min_recall: Annotated[float | None, _share("Find the threshold that has this recall.")] = None,
    miss_cost: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="A missed positive costs N false alarms. Finds the threshold of least cost.",
        ),
    ] = None,
    *,
    reading: "ReadOptions",
) -> "TrainOptions":
    from fitserve.training.recipe.options import TrainOptions

    return TrainOptions(
        top={
            "name": name,
            "target": target,
            "task": task,
            "id": key,
            "keep_outliers": keep_outliers or None,
            "effort": effort,
        },
        validation={
            "group": _once("--group", group, "Join the columns into one."),
            "time": _once("--time", time, "A year brings its month, week or quarter with it."),
            "independent": independent or None,
        },
        reading=reading.model_dump() | {"gaps": gap or None},
        threshold={
            "positive": positive,
            "value": threshold,
            "min_precision": min_precision,
            "min_recall": min_recall,
            "miss_cost": miss_cost,
        },
        keep=keep or (),
        drop=drop or (),
        types=types or (),
    )
