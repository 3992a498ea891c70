"""Reads Python keywords as a command reads its options, so that there is one list of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import typer

from fitserve.cli.option_groups import option_group
from fitserve.errors import UsageError, quoted, suggestion


def read_keywords(keywords: Mapping[str, Any], *groups: Callable[..., Any]) -> list[Any]:
    """What each group of options builds, when `skip_rows=3` is taken for `--skip-rows 3`."""
    built: list[Any] = []
    commands = [_command(group, built.append) for group in groups]
    known = [_keyword(option) for command in commands for option in command.params]
    for unknown in sorted(keywords.keys() - known):
        raise UsageError(f"There is no option {quoted(unknown)}. {suggestion(unknown, known)}")
    for command in commands:
        words = [word for option in command.params for word in _words(option, keywords)]
        try:
            command.invoke(command.make_context("fitserve", words))
        except typer.BadParameter as error:
            raise UsageError(error.format_message()) from None
    return built


def _command(group: Callable[..., Any], keep: Callable[[Any], None]) -> Any:
    app = typer.Typer(add_completion=False)
    app.command()(option_group("result", group)(lambda result: keep(result)))
    return typer.main.get_command(app)


def _keyword(option: Any) -> str:
    return str(option.opts[0]).removeprefix("--").replace("-", "_")


def _words(option: Any, keywords: Mapping[str, Any]) -> Iterator[str]:
    """A list repeats an option, and a dict gives it as KEY=VALUE."""
    name = _keyword(option)
    if (given := keywords.get(name)) is None:
        return
    if option.is_flag:
        if given not in (True, False):
            raise UsageError(f"Give {name}=True or {name}=False.")
        yield from (option.opts if given else option.secondary_opts)[:1]
        return
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    if is_many and not option.multiple:
        raise UsageError(f"The option {name!r} takes one value, not a {type(given).__name__}.")
    yield from (f"{option.opts[0]}={value}" for value in (given if is_many else [given]))
