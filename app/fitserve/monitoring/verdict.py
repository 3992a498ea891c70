"""A model's state in plain words."""

from typing import Any

from fitserve.evaluation.metrics import LOSSES
from fitserve.monitoring.drift import FEWEST_JUDGED
from fitserve.monitoring.state import State, TrialState
from fitserve.report.wording import counted, percent

NO_PROFILE = "This version has no profile, so drift is not measured until it is trained again"

_NUMBERS = ("No", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
_NAMES = {"accuracy": "accuracy", "roc_auc": "ROC AUC", "rmse": "the error", "cost": "the cost"}


def described(state: State) -> dict[str, Any]:
    """The state with its verdicts, for orjson."""
    trial = state.trial and vars(state.trial) | {"verdict": trial_verdict(state, state.trial)}
    return {"model": state.model, "verdict": verdict(state)} | vars(state) | {"trial": trial}


def verdict(state: State) -> str:
    return f"{_of_drift(state)}; {_of_scores(state)}."


def trial_verdict(state: State, trial: TrialState) -> str:
    role = "a shadow" if trial.share is None else f"a canary with {trial.share:g}% of requests"
    said = f"Version {trial.version}, {role},"
    refused = f" {counted(trial.refused, 'row')} could be scored by only one." * bool(trial.refused)
    if trial.agreement is None:
        return f"{said} has not yet been compared with the live one on any row.{refused}"
    said += f" agrees with the live one on {percent(trial.agreement)} of"
    said += f" {counted(trial.compared, 'row')}."
    if change := trial.differences.get(state.headline):
        better = (change.value < 0) == (state.headline in LOSSES)
        found = f"{'better' if better else 'worse'}, beyond noise"
        found = found if change.beyond_noise else "no different, within noise"
        said += f" On {counted(trial.outcomes, 'outcome')}, {_NAMES[state.headline]} is {found}."
    return said + refused


def changed_columns(count: int) -> str:
    number = _NUMBERS[count] if count < len(_NUMBERS) else f"{count:,}"
    return f"{number} {'columns have' if count > 1 else 'column has'} changed since training"


def _of_drift(state: State) -> str:
    if not state.profile:
        return NO_PROFILE
    if state.window["rows"] < FEWEST_JUDGED:
        return "Too few rows have come lately to judge drift"
    count = sum(each.drifted for each in state.drift)
    if not count and state.prediction_drift and state.prediction_drift.drifted:
        return f"{changed_columns(0)}, but the predictions have"
    return changed_columns(count)


def _of_scores(state: State) -> str:
    live, name = state.versions[0], _NAMES[state.headline]
    if state.record != "on":
        cause = "without --record" if state.record == "off" else "while the database is away"
        return f"{name} is unknown {cause}"
    if live.fallen:
        worse = "grown" if live.fallen[0] in LOSSES else "fallen"
        return f"{_NAMES[live.fallen[0]]} has {worse}"
    if live.standing == "holding":
        return f"{name} is holding"
    if live.metrics and state.headline not in live.promised:
        return f"training measured nothing to compare {name} with"
    return f"{name} is unknown until {'more ' * bool(live.outcomes)}outcomes arrive"
