"""The `fitserve` program: the list of commands, and the exit status of each kind of failure."""

import io
import signal
import sys

import typer

from fitserve.cli import (
    evaluate,
    import_,
    models,
    monitor,
    predict,
    promote,
    record,
    retrain,
    serve,
    train,
)
from fitserve.cli.options import say
from fitserve.errors import FitserveError, UsageError

app = typer.Typer(
    help="Turn a table into a validated, fast prediction API.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("train")(train.train)
app.command("retrain")(retrain.retrain)
app.command("import")(import_.import_)
app.command("serve")(serve.serve)
app.command("predict")(predict.predict)
app.command("evaluate")(evaluate.evaluate)
app.command("models")(models.models)
app.command("promote")(promote.promote)
app.command("monitor")(monitor.monitor)
app.command("outcomes")(record.outcomes)
app.command("history")(record.history)
app.command("forget")(record.forget)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does.
    # Leaving by an exception removes any file that is half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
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
