"""Lets commands share a list of options, which Typer reads from a function's signature."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

T = TypeVar("T")


def option_group(
    parameter: str, build: Callable[..., Any]
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Gives a command or a group the options of `build`, and their result as `parameter`."""
    shared = inspect.signature(build).parameters

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @wraps(command)
        def with_group(**given: Any) -> T:
            built = build(**{name: given.pop(name) for name in shared if name in given})
            return command(**given, **{parameter: built})

        parameters = [
            each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for each in (shared.values() if name == parameter else [own])
        ]
        with_group.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_group.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_group

    return decorate
