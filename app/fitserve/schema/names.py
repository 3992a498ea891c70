"""Finds a column by its name: as it is written, or else in another letter case or spacing."""

from collections.abc import Collection, Iterable

from fitserve.schema.spellings import folded


def name_key(name: str) -> str:
    """What two names have in common if they name one column."""
    return folded(name)


def match_columns(
    wanted: Collection[str], headings: Iterable[str], reserved: Iterable[str] = ()
) -> dict[str, list[int]]:
    """For each wanted name, the positions of the headings that could be it. One is a match.

    A heading that is itself a wanted or reserved name is never taken for another.
    """
    exact: dict[str, list[int]] = {name: [] for name in (*wanted, *reserved)}
    alike: dict[str, list[int]] = {}
    for position, heading in enumerate(headings):
        same = exact[heading] if heading in exact else alike.setdefault(name_key(heading), [])
        same.append(position)
    return {name: exact[name] or alike.pop(name_key(name), []) for name in wanted}


def find_column(name: str, headings: Collection[str]) -> str | None:
    """The one heading that a user means by the name, if there is one."""
    if name in headings:
        return name
    found = match_columns([name], headings)[name]
    return [*headings][found[0]] if len(found) == 1 else None
