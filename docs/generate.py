"""Writes the pages of the reference that the code can state: `make docs`.

Commands and settings come from their help, a recipe's keys from their docstrings, and routes from
the OpenAPI document. Anything without a description stops it, and a test compares the pages.
"""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import tomli_w
import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fitserve.cli.main import app
from fitserve.options import TableOptions, TrainOptions, flag
from fitserve.settings import read_settings
from fitserve.training.recipe.sections import Recipe
from fitserve.web.app import build_app

FOLDER = Path(__file__).with_name("reference")
COMMANDS = typer.main.get_command(app).commands

_READING = [each.name for each in TableOptions.declared()]
_NAMED = 9
_VERSION = "/versions/{version}"


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "The exit status is 0 for success, 1 for a failure or a refused row, 2 when the command "
        "needs another option, and 3 when a version was saved but held back. `NAME` is a model's "
        "name, and every command takes `--help` and this option:"
    )
    yield _options(each for each in COMMANDS["train"].params if each.name == "models")
    first_with: dict[tuple[str, str], str] = {}
    for name, command in COMMANDS.items():
        yield f"## fitserve {name}"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = [each.metavar if each.required else f"[{each.metavar}]" for each in arguments]
        yield f"`{' '.join(['fitserve', name, *usage])}`: {_prose(command.help)}"
        if name == "serve":
            yield "Its options are the [settings](settings.md)."
        else:
            yield from _command(name, first_with)
    yield "## Reading a table"
    yield "What is left out is worked out from the file."
    yield _options(each for each in COMMANDS["train"].params if each.name in _READING)


def _command(name: str, first_with: dict[tuple[str, str], str]) -> Iterator[str]:
    """An option that an earlier command has is only named."""
    own, shared, options = [], {}, COMMANDS[name].params
    for each in options:
        is_argument = each.param_type_name == "argument"
        if each.name in {"models", *_READING} or (is_argument and each.metavar == "NAME"):
            continue
        first = first_with.setdefault((each.name, _meaning(each)), name)
        if first == name or is_argument:
            own.append(each)
        else:
            shared.setdefault(first, []).append(f"`{each.opts[0]}`")
    yield _options(own)
    also = [
        f"{'the options' if len(flags) > _NAMED else ', '.join(flags)} of `{first}`"
        for first, flags in shared.items()
    ]
    if any(each.name in _READING for each in options):
        also.append("[the options for reading](#reading-a-table)")
    if also:
        yield f"It also takes {', and '.join(also)}."


def settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "Each option of `fitserve serve` is also a variable and a keyword of `create_app`: "
        "`--max-rows` is `FITSERVE_MAX_ROWS` and `max_rows`. An option beats its variable, which "
        "beats a platform's variable, which beats the image's default."
    )
    rows = []
    for each in COMMANDS["serve"].params:
        meaning, default = each.help.removesuffix("]").split(" [")
        rows.append(f"| `{_spelling(each)}` | {default} | {_prose(meaning)} |")
    yield _table(["Option", "Default", "Meaning"], rows)
    yield (
        "`FITSERVE_API_KEYS` holds the keys that callers must send, separated by commas. It is no "
        "option, since other users can read a command line."
    )


def recipes() -> Iterator[str]:
    yield "# Recipes"
    yield "These are the keys of a recipe: a TOML file for `fitserve train`."
    yield from _section(Recipe, "")


def routes() -> Iterator[str]:
    yield "# Routes"
    yield (
        f"A path with `*` may have `{_VERSION}` there, for a version other than the live one. "
        "An open route needs no API key. `/docs` on a server shows each model's own fields."
    )
    served = build_app(read_settings(examples=True))
    gateway = served.state.gateway
    gateway.worker.settings = read_settings(record="log.db")  # To list the route for outcomes.
    paths, found = served.openapi()["paths"], gateway.routes
    versioned = {route.path.replace(_VERSION, "") for route in found if _VERSION in route.path}
    rows: dict[str, list[str]] = {"fitserve": []}
    for route in found:
        if _VERSION in route.path or route.path == "/v2/":
            continue
        listed = paths.get(route.path) or paths[route.path.format(name="titanic")]
        summary = listed[route.method.lower()]["summary"]
        path = route.path.replace("{name}", "{name}*" if route.path in versioned else "{name}")
        row = f"| `{route.method} {path}` | {summary}{' (open)' * route.open} |"
        rows.setdefault(route.listing.tag if route.listing else "fitserve", []).append(row)
    for title, own in rows.items():
        yield f"## {title}"
        yield _table(["Route", "Purpose"], own)


PAGES = {f"{page.__name__}.md": page for page in (commands, settings, recipes, routes)}


def written(page: str) -> str:
    return "\n\n".join(["<!-- Written by `make docs`. -->", *PAGES[page]()]) + "\n"


def _section(section: type[BaseModel], prefix: str) -> Iterator[str]:
    """Its own keys, then those that are options of `train`, then the tables within it."""
    options = {each.metadata["key"] or each.name: each.name for each in TrainOptions.declared()}
    docstrings, rows, flags, inner = _docstrings(section), [], [], []
    for key, field in section.model_fields.items():
        if key in docstrings:
            rows.append(f"| `{key}` | {docstrings[key]}{_values(field)} |")
        elif kinds := [each for each in _types(field.annotation) if _is_section(each)]:
            inner.append((key + ".COLUMN" * (get_origin(field.annotation) is dict), kinds[0]))
        else:
            name = options[prefix + key]
            flags.append(f"`{key}`" + (f" (`{flag(name)}`)" if name != key else ""))
    yield _prose(section.__doc__)
    if flags:
        yield f"These are [options of `train`](commands.md#fitserve-train): {', '.join(flags)}."
    if rows:
        yield _table(["Key", "Meaning"], rows)
    for key, kind in inner:
        yield f"## `[{key}]`"
        yield from _section(kind, f"{key}.")


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _docstrings(section: type[BaseModel]) -> dict[str, str]:
    [definition] = ast.parse(inspect.getsource(section)).body
    return {
        field.target.id: _prose(after.value.value)
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _types(annotation: Any) -> Iterator[Any]:
    yield annotation
    for each in get_args(annotation):
        yield from _types(each)


def _choices(annotation: Any) -> list[str]:
    literals = [each for each in _types(annotation) if get_origin(each) is Literal]
    return [choice for each in literals for choice in get_args(each)]


def _values(field: FieldInfo) -> str:
    choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
    text = f" Values: {choices}." if choices else ""
    if field.default and isinstance(field.default, str | int):
        text += f" Default: `{tomli_w.dumps({'': field.default}).partition('= ')[2].strip()}`."
    return text


def _options(options: Iterable[Any]) -> str:
    rows = (f"| `{_spelling(each)}` | {_meaning(each)} |" for each in options)
    return _table(["Option", "Meaning"], rows)


def _spelling(option: Any) -> str:
    if option.param_type_name == "argument":
        return option.metavar
    value = "|".join(_choices(option.type_descriptor.annotation)) or option.metavar or ""
    flags = ", ".join([*option.opts, *option.secondary_opts])
    return f"{flags} {value}".strip().replace("|", "\\|")


def _meaning(option: Any) -> str:
    is_needed = option.required and option.param_type_name == "option"
    variable = f" Also `{option.envvar}`." if option.envvar else ""
    default = f" Default: `{option.default}`." if option.default else ""
    return _prose(option.help) + " Required." * is_needed + default + variable


def _prose(text: str) -> str:
    """One line, with options as code."""
    return re.sub(r"(?<![`\w-])--[a-z][a-z-]*", r"`\g<0>`", " ".join(text.split()))


def _table(heads: Sequence[str], rows: Iterable[str]) -> str:
    return "\n".join([f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *rows])


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(written(page), encoding="utf-8")
