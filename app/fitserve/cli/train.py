"""`fitserve train`, `retrain` and `import`: the commands that save a version."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fitserve.cli.options import DEFAULT_MODELS, Models, Name, say, with_options
from fitserve.errors import ChoiceRequired, UsageError
from fitserve.options import ImportOptions, TrainOptions

if TYPE_CHECKING:
    from fitserve.publishing.saving import Saved

HELD_BACK = 3
"""The exit status when a version that was meant to go live has not."""

NoPromote = Annotated[
    bool, typer.Option("--no-promote", help="Save the version, but do not make it live.")
]
AsJson = Annotated[
    bool, typer.Option("--json", help="Print the model's description instead of the summary.")
]


@with_options
def train(
    context: typer.Context,
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE",
            help="A table, a database, - for standard input, or a recipe that ends in .toml.",
        ),
    ] = None,
    *,
    options: TrainOptions,
    examples: Annotated[
        bool, typer.Option("--examples", help="Rebuild iris, titanic and spam from their recipes.")
    ] = False,
    no_promote: NoPromote = False,
    as_json: AsJson = False,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Train a model on a table, or from a recipe, and save it as a new version."""
    if examples == (file is not None):
        raise UsageError("Give one of: FILE --target COLUMN, a RECIPE.toml, or --examples.")
    if examples and options != TrainOptions():
        raise UsageError("--examples runs its recipes as they are. To change one, train it alone.")

    from fitserve.cli.question import answer
    from fitserve.cli.summary import print_summary
    from fitserve.store.folder import EXAMPLE_NAMES, EXAMPLES, ModelFolder
    from fitserve.training.recipe.options import recipe_for
    from fitserve.training.run import run_recipe

    def run(path: str | Path, options: TrainOptions) -> "Saved":
        recipe = recipe_for(path, options)
        return run_recipe(recipe, ModelFolder(models), say, promote=not no_promote)

    while file is not None:
        try:
            _finish(run(file, options), as_json, no_promote)
            return
        except ChoiceRequired as asked:
            options = TrainOptions.of({**vars(options), **answer(asked, file, context).options})
    described = []
    for name in EXAMPLE_NAMES:
        saved = run(EXAMPLES / name / "recipe.toml", options)
        print_summary(saved, messages_only=as_json)
        described.append(saved.description)
    if as_json:
        print(json.dumps({"models": described}, indent=2))
    if not (no_promote or all(each["live"] for each in described)):
        raise typer.Exit(HELD_BACK)


@with_options
def retrain(
    model: Name,
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help="A table. By default, the recipe's own, as it is now."),
    ] = None,
    *,
    options: TrainOptions,
    no_promote: NoPromote = False,
    as_json: AsJson = False,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Train again by the live version's recipe. An option replaces what the recipe says."""
    from fitserve.store.folder import ModelFolder
    from fitserve.training.recipe.options import recipe_again
    from fitserve.training.run import run_recipe

    folder = ModelFolder(models)
    recipe = recipe_again(folder.open(model), file, options)
    _finish(run_recipe(recipe, folder, say, promote=not no_promote), as_json, no_promote)


@with_options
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
        str,
        typer.Option(
            metavar="FILE",
            help="Rows as the pipeline takes them, with a header. They give the columns' types "
            "and ranges, and the compiled model is proven equal on them.",
        ),
    ],
    options: ImportOptions,
    no_promote: NoPromote = False,
    as_json: AsJson = False,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Compile a model that was fitted elsewhere, and save it as a new version.

    Opening a pickle runs any code that is in it, with your permissions. Import only a pickle, or an
    MLflow folder, that you would trust as a program.
    """
    from fitserve.importing.run import import_pipeline
    from fitserve.store.folder import ModelFolder

    folder = ModelFolder(models)
    saved = import_pipeline(model, data, options, folder, say, promote=not no_promote)
    _finish(saved, as_json, no_promote)


def _finish(saved: "Saved", as_json: bool, no_promote: bool) -> None:
    from fitserve.cli.summary import print_summary

    print_summary(saved, messages_only=as_json)
    if as_json:
        print(json.dumps(saved.description, indent=2))
    if not (saved.live or no_promote):
        raise typer.Exit(HELD_BACK)
