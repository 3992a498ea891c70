"""The one shape of a check, in reading, training, importing and promotion.

A check looks at a context and yields findings. Each stage has one ordered list of checks and one
dataclass of named thresholds. Code acts on a finding's fields, and never on its message.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeVar

from fitserve.errors import Choice, ChoiceRequired, quoted

Action = Literal["note", "drop", "ask", "hold back"]


@dataclass(frozen=True, slots=True)
class Finding:
    """`message` quotes no cell of the data, so a report may show it to anyone.

    `value` is the cell that led to the finding, and `detail` a fuller wording that may quote cells.
    They are for the terminal of the data's owner, which shows `str(finding)`.
    """

    code: str
    message: str
    column: str | None = None
    value: str | None = None
    detail: str | None = None
    _: KW_ONLY
    action: Action = "note"
    evidence: Mapping[str, Any] = field(default_factory=dict, hash=False)
    choices: tuple[Choice, ...] = ()
    """The answers to a finding that asks."""

    def __str__(self) -> str:
        if self.detail or self.value is None:
            return self.detail or self.message
        return f"{self.message} For example: {quoted(self.value)}."


Context = TypeVar("Context")
Check = Callable[[Context], Iterable[Finding]]


def run_checks(checks: Iterable[Check[Context]], context: Context) -> list[Finding]:
    """All findings, in the checks' order. One that asks stops the run."""
    findings = []
    for check in checks:
        for finding in check(context):
            if finding.action == "ask":
                raise ChoiceRequired(finding.message, finding.choices)
            findings.append(finding)
    return findings
