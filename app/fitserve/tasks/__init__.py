"""What a model is asked for: two classes, many classes or a number. It needs only NumPy."""

from collections.abc import Sequence

from fitserve.tasks.base import Label, Task, TaskName
from fitserve.tasks.binary import Binary
from fitserve.tasks.multiclass import Multiclass
from fitserve.tasks.regression import Regression

__all__ = ["Binary", "Label", "Multiclass", "Regression", "Task", "TaskName", "task_of"]

TASKS: tuple[type[Task], ...] = (Regression, Binary, Multiclass)


def task_of(
    classes: Sequence[Label] | None,
    positive_class: Label | None = None,
    miss_cost: float | None = None,
    name: TaskName | None = None,
) -> Task:
    """The first task that takes so many classes, and has the name if one is given."""
    classes = tuple(classes or ())
    for kind in TASKS:
        if name in (None, kind.name) and len(classes) in kind.class_counts:
            return kind(classes, positive_class, miss_cost)
    raise ValueError(f"A {name} cannot have {len(classes)} classes.")
