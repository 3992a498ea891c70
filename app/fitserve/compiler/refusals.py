"""How the compiler says that a step stands in its way."""

from collections.abc import Sequence
from typing import Any

from fitserve.errors import CannotCompile


class Refusal(CannotCompile):
    """`obstacles` name the steps, each with the option or the use that is at fault."""

    def __init__(self, obstacles: Sequence[str]) -> None:
        self.obstacles = obstacles = list(dict.fromkeys(obstacles))
        named, them = obstacles[0], "it"
        if len(obstacles) > 1:
            *first, last = (obstacle.removesuffix(",") for obstacle in obstacles)
            named, them = f"{'; '.join(first)}; and {last}", "them"
        super().__init__(
            f"{named} cannot be compiled. Fit the pipeline without {them}, or let `fitserve train` "
            "fit a model. docs/compiling.md lists the steps and options that can be compiled."
        )


class Misplaced(Refusal):
    """A step that could be compiled, but not on the input that it is given."""


def refusal(step: Any, what: str = "") -> Refusal:
    """The error for a step, or for one of its options."""
    return Refusal([f"{type(step).__name__} {what}".strip()])


def misplaced(step: Any, where: str) -> Misplaced:
    return Misplaced([f"{type(step).__name__} {where}"])
