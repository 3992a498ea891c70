"""`fitserve train`: from a table or a recipe to a saved version."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from fitserve.cli.option_groups import option_group
from fitserve.cli.options import DEFAULT_MODELS, Models, say
from fitserve.cli.train_options import AsJson, NoPromote, train_options
from fitserve.errors import UsageError

if TYPE_CHECKING:
    from fitserve.training.recipe.options import TrainOptions


@option_group("options", train_options)
def train(
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE",
            help="A table, a database, - for standard input, or a recipe that ends in .toml.",
        ),
    ] = None,
    *,
    options: "TrainOptions",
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

    from fitserve.cli.summary import description, print_summary
    from fitserve.store.examples import EXAMPLE_NAMES, EXAMPLES
    from fitserve.store.folder import ModelFolder
    from fitserve.training.recipe.options import recipe_for
    from fitserve.training.run import run_recipe

    if examples and not options.is_empty:
        raise UsageError("--examples runs its recipes as they are. To change one, train it alone.")
    described = []
    for path in (
        [file] if file is not None else [EXAMPLES / each / "recipe.toml" for each in EXAMPLE_NAMES]
    ):
        recipe = recipe_for(path, options)
        saved = run_recipe(recipe, ModelFolder(models), say, promote=not no_promote)
        print_summary(saved, messages_only=as_json)
        described.append(description(saved))
    if as_json:
        print(json.dumps({"models": described} if examples else described[0], indent=2))
