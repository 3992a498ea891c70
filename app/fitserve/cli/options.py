"""What the commands share: some options, and messages on standard error."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

DEFAULT_MODELS = Path("models")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The model.")]
Missing = Annotated[
    Literal["refuse", "fill"],
    typer.Option(help="What to do with a gap in a column that had none in training."),
]
Models = Annotated[
    Path,
    typer.Option("--models", metavar="DIR", envvar="FITSERVE_MODELS", help="The model folder."),
]
TrustPickles = Annotated[
    bool,
    typer.Option(
        "--trust-pickles",
        envvar="FITSERVE_TRUST_PICKLES",
        help="Open an uncompiled model, which runs the code in its pickle.",
    ),
]


def say(message: str) -> None:
    """Print progress or a message. Results go to standard output instead."""
    print(message, file=sys.stderr, flush=True)
