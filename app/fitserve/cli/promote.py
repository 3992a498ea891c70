"""`fitserve promote`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from fitserve.cli.options import DEFAULT_MODELS, Models, Name, say
from fitserve.cli.record import RECORD
from fitserve.cli.train import HELD_BACK
from fitserve.errors import UsageError

if TYPE_CHECKING:
    from fitserve.store.folder import ModelFolder


def promote(
    name: Name,
    version: Annotated[
        int, typer.Argument(metavar="VERSION", help="The version to make live, or to try.")
    ],
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Only have it score the live version's rows too.")
    ] = False,
    share: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Only have it answer this share, as a canary."),
    ] = None,
    if_better: Annotated[
        bool,
        typer.Option("--if-better", help="End its trial, if the recorded outcomes can decide it."),
    ] = False,
    record: Annotated[str | None, RECORD] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the model's log.")] = "",
    models: Models = DEFAULT_MODELS,
) -> None:
    """Make a version the live one, or try it beside that.

    Without --shadow or --share, this is also the rollback, and it ends any trial. An older
    version is pinned: no training run replaces it, until a newer one is promoted.
    """
    from fitserve.store.folder import ModelFolder

    folder = ModelFolder(models)
    if shadow + (share is not None) + if_better > 1:
        raise UsageError("Give only one of --shadow, --share and --if-better.")
    if if_better:
        _conclude(folder, name, version, record, reason)
        return
    if share is not None and not 0 < share <= 100:
        raise UsageError(f"--share is a percentage above 0 and up to 100, not {share:g}.")
    if shadow or share:
        role = _begin_trial(folder, name, version, share, reason)
    else:
        folder.promote(name, version, reason)
        role = (
            "live, and pinned until a newer one is promoted"
            if folder.standing(name).pin
            else "live"
        )
    print(f"{name} version {version} is {role}. A running server follows within seconds.")


def _conclude(
    folder: "ModelFolder", name: str, version: int, record: str | None, reason: str
) -> None:
    from fitserve.monitoring.record.database import Database
    from fitserve.publishing.trials import conclude

    if not record:
        raise UsageError("--if-better needs --record, the prediction log that holds the outcomes.")
    with closing(Database(record)) as database:
        conclusion = conclude(folder, name, version, database, reason)
    print(conclusion.message)
    if not conclusion.live:
        raise typer.Exit(HELD_BACK)


def _begin_trial(
    folder: "ModelFolder", name: str, version: int, share: float | None, reason: str
) -> str:
    from fitserve.monitoring.subject import Subject
    from fitserve.publishing.context import Context
    from fitserve.publishing.promotion import check_trial
    from fitserve.store.folder import Trial

    live, new = Subject.read(folder, name), folder.manifest(name, version)
    if version == live.version:
        raise UsageError(f"{name} version {version} is the live one. Name another to try.")
    context = Context(live.manifest, new, folder.location(name, live.version))
    for warning in check_trial(context, version, as_canary=share is not None):
        say(f"Warning: {warning}")
    folder.begin_trial(name, Trial(version=version, live=live.version, share=share), reason)
    role = f"a canary with {share:g}% of requests" if share else "a shadow"
    return f"{role}, beside version {live.version}"
