"""The `fitserve` program: the list of commands, and the exit status of each kind of failure."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from fitserve.cli import evaluate, models, predict, promote, record, serve, train
from fitserve.cli.options import say
from fitserve.errors import FitserveError, UsageError

app = typer.Typer(
    help="Turn a table into a validated, fast prediction API.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# Each has a summary, since the list of commands would cut its first sentence short.
_COMMANDS: list[tuple[str, Callable[..., None], str]] = [
    ("train", train.train, "Train a model on a table, or from a recipe."),
    ("retrain", train.retrain, "Train again by the live version's recipe."),
    ("import", train.import_, "Compile a model that was fitted elsewhere."),
    ("serve", serve.serve, "Serve the models in a folder."),
    ("predict", predict.predict, "Score a table."),
    ("evaluate", evaluate.evaluate, "Measure and compare versions on labelled rows."),
    ("models", models.models, "List the models, or one model's versions."),
    ("promote", promote.promote, "Make a version the live one, or try it beside that."),
    ("copy", models.copy, "Copy a version to another folder or bucket."),
    ("log", models.log, "List who saved, held back, tried and promoted what, and why."),
    ("monitor", record.monitor, "Show a model's drift, real scores and trial."),
    ("outcomes", record.outcomes, "Add what really happened to recorded predictions."),
    ("history", record.history, "Print the recorded rows."),
    ("forget", record.forget, "Delete a person's rows from the prediction log."),
]
for name, command, summary in _COMMANDS:
    app.command(name, short_help=summary)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fitserve {version('fitserve')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does.
    # Leaving by an exception removes any file that is half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Pydantic would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    atexit.register(gc.freeze)  # Or the collector would search all that was imported, in vain.
    try:
        app(prog_name="fitserve")
    except FitserveError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        say(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
        sys.exit(1)
    except ModuleNotFoundError as error:
        say(
            f"Error: this command needs '{error.name}', which is not installed. The default image "
            "only serves: build its 'training' target, or install fitserve with its dependencies."
        )
        sys.exit(1)
