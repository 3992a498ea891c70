"""`fitserve monitor`, `outcomes`, `history` and `forget`: the commands on the prediction log."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fitserve.cli.options import DEFAULT_MODELS, Models, Name, prepare_to_stream, say, with_options
from fitserve.errors import UsageError, quoted
from fitserve.options import TableOptions

RECORD = typer.Option(
    "--record",
    metavar="PATH_OR_URL",
    envvar="FITSERVE_RECORD",
    help="The SQLite file or PostgreSQL database that the server records to.",
)
Record = Annotated[str, RECORD]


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

    from fitserve.cli.printing import state_lines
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


@with_options
def outcomes(
    name: Name,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A table with the target, and id or the key.")
    ],
    record: Record,
    *,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of outcomes. By default, the target."),
    ] = None,
    table: TableOptions,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Add what really happened to recorded predictions."""
    prepare_to_stream()
    from fitserve.batch.record import add_file
    from fitserve.monitoring.record.database import Database
    from fitserve.monitoring.state import Lineup
    from fitserve.report.wording import counted
    from fitserve.store.folder import ModelFolder

    versions = Lineup.read(ModelFolder(models), name).serving
    with closing(Database(record)) as database:
        matched, unmatched, notes = add_file(database, versions, file, table.reading, target)
    for note in notes:
        say(f"Note: {note}")
    print(f"{counted(matched, 'outcome')} matched, {unmatched:,} unmatched.")


def history(
    name: Name,
    record: Record,
    key: Annotated[
        str | None,
        typer.Option("--id", metavar="KEY", help="Only the rows with this key or result's id."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="From this day or moment, in UTC unless it has a zone."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A .csv, .parquet or .jsonl file to write."
        ),
    ] = None,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Print the recorded rows as CSV, with their answers and outcomes. `retrain` reads them."""
    prepare_to_stream()
    from fitserve.batch.record import write_history
    from fitserve.monitoring.record.database import Database
    from fitserve.monitoring.state import Lineup
    from fitserve.report.wording import counted
    from fitserve.store.folder import ModelFolder

    start, out = _seconds("--since", since) if since else 0, None if out == Path("-") else out
    lineup = Lineup.read(ModelFolder(models), name)
    with closing(Database(record)) as database:
        rows, labelled = write_history(database, lineup, key, start, out)
    found = f"{counted(rows, 'row')}, {labelled:,} with an outcome."
    say(f"Wrote {out}: {found}" if out else f"Found {found}")


def forget(
    name: Name,
    record: Record,
    keys: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="KEY", help="The model's key, or a result's id. Repeatable."),
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="Everyone's rows from before then.")
    ] = None,
    models: Models = DEFAULT_MODELS,
) -> None:
    """Delete a person's rows from the prediction log, with their answers and outcomes."""
    from fitserve.monitoring.record import deleting
    from fitserve.monitoring.record.database import Database
    from fitserve.report.wording import counted
    from fitserve.store.folder import ModelFolder

    if bool(keys) == bool(before):
        raise UsageError("Give either --id for a person's rows, or --before for all old ones.")
    end = int(_seconds("--before", before) * 1000) if before else 0
    with closing(Database(record)) as database:
        deleting.check_model(database, name, ModelFolder(models).entries())
        rows = deleting.forget(database, name, keys or (), end)
    print(f"Deleted {counted(rows, 'row')}.")
    if keys and not rows:
        say("The log has no row with that key. Any that a server has yet to write is left out.")


def _seconds(option: str, date: str) -> float:
    try:
        moment = datetime.fromisoformat(date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        message = f"{option} takes 2026-01-31 or 2026-01-31T09:30, say, and not {quoted(date)}."
        raise UsageError(message) from None
