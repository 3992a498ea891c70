"""`fitserve promote`."""

from typing import Annotated

import typer

from fitserve.cli.options import DEFAULT_MODELS, Models


def promote(
    name: Annotated[str, typer.Argument(help="The model.")],
    version: Annotated[int, typer.Argument(help="The version to make live.")],
    models: Models = DEFAULT_MODELS,
) -> None:
    """Make a version the live one. This is also the rollback."""
    from fitserve.store.folder import ModelFolder

    ModelFolder(models).promote(name, version)
    print(f"{name} version {version} is live. A running server follows within two seconds.")
