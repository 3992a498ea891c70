"""What a model is asked for: a class, several labels or a number. It needs only NumPy."""

from collections.abc import Sequence

from fitserve.tasks.amounts import Gamma, Poisson, Tweedie
from fitserve.tasks.base import Label, Loss, Task, TaskName
from fitserve.tasks.binary import Binary
from fitserve.tasks.multiclass import Multiclass
from fitserve.tasks.multilabel import Multilabel
from fitserve.tasks.regression import Median, Regression

__all__ = [
    "Binary",
    "Label",
    "Loss",
    "Multiclass",
    "Multilabel",
    "Regression",
    "Task",
    "TaskName",
    "task_of",
]

TASKS: tuple[type[Task], ...] = (
    *(Regression, Median, Poisson, Gamma, Tweedie),
    *(Binary, Multiclass, Multilabel),
)


def task_of(
    classes: Sequence[Label] | None,
    positive_class: Label | None = None,
    miss_cost: float | None = None,
    name: TaskName | None = None,
    loss: Loss | None = None,
) -> Task:
    """The first task that takes so many classes, and has the name and the loss if given."""
    classes = tuple(classes or ())
    for kind in TASKS:
        is_named = name in (None, kind.name) and loss in (None, kind.loss)
        if is_named and len(classes) in kind.class_counts:
            return kind(classes, positive_class, miss_cost)
    raise ValueError(f"A {loss or name} model cannot have {len(classes)} classes.")
