"""`fitserve retrain`: the live version's recipe, on new data."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from fitserve.cli.option_groups import option_group
from fitserve.cli.options import DEFAULT_MODELS, Models, Name, say
from fitserve.cli.train_options import AsJson, NoPromote, train_options

if TYPE_CHECKING:
    from fitserve.training.recipe.options import TrainOptions


@option_group("options", train_options)
def retrain(
    model: Name,
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help="A table. By default, the recipe's own, as it is now."),
    ] = None,
    *,
    options: "TrainOptions",
    no_promote: NoPromote = False,
    as_json: AsJson = False,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Train again by the live version's recipe. An option replaces what the recipe says."""
    from fitserve.cli.summary import description, print_summary
    from fitserve.store.folder import ModelFolder
    from fitserve.training.recipe.options import recipe_again
    from fitserve.training.run import run_recipe

    folder = ModelFolder(models)
    recipe = recipe_again(folder.open(model), file, options)
    saved = run_recipe(recipe, folder, say, promote=not no_promote)
    print_summary(saved, messages_only=as_json)
    if as_json:
        print(json.dumps(description(saved), indent=2))
