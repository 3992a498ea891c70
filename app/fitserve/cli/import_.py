"""`fitserve import`: from a pipeline that was fitted elsewhere to a saved version."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fitserve.cli.option_groups import option_group
from fitserve.cli.options import DEFAULT_MODELS, Models, say
from fitserve.cli.reading import read_options
from fitserve.cli.train_options import AsJson, Key, NoPromote

if TYPE_CHECKING:
    from fitserve.importing.run import ImportOptions
    from fitserve.tables.options import ReadOptions


def import_options(
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The model's name.")],
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The data's column of answers, if any.")
    ] = None,
    key: Key = None,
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
        typer.Option(metavar="NAME", help="A type that a skops file may hold. Repeatable."),
    ] = None,
) -> "Callable[..., ImportOptions]":
    """All that an import is told but its model and its data, which Python gives as objects."""
    from fitserve.importing.run import ImportOptions

    return partial(
        ImportOptions,
        name=name,
        target=target,
        key=key,
        python=python,
        uncompiled=uncompiled,
        code=code,
        trusted_types=trust_type or (),
    )


@option_group("options_for", import_options)
@option_group("reading", read_options)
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
    options_for: "Callable[..., ImportOptions]",
    reading: "ReadOptions",
    no_promote: NoPromote = False,
    as_json: AsJson = False,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Compile a model that was fitted elsewhere, and save it as a new version.

    Opening a pickle runs any code that is in it, with your permissions. Import only a pickle, or an
    MLflow folder, that you would trust as a program.
    """
    from fitserve.cli.summary import description, print_summary
    from fitserve.importing.run import import_pipeline
    from fitserve.store.folder import ModelFolder

    options = options_for(model=model, data=data, reading=reading)
    saved = import_pipeline(options, ModelFolder(models), say, promote=not no_promote)
    print_summary(saved, messages_only=as_json)
    if as_json:
        print(json.dumps(description(saved), indent=2))
