"""The roles that a recipe gives to columns, and which columns of a table it means by its names."""

from collections.abc import Container
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any, Literal

from fitserve.errors import UsageError, quoted, suggestion
from fitserve.schema.columns import ColumnRule
from fitserve.schema.spellings import find_column
from fitserve.tables.table import Table

if TYPE_CHECKING:
    from fitserve.training.recipe.sections import Recipe

ROW_ORDER = "rows"
"""What `time` says when the order of the rows is all that tells their time."""


@dataclass(frozen=True)
class Role:
    key: str
    """The recipe's key. For a role of one column, it is also the option's name."""
    title: str
    """Completes "'age' is …"."""
    as_feature: Literal["never", "if kept", "yes"]
    exclusive: bool = False
    """Whether its column can have no other role."""
    many: bool = False
    """Whether the recipe has a list or a table of columns under its key, and not one name."""
    keeps: bool = False
    """Whether it makes its columns features. No two such roles go together."""
    validates: bool = False
    """Whether it says which rows are held out, in place of `independent` or a [split]."""
    may_be_absent: bool = False
    """Whether a retrain's table may lack its column."""
    keyword: str | None = None
    """What it takes in place of a column."""

    def columns(self, recipe: "Recipe") -> list[str]:
        given = getattr(recipe, self.key)
        return list(given) if self.many else [] if given in (None, self.keyword) else [given]


FEATURE = Role("columns", "kept or typed", "yes", many=True)
ROLES = (
    Role("target", "the target", "never", exclusive=True),
    Role("id", "the --id", "never", may_be_absent=True),
    Role("weight", "the --weight", "never"),
    Role("exposure", "the --exposure", "yes", keeps=True),
    Role("group", "the --group", "if kept", validates=True),
    Role("time", "the --time", "yes", validates=True, keyword=ROW_ORDER),
    Role("protected", "--protected", "never", many=True, may_be_absent=True),
    Role("series", "a --series", "yes", many=True, keeps=True),
    Role("lookup", "the key of a --lookup", "if kept", many=True),
    Role("drop", "dropped", "never", many=True, may_be_absent=True),
    Role("increasing", "--increasing", "yes", many=True, keeps=True),
    Role("decreasing", "--decreasing", "yes", many=True, keeps=True),
    FEATURE,
)


def position_of(name: str, names: list[str]) -> int | None:
    """Of the column that a user means: by its name in any case and spacing, or by its position."""
    if (found := find_column(name, names)) is not None:
        return names.index(found)
    return ({"first": 0, "last": -1} | {str(n + 1): n for n in range(len(names))}).get(name)


def column_named(name: str, table: Table, source: str) -> str:
    names = list(table.columns)
    if (position := position_of(name, names)) is not None:
        return names[position]
    advice = suggestion(name, names)
    if not table.has_header:
        advice = (
            f"It was read as having no header, so give first, last or a position from 1 to "
            f"{len(names)}. If its first row is a header, give --header."
        )
    raise UsageError(f"Column {quoted(name)} is not in {source}. {advice}")


def with_real_names(
    recipe: "Recipe", table: Table, source: str, absent: Container[str] = ()
) -> "Recipe":
    """The recipe with each column named as the table does, and without the `absent` drops."""

    def real(by_name: dict[str, Any], skipped: Container[str] = ()) -> dict[str, Any]:
        return {column_named(n, table, source): v for n, v in by_name.items() if n not in skipped}

    keys: dict[str, Any] = {}
    for role in ROLES:
        given, skipped = getattr(recipe, role.key), absent if role.may_be_absent else ()
        if isinstance(given, tuple):
            keys[role.key] = tuple(real(dict.fromkeys(given), skipped))
        elif role.many:
            keys[role.key] = real(given, skipped)
        elif role.columns(recipe) and given not in skipped:
            keys[role.key] = column_named(given, table, source)
    keys["rows"] = recipe.rows.model_copy(update={"where": real(recipe.rows.where)})
    recipe = recipe.model_copy(update=keys)
    _check_conflicts(recipe)
    kept = {name: ColumnRule() for role in ROLES if role.keeps for name in role.columns(recipe)}
    return recipe.model_copy(update={"columns": kept | recipe.columns})


def _check_conflicts(recipe: "Recipe") -> None:
    for one, other in combinations(ROLES, 2):
        uses = {each.as_feature for each in (one, other)}
        is_feature = other is FEATURE or one.keeps or other.keeps
        clash = (is_feature and "never" in uses) or (one.keeps and other.keeps)
        if one.exclusive or other.exclusive or clash:
            for name in sorted({*one.columns(recipe)} & {*other.columns(recipe)}):
                raise UsageError(
                    f"{quoted(name)} is {one.title}, so it cannot be {other.title}. Give it only "
                    "one of the two roles."
                )
