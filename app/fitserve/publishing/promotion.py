"""The checks by which a new version may replace the live one, or be tried beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

from fitserve.checks import Check, Finding, run_checks
from fitserve.errors import FitserveError, listed
from fitserve.evaluation.comparison import are_comparable
from fitserve.publishing import compatibility, faults, forecasts, scores, targets
from fitserve.publishing.context import Context
from fitserve.tasks import Multiclass, Multilabel, Regression, Task
from fitserve.tasks.forecast import Forecast

CALLER_CHECKS: tuple[Check[Context], ...] = (
    compatibility.changed_target,
    compatibility.changed_label_set,
    compatibility.changed_fields,
    compatibility.uncompiled,
)
CHECKS: tuple[Check[Context], ...] = (
    *CALLER_CHECKS,
    compatibility.live_uncompiled,
    compatibility.changed_decision,
)


class _OwnChecks(NamedTuple):
    """A task's. Training rows cannot prove a fault, so a test of both versions overrules these."""

    faults: Sequence[Check[Context]]
    scores: Sequence[Check[Context]]

    @classmethod
    def of_rows(cls, judge: targets.Judge) -> Self:
        of_file = faults.new_leakage, faults.constant_columns, faults.older_file
        return cls(
            (*of_file, partial(targets.changed_labels, judge), faults.fallen_score),
            (scores.below_baseline, scores.worse_scores),
        )


_OWN_CHECKS: dict[type[Task], _OwnChecks] = {
    Multiclass: _OwnChecks.of_rows(targets.of_classes),
    Multilabel: _OwnChecks.of_rows(targets.of_labels),
    Regression: _OwnChecks.of_rows(targets.of_values),
    Forecast: _OwnChecks(
        (forecasts.older_origin,), (forecasts.below_naive, forecasts.worse_backtests)
    ),
}
CANARY_CHECKS = (*CALLER_CHECKS, compatibility.refused_requests)
"""A caller cannot tell which version will answer, so both must take and give the same."""
_UNTESTED = "The live version could not score the test rows, so they do not decide between the two."
_INCOMPARABLE = {
    "target_changed",
    "live_uncompiled",
    "decision_changed",
    "labels_changed",
    "labels_lost",
}
"""After a finding with one of these codes, the later checks would compare unlike things."""


def review(context: Context) -> list[Finding]:
    """Each way in which the new version could break the live one's callers or serve them worse."""
    test = context.new.test
    is_tested = test is not None and test.live is not None
    findings = [Finding("comparison", _UNTESTED)] if test and not is_tested else []
    of_faults, of_scores = context.new.task.pick(_OWN_CHECKS)
    tested = (scores.worse_on_test, partial(_overruled, of_faults))
    rest = tested if is_tested else (*of_faults, *of_scores)
    for check in (*CHECKS, *rest):
        findings += check(context)
        if any(finding.code in _INCOMPARABLE for finding in findings):
            break
    return findings


def _overruled(checks: Sequence[Check[Context]], context: Context) -> Iterator[Finding]:
    for finding in run_checks(checks, context):
        if finding.action == "hold back":
            said = f"The test decides, but check the training file: {finding.message}."
            yield replace(finding, action="note", message=said)


def objections(findings: Sequence[Finding]) -> str:
    """The reasons to hold a version back, as one clause. Empty if there is none."""
    return "; ".join(each.message.rstrip(".") for each in findings if each.action == "hold back")


def check_trial(context: Context, version: int, *, as_canary: bool) -> list[Finding]:
    """Refuses a version that cannot be tried so, and gives warnings of one that can."""
    live, new, path = context.live, context.new, context.live_path
    # A shadow answers nobody, so it is enough that its answers can be compared.
    if not are_comparable(live, new):
        raise FitserveError(
            f"Version {version} cannot be compared with version {path.name}: "
            f"{objections([*compatibility.changed_target(context)])}. Train it under another name."
        )
    taken = {*live.inputs.names, *live.inputs.ignored}
    unsent = [c.name for c in new.inputs.columns if not (c.nullable or c.name in taken)]
    on_a_file = (
        f"Compare them on a file: fitserve evaluate {path.parent.name} FILE --version {path.name} "
        f"--version {version}"
    )
    if as_canary and (reasons := objections(run_checks(CANARY_CHECKS, context))):
        raise FitserveError(
            f"Version {version} cannot be a canary beside version {path.name}: {reasons}. "
            + (on_a_file if unsent else "Try it with --shadow, which answers no caller.")
        )
    warning = f"it needs {listed(unsent)}, which the live version refuses, so it can score no"
    return [Finding("fields_unsent", f"{warning} request. {on_a_file}")] if unsent else []
