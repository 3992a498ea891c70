"""What the commands share: some options, and messages on standard error."""

import gc
import inspect
import sys
from collections.abc import Callable
from dataclasses import MISSING, Field
from functools import wraps
from typing import Annotated, Any, Literal

import typer

from fitserve.options import Repeatable, TableOptions, flag

DEFAULT_MODELS = "models"

Name = Annotated[str, typer.Argument(metavar="NAME", help="The model.")]
Missing = Annotated[
    Literal["refuse", "fill"],
    typer.Option(help="What to do with a missing value in a column that had none in training."),
]
Models = Annotated[
    str,
    typer.Option(
        "--models",
        metavar="DIR",
        envvar="FITSERVE_MODELS",
        help="The model folder, or a bucket: s3://BUCKET/PREFIX, gs://… or az://….",
    ),
]
TrustPickles = Annotated[
    bool,
    typer.Option(
        "--trust-pickles",
        envvar="FITSERVE_TRUST_PICKLES",
        help="Open an uncompiled model, which runs the code in its pickle.",
    ),
]


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command a flag for each field of its parameter of a class in `fitserve.options`."""
    own = inspect.signature(command).parameters
    [(name, kind)] = [
        (name, each.annotation)
        for name, each in own.items()
        if isinstance(each.annotation, type) and issubclass(each.annotation, TableOptions)
    ]
    flags = [_parameter(each) for each in kind.declared()]

    @wraps(command)
    def run(**given: Any) -> None:
        options = kind.of({each.name: given.pop(each.name) for each in flags})
        command(**given, **{name: options})

    # Typer reads a command's options from its signature.
    parameters = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in own.values()
        for each in (flags if parameter.name == name else [parameter])
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _parameter(declared: Field[Any]) -> inspect.Parameter:
    name, kind, default = declared.name, declared.type, declared.default
    spelling = flag(name) + (f"/{flag(f'no_{name}')}" if kind == bool | None else "")
    help = declared.metadata["help"] + (" Repeatable." if kind == Repeatable else "")
    if kind == Repeatable or declared.metadata["once"]:
        kind, default = list[str] | None, None
    option = typer.Option(spelling, metavar=declared.metadata["metavar"], help=help)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is MISSING else default,
        annotation=Annotated[kind, option],
    )


def prepare_to_stream() -> None:
    """For a command that goes through a table in chunks. Call it before the command's imports."""
    gc.set_threshold(50_000)  # Modules and rows are many objects, and leave hardly any cycles.
    from fitserve.tables.arrays import skip_pandas_import

    skip_pandas_import()


def say(message: str) -> None:
    """Print progress or a message. Results go to standard output instead."""
    print(message, file=sys.stderr, flush=True)
