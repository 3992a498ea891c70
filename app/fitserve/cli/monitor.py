"""`fitserve monitor`: what the monitor route gives, from the prediction log."""

from contextlib import closing
from typing import Annotated

import typer

from fitserve.cli.options import DEFAULT_MODELS, Models, Name
from fitserve.cli.record import Record
from fitserve.errors import UsageError


def monitor(
    name: Name,
    record: Record,
    hours: Annotated[
        float,
        typer.Option(
            "--drift-window",
            metavar="HOURS",
            envvar="FITSERVE_DRIFT_WINDOW",
            help="How much recent traffic is compared with training.",
        ),
    ] = 24,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as the route does.")] = False,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Show a model's drift, its real scores, and how a version on trial is doing."""
    import orjson

    from fitserve.cli.state import state_lines
    from fitserve.monitoring.record.database import Database
    from fitserve.monitoring.record.reading import recorded_state
    from fitserve.monitoring.state import Lineup
    from fitserve.monitoring.verdict import described
    from fitserve.store.folder import ModelFolder

    if not 0 < hours < float("inf"):
        raise UsageError(f"--drift-window is a number of hours above 0, not {hours:g}.")
    lineup = Lineup.read(ModelFolder(models), name)
    with closing(Database(record)) as database:
        state = recorded_state(database, lineup, hours)
    if as_json:
        print(orjson.dumps(described(state), option=orjson.OPT_INDENT_2).decode())
    else:
        print(*state_lines(state), sep="\n")
