"""Makes a recipe from a table or a recipe file, with the options on top."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from fitserve.databases import is_url
from fitserve.errors import UsageError, listed, quoted, suggestion
from fitserve.options import TrainOptions, flag
from fitserve.schema.columns import ColumnType
from fitserve.schema.spellings import find_column, match_columns
from fitserve.store.folder import name_from
from fitserve.store.version import RECIPE, Version
from fitserve.tables.locations import (
    STANDARD_INPUT,
    Location,
    check_location,
    is_database,
    is_named,
    stem_of,
    title_of,
    without_sqlite_scheme,
)
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.training.recipe.reading import checked, read_recipe
from fitserve.training.recipe.roles import ROLES
from fitserve.training.recipe.sections import ON_REQUEST, Recipe

_SOURCE = {"path", "url", "sklearn", "sha256", "file"}
_KEYS = {each.name: each.metadata["key"] or each.name for each in TrainOptions.declared()}
_ALTERNATIVES = [
    {"independent", *(role.key for role in ROLES if role.validates)},
    {"threshold.value", "threshold.min_precision", "threshold.min_recall", "threshold.miss_cost"},
]
"""An option from one of these sets replaces all that the recipe says of that set."""


def recipe_for(location: Location, options: TrainOptions) -> Recipe:
    """The recipe in a .toml file, or the default one for a table, with the options on top."""
    if _is_recipe(location):
        if not (path := Path(location)).is_file():
            raise UsageError(f"There is no file {path}. Check the path.")
        name = path.resolve().parent.name if path.stem == "recipe" else path.stem
        keys = {"name": name_from(name)} | read_recipe(path) | _given(options, "name", "target")
        recipe = checked(keys, str(path))
    else:
        keys = {"data": _source(location, options.sql)} | _given(options, "name", "target")
        if "target" not in keys:
            raise _no_target(location, options)
        name = name_from(stem_of(location) or keys["target"])
        recipe = checked({"name": name} | keys, "the options")
    return _changed(recipe, options)


def _is_recipe(location: Location) -> bool:
    return is_named(location) and not is_url(location) and Path(location).suffix.lower() == ".toml"


def _source(location: Location, sql: str | None) -> dict[str, Any]:
    """The keys of `[data]` that say where the table is. A frame is handed over, as a pipe is."""
    check_location(location, sql)
    if is_url(location := without_sqlite_scheme(location)):
        return {"url": location, "sql": sql}
    return {"path": location if is_named(location) else STANDARD_INPUT, "sql": sql}


def recipe_again(version: Version, data: Location, options: TrainOptions) -> Recipe:
    """A version's own recipe, on other data if that is given, with the options on top."""
    path = version.path / RECIPE
    if not path.is_file():
        raise UsageError(
            f"{version.name} version {version.number} has no recipe: it was imported, or the file "
            "is lost. Import a newer model, or run: fitserve train FILE --target COLUMN --name "
            f"{version.name}"
        )
    keys: dict[str, Any] = (
        read_recipe(path) | {"name": version.name} | _given(options, "name", "target")
    )
    if data is not None:
        kept = keys.get("data", {}) | ({} if is_database(data) else {"sql": None})
        keys["data"] = _other_file(kept | options.reading.model_dump(exclude_none=True), data)
    elif keys.get("data", {}).get("path") == STANDARD_INPUT:
        raise UsageError(
            f"{version.name} was trained on a data frame or a pipe, whose rows are not kept. Run: "
            f"fitserve retrain {version.name} FILE"
        )
    # Left to the default, the positive class could change with the classes' sizes.
    if (positive := version.manifest.positive_class) is not None and not options.target:
        keys["threshold"] = {"positive": positive} | keys.get("threshold", {})
    return _changed(checked(keys, str(path)), options)


def _other_file(keys: Mapping[str, Any], location: Location) -> dict[str, Any]:
    """A recipe's `[data]` for another file, which is read in the same way."""
    if _is_recipe(location):
        raise UsageError(f"{location} is a recipe, not a table. Run: fitserve train {location}")
    kept = {key: value for key, value in keys.items() if key not in _SOURCE}
    if names := kept.get("names"):
        if not is_named(location):
            raise UsageError("A recipe with 'data.names' reads its table twice. Name a file.")
        # They go by position, and a file that has them as its header may have another order.
        reading = ReadOptions(**{key: kept[key] for key in ReadOptions.model_fields if key in kept})
        if all(match_columns(names, open_table(location, reading, names).names).values()):
            del kept["names"]
    return kept | _source(location, kept.get("sql"))


def _changed(recipe: Recipe, options: TrainOptions) -> Recipe:
    """The recipe with each option that was given put at its key."""
    keys, given = recipe.model_dump(exclude_defaults=True), _given(options)
    replaced = [key for each in _ALTERNATIVES if each & given.keys() for key in each]
    if options.task or options.target or options.exposure:
        replaced.append("loss")  # It was for another target.
    for key in [*replaced, *given]:
        section, _, name = key.rpartition(".")
        table = keys.setdefault(section, {}) if section else keys
        if key in given:
            table[name] = given[key]
        else:
            table.pop(name, None)
    flags = {key: flag(name) for name, key in _KEYS.items()}
    keys |= _changed_columns(recipe, options) | _changed_constraints(recipe, options)
    keys |= _changed_additions(recipe, options)
    return checked(keys, "the options", flags)


def _changed_additions(recipe: Recipe, options: TrainOptions) -> dict[str, Any]:
    """The options add to the recipe's, or replace those of the same name."""
    lookups = {key: data.model_dump(exclude_defaults=True) for key, data in recipe.lookup.items()}
    for given, place in _pairs("--lookup", options.lookup, "KEY=FILE, such as shop=shops.csv"):
        key = find_column(given, lookups) or given
        lookups[key] = _other_file(lookups.get(key, {}) | {"sql": None}, place)
    return {"lookup": lookups, "derive": recipe.derive | _formulas(options)}


def _formulas(options: TrainOptions) -> dict[str, str]:
    form = "NAME = FORMULA, such as 'each = paid / items'"
    return dict(_pairs("--derive", options.derive, form))


def _pairs(option: str, given: Sequence[str], form: str) -> Iterable[tuple[str, str]]:
    pairs: dict[str, str] = {}
    for text in given:
        if not (found := re.fullmatch(r"(?s)\s*`?([^=]*[^=<>!`\s])`?\s*=\s*([^=\s].*?)\s*", text)):
            raise UsageError(f"{option} takes {form}, not {quoted(text)}.")
        if pairs.setdefault(found[1], found[2]) != found[2]:
            raise UsageError(f"{option} names {quoted(found[1])} twice. Give it once.")
    return pairs.items()


def _changed_constraints(recipe: Recipe, options: TrainOptions) -> dict[str, list[str]]:
    """The options add to the recipe's, which end only for a column that is turned or dropped."""
    named = [*options.increasing, *options.decreasing, *options.drop]
    ended = {find_column(name, recipe.constrained) for name in named}
    return {
        key: [*(name for name in getattr(recipe, key) if name not in ended), *getattr(options, key)]
        for key in ("increasing", "decreasing")
    }


def _changed_columns(recipe: Recipe, options: TrainOptions) -> dict[str, Any]:
    def as_in_recipe(name: str) -> str:
        return find_column(name, [*recipe.columns, *recipe.drop]) or name

    wanted = [*options.keep, *filter(None, [options.exposure])]
    rules: list[tuple[str, dict[str, str]]] = [(name, {}) for name in wanted]
    kept = {as_in_recipe(name): rule for name, rule in [*rules, *map(_typed, options.type)]}
    dropped = dict.fromkeys(map(as_in_recipe, options.drop), ON_REQUEST)
    unused, ended = {*dropped}, dict[str, Any]()
    if options.exposure and recipe.exposure:
        unused.add(recipe.exposure)  # It was never a feature.
    if recipe.is_settled:
        unused.update(map(as_in_recipe, options.protected))
    for role in ROLES:
        if role.many or role.exclusive or role.as_feature == "yes":
            continue
        old, new = getattr(recipe, role.key), getattr(options, role.key)
        if new and recipe.is_settled:
            # A saved recipe lists every column, and that is no wish to keep this as a feature.
            unused.add(as_in_recipe(new))
        elif not new and old in kept and role.as_feature == "never":
            ended[role.key] = None
    # In time the same entities come again, so the column that named the groups is a feature.
    if recipe.is_settled and recipe.group and options.time and not options.group:
        spoken_for = {*unused, recipe.id}
        if recipe.group not in spoken_for and recipe.drop.get(recipe.group) != ON_REQUEST:
            kept.setdefault(recipe.group, {})
    columns = {
        name: rule.model_dump(exclude_defaults=True)
        for name, rule in recipe.columns.items()
        if name not in unused
    }
    anew = {*kept, *_formulas(options)}
    return ended | {
        "columns": columns | {name: columns.get(name, {}) | rule for name, rule in kept.items()},
        "drop": {name: why for name, why in recipe.drop.items() if name not in anew} | dropped,
    }


def _typed(option: str) -> tuple[str, dict[str, str]]:
    name, _, kind = option.rpartition("=")
    if not name:
        raise UsageError(f"--type takes COLUMN=TYPE, such as zip=category, not {quoted(option)}.")
    if kind not in get_args(ColumnType):
        raise UsageError(f"{quoted(kind)} is not a type. {suggestion(kind, get_args(ColumnType))}")
    return name, {"type": kind}


def _no_target(location: Location, options: TrainOptions) -> UsageError:
    table = read_table(location, options.reading)
    if table.has_header:
        return UsageError(f"Name the column to predict with --target: {listed(table.columns, 40)}.")
    return UsageError(
        f"Name the column to predict with --target. {title_of(location)} has no header, so give "
        f"first, last or a position from 1 to {len(table.columns)}."
    )


def _given(options: TrainOptions, *only: str) -> dict[str, Any]:
    """The options that differ from their defaults, or those of them named, by their recipe keys."""
    return {
        _KEYS[each.name]: value
        for each in options.declared()
        if (value := getattr(options, each.name)) != each.default and each.name in (only or _KEYS)
    }
