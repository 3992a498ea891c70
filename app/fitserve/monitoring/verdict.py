"""A model's state in plain words: what has been found, and what to do about it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fitserve.monitoring.drift import FEWEST_JUDGED, Drift
from fitserve.monitoring.state import State, TrialState
from fitserve.report.wording import counted, joined, named, percent
from fitserve.tasks.metrics import LOSSES, RATIO

NO_PROFILE = "This version has no profile, so drift is not measured until it is trained again"

_NAMES = {
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "f1_micro": "micro F1",
    "f1_macro": "macro F1",
    "average_precision": "average precision",
    "rmse": "the error",
    "mae": "the typical error",
    "mase": "MASE",
    "cost": "the cost",
    "deviance": "the deviance",
}
_MANY_REFUSED = 0.1
_MOST_NAMED = 3
_LITTLE_INFLUENCE = 0.05


def described(state: State) -> dict[str, Any]:
    """The state with its verdicts, for orjson."""
    trial = state.trial and vars(state.trial) | {"verdict": trial_verdict(state, state.trial)}
    said = {"verdict": verdict(state), "finding": _finding(state), "advice": _advice(state)}
    opening = {"model": state.model, **said, "troubled": bool(said["advice"])}
    return opening | vars(state) | {"trial": trial}


def verdict(state: State) -> str:
    return f"{_finding(state)} {_advice(state)}".rstrip()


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


def changed_columns(columns: Sequence[Drift]) -> str:
    """Names the first that drifted, which are those of most influence."""
    names = [f"“{named(each.feature)}”" for each in columns if each.drifted]
    verb = "have" if names[1:] else "has"
    if rest := len(names[_MOST_NAMED:]):
        names[_MOST_NAMED:] = [counted(rest, "less important column")]
    return f"{joined(names) or 'No column'} {verb} changed since training"


def _name(metric: str) -> str:
    return _NAMES.get(metric, metric)


def _refusals(state: State) -> str:
    return many_refused(state.refused, int(state.window["rows"]))


def _predictions_drifted(state: State) -> bool:
    return bool(state.prediction_drift and state.prediction_drift.drifted)


def _finding(state: State) -> str:
    return f"{_refusals(state)}{_of_drift(state)}; {_of_scores(state)}."


def _advice(state: State) -> str:
    """Empty when nothing is amiss."""
    return " ".join(_steps(state))


def _steps(state: State) -> Iterator[str]:
    live, changed = state.versions[0], [each for each in state.drift if each.drifted]
    influence = sum(each.weight for each in changed)
    if _refusals(state):
        yield "Find out why callers' requests are refused: each refusal gives its cause."
    if changed:
        subject, them = ("Those columns have", "them") if changed[1:] else ("That column has", "it")
        if influence:  # That of an exposure is not measured, nor any in an unexplained model.
            yield f"{subject} {percent(min(influence, 1))} of all influence on the predictions."
        yield f"Check that callers still send {them} as in training, in unit and spelling."
    elif live.fallen:
        yield "Check that the outcomes mean what the target did in training."
    elif _predictions_drifted(state):
        yield "Check that the recent requests are ones that the model was meant for."
    else:
        return
    if live.fallen:
        yield "If so, retrain on recent rows."
    elif 0 < influence < _LITTLE_INFLUENCE and not _predictions_drifted(state):
        yield "The predictions have not changed, so retraining can wait."
    elif live.standing == "holding":
        yield "If so, watch the real scores, and retrain on recent rows if they get worse."
    else:
        yield "If so, score the model on recent outcomes, and retrain if it has got worse."


def _of_drift(state: State) -> str:
    if not state.profile:
        return NO_PROFILE
    if state.window["binned"] < FEWEST_JUDGED:
        return "Too few rows have come lately to judge drift"
    if _predictions_drifted(state) and not any(each.drifted for each in state.drift):
        return f"{changed_columns([])}, but the predictions have"
    return changed_columns(state.drift)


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
