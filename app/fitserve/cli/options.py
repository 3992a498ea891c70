"""What the commands share: the model folder option, and messages on standard error."""

import sys
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_MODELS = Path("models")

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
