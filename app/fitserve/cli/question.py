"""Puts training's question to the user: a prompt on a terminal, or else commands to choose from."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import typer

from fitserve.cli.options import say
from fitserve.databases import is_url, without_password
from fitserve.errors import Choice, ChoiceRequired


def answer(asked: ChoiceRequired, file: str, context: typer.Context) -> Choice:
    """The user's choice. If none can be had, this prints the commands and exits with 2."""
    say(f"\n{asked.question}\n")
    # The run starts again with the answer, and a pipe cannot be read twice.
    can_reread = is_url(file) or Path(file).is_file() or Path(file).is_dir()
    is_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    if can_reread and is_terminal and (choice := _prompt(asked, context)):
        say(f"\nThat is: {_command(context, choice)}\n")
        return choice
    say("Nothing was saved. Run one of these.")
    for choice in asked.choices:
        say(f"\n{choice.purpose}:\n  {_command(context, choice)}")
    if _shown(file) != file:
        say("\nIf the database needs a password, put it back in the URL or set PGPASSWORD.")
    raise typer.Exit(2)


def _prompt(asked: ChoiceRequired, context: typer.Context) -> Choice | None:
    """None at the end of input. All goes to standard error, since --json may be piped."""
    numbered = {str(number): choice for number, choice in enumerate(asked.choices, 1)}
    for number, choice in numbered.items():
        say(f"  {number}. {choice.purpose} ({' '.join(_words(context, choice.options))})")
    try:
        while True:
            print(f"\nChoose 1 to {len(numbered)}: ", end="", file=sys.stderr, flush=True)
            line = sys.stdin.buffer.readline().decode(errors="replace")
            if not line:
                say("\n")
                return None
            if line.strip() in numbered:
                return numbered[line.strip()]
    except KeyboardInterrupt:
        say("\nNothing was saved.")
        raise


def _command(context: typer.Context, choice: Choice) -> str:
    """All that the user typed, and the choice."""
    typed = {
        name: value
        for name, value in context.params.items()
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE"
    }
    file = _shown(typed.pop("file"))
    file = f"./{file}" if file.startswith("-") and file != "-" else file
    return " ".join(["fitserve train", _quote(file), *_words(context, {**typed, **choice.options})])


def _words(context: typer.Context, values: Mapping[str, Any]) -> Iterator[str]:
    options = {option.name: option for option in context.command.params}
    for name, value in values.items():
        if isinstance(value, bool):
            yield from (options[name].opts if value else options[name].secondary_opts)[:1]
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                yield f"{options[name].opts[0]} {_quote(str(each))}"


def _shown(file: str) -> str:
    return without_password(file) if is_url(file) else file


def _quote(word: str) -> str:
    """A column's name may hold control characters, which must not reach the terminal."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = os.fsencode(word).decode("latin-1").encode("unicode_escape").decode()
    return "$'" + escaped.replace("'", "\\'") + "'"
