"""Use `Task.reader`."""

from collections.abc import Sequence

from fitserve.tasks import Label, base, task_of


def LabelReader(
    classes: Sequence[Label] | None, renamed: dict[str, Label] | None = None
) -> base.LabelReader:
    return task_of(classes).reader(renamed)
