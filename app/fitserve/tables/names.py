"""What a column's name suggests, where its values cannot tell."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|#")
_ID = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid)$|^id[\W_]|^(?:index|idx|row|no\.?|#|unnamed: 0)$)|[a-z]I[Dd]$"
)
_SERIAL = re.compile(r"(?i:[\W_](?:no|number|key)|nr)\.?$|[a-z](?:No|Number|Key)$")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TAGS = _set("# id no nr num number code key name ref")
_COUNTERS = _set(
    "case entry line n obs observation rank record row rownames s seq serial sl sno sr"
)
_YEARS = _set("year yr jahr jaar année annee anno año ano 年")
_PARTS_OF_YEARS = {
    "M": _set("month mnth mon mo monat maand mois mes mese mês 月"),
    "W": _set("week wk woche kw semaine semana settimana"),
    "Q": _set("quarter qtr quartal kwartaal trimestre"),
}


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def is_id(name: str) -> bool:
    """Such as customerID or index."""
    return bool(_ID.search(name.strip()))


def is_serial(name: str) -> bool:
    """Such as Order No."""
    return bool(_SERIAL.search(name.strip()))


def names_entity(name: str) -> bool:
    """Such as subject# or shop_code."""
    return is_id(name) or is_serial(name) or not _words(name).isdisjoint(_TAGS - {"name"})


def counts_rows(name: str) -> bool:
    """Such as obs or S.No."""
    return is_unnamed(name) or _words(name) <= _COUNTERS | _TAGS


def is_unnamed(name: str) -> bool:
    """Such as column_1 or Unnamed: 0, which a reader made up."""
    return _words(name) <= {"column", "unnamed"}


def part_of_year(name: str, year: str) -> str | None:
    """M, W or Q, if the name says so and is otherwise the year's, as MoSold is YrSold's."""
    for unit, spellings in _PARTS_OF_YEARS.items():
        unshared = _words(name) ^ _words(year)
        if _words(name) & spellings and unshared <= spellings | _YEARS | _TAGS | {"of"}:
            return unit
    return None
