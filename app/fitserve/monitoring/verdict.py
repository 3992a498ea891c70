"""A model's state in plain words."""

from collections.abc import Mapping
from typing import Any

from fitserve.monitoring.drift import FEWEST_JUDGED
from fitserve.monitoring.state import State, TrialState
from fitserve.report.wording import counted, named, percent
from fitserve.tasks.metrics import LOSSES, RATIO

NO_PROFILE = "This version has no profile, so drift is not measured until it is trained again"

_NUMBERS = ("No", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
_NAMES = {
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "average_precision": "average precision",
    "rmse": "the error",
    "mae": "the typical error",
    "mase": "the scaled error",
    "cost": "the cost",
    "deviance": "the deviance",
}
_MANY_REFUSED = 0.1


def described(state: State) -> dict[str, Any]:
    """The state with its verdicts, for orjson."""
    trial = state.trial and vars(state.trial) | {"verdict": trial_verdict(state, state.trial)}
    opening = {"model": state.model, "verdict": verdict(state), "troubled": _is_troubled(state)}
    return opening | vars(state) | {"trial": trial}


def verdict(state: State) -> str:
    refusals = many_refused(state.refused, int(state.window["rows"]))
    return f"{refusals}{_of_drift(state)}; {_of_scores(state)}."


def many_refused(refused: Mapping[str, int], answered: int) -> str:
    """A sentence to go first, if so many rows were refused that the rest may hide a change."""
    total = sum(refused.values())
    if total < max(FEWEST_JUDGED, _MANY_REFUSED * (total + answered)):
        return ""
    field = max(refused, key=refused.__getitem__)
    cause = f", above all for “{named(field)}”" if field else ""
    return f"{percent(total / (total + answered))} of rows were refused{cause}. "


def trial_verdict(state: State, trial: TrialState) -> str:
    role = "a shadow" if trial.share is None else f"a canary with {trial.share:g}% of requests"
    said = f"Version {trial.version}, {role},"
    refused = f" {counted(trial.refused, 'row')} could be scored by only one." * bool(trial.refused)
    if trial.agreement is None:
        return f"{said} has not yet been compared with the live one on any row.{refused}"
    said += f" agrees with the live one on {percent(trial.agreement)} of"
    said += f" {counted(trial.compared, 'row')}."
    if judged := [key for key in state.judged_by if key in trial.differences]:
        first, *others = (trial.differences[key].finding(key) for key in judged)
        found = f"{_name(judged[0])} is {first or 'not significantly different'}"
        for key, other in zip(judged[1:], others, strict=True):
            if other and other != first:
                found += f"; but {_name(key)} is {other}"
        said += f" On {counted(trial.outcomes, 'outcome')}, {found}."
    return said + refused


def changed_columns(count: int) -> str:
    number = _NUMBERS[count] if count < len(_NUMBERS) else f"{count:,}"
    return f"{number} {'columns have' if count > 1 else 'column has'} changed since training"


def _name(metric: str) -> str:
    return _NAMES.get(metric, metric)


def _is_troubled(state: State) -> bool:
    drifted = any(each and each.drifted for each in (*state.drift, state.prediction_drift))
    refusals = many_refused(state.refused, int(state.window["rows"]))
    return bool(drifted or refusals or state.versions[0].fallen)


def _of_drift(state: State) -> str:
    if not state.profile:
        return NO_PROFILE
    if state.window["binned"] < FEWEST_JUDGED:
        return "Too few rows have come lately to judge drift"
    count = sum(each.drifted for each in state.drift)
    if not count and state.prediction_drift and state.prediction_drift.drifted:
        return f"{changed_columns(0)}, but the predictions have"
    return changed_columns(count)


def _of_scores(state: State) -> str:
    live, name = state.versions[0], _name(state.judged_by[0])
    if state.record != "on":
        cause = "without --record" if state.record == "off" else "while the database is away"
        return f"{name} is unknown {cause}"
    if RATIO in live.fallen:
        return f"the actual total has strayed to {percent(live.metrics[RATIO])} of the expected one"
    if live.fallen:
        worse = "grown" if live.fallen[0] in LOSSES else "fallen"
        return f"{'the error' if live.fallen[0] == 'mae' else _name(live.fallen[0])} has {worse}"
    if live.standing == "holding":
        return f"{name} is holding"
    if live.standing == "one_class":
        return f"{name} is unknown, since the latest outcomes are all of one class"
    if live.metrics and state.judged_by[0] not in live.promised:
        return f"training measured nothing to compare {name} with"
    if live.outcomes:
        return f"it is too early to say whether {name} is holding"
    return f"{name} is unknown until outcomes arrive"
