"""What reading, training and importing have to tell their user, short of an error."""

from dataclasses import dataclass

from fitserve.errors import quoted


@dataclass(frozen=True, slots=True)
class Note:
    """`message` quotes no cell of the data, so a report may show it to anyone.

    `value` is the cell that led to the note, and `detail` a fuller wording that may quote cells.
    They are for the terminal of the data's owner, which shows `str(note)`.
    """

    kind: str
    message: str
    column: str | None = None
    value: str | None = None
    detail: str | None = None

    def __str__(self) -> str:
        if self.detail or self.value is None:
            return self.detail or self.message
        return f"{self.message} For example: {quoted(self.value)}."
