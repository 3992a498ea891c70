"""What a column's name suggests. A name is one sign among others, and English ones are known."""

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
_ENTITIES = _set(
    "account agent animal author batch borrower branch case client clinic company customer device "
    "doctor donor driver employee engine family farm firm group hospital household individual lot "
    "machine manager member participant patient person player rater respondent school seller "
    "sensor session shop site speaker station store student subject supplier teacher team unit "
    "user vehicle vendor volunteer worker writer"
)
_PLACES_AND_KINDS = _set(
    "area borough city country county district lat latitude lon longitude neighborhood "
    "neighbourhood postal postcode province region state town zip zipcode "
    "category class grade kind level status type"
)
_SUBJECTS = _set("animal individual participant patient person respondent subject volunteer")
_YEARS = _set("year yr jahr jaar année annee anno año ano 年")
_PARTS_OF_YEARS = {
    "month": _set("month mnth mon mo monat maand mois mes mese mês 月"),
    "week": _set("week wk woche kw semaine semana settimana"),
    "quarter": _set("quarter qtr quartal kwartaal trimestre"),
}
_MOMENTS = _YEARS | _set("date datetime epoch timestamp ts")
_LONG_PERIODS = _set("day week month quarter period")
_PERIODS = _LONG_PERIODS | _set("second minute hour time")
_BIRTH = _set(
    "birth birthdate birthday birthyear born built dob yob "
    "baujahr bouwjaar geburtsdatum geburtsjahr geburtstag nacimiento naissance nascita"
)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def is_id(name: str) -> bool:
    """Such as customerID or index."""
    return bool(_ID.search(name.strip()))


def is_serial(name: str) -> bool:
    """Such as Order No."""
    return bool(_SERIAL.search(name.strip()))


def counts_rows(name: str) -> bool:
    """Such as obs or S.No."""
    return is_unnamed(name) or set(_words(name)) <= _COUNTERS | _TAGS


def is_unnamed(name: str) -> bool:
    """Such as column_1 or Unnamed: 0, which a reader made up."""
    return set(_words(name)) <= {"column", "unnamed"}


def names_entity(name: str) -> bool:
    """Such as patient, subject# or shop_code: a thing that may have many rows."""
    words = _words(name)
    tagged = len(words) > 1 and words[-1] in _TAGS - {"name"}
    bare = [word for word in words if word not in _TAGS]
    return is_id(name) or is_serial(name) or tagged or (len(bare) == 1 and bare[0] in _ENTITIES)


def names_subject(name: str) -> bool:
    """Such as patient_id: a study follows a few of them, to learn about all others."""
    return not _SUBJECTS.isdisjoint(_words(name))


def names_place_or_kind(name: str) -> bool:
    """Such as zip or product_type. New rows come from the same ones."""
    return not _PLACES_AND_KINDS.isdisjoint(_words(name))


def counts_time(name: str) -> bool:
    """Such as day, months or age: whole numbers under it are no row numbers."""
    return name.strip().lower().removesuffix("s") in _PERIODS | {"age"}


def tells_time(name: str) -> bool:
    """Such as week, model_year or timestamp: numbers under it say when the row was made."""
    words = [word for word in _words(name) if word not in _TAGS | {"index"}]
    when = bool(words) and (words[-1] in _MOMENTS or (len(words) == 1 and words[0] in _PERIODS))
    return when and not is_birth(name)


def counts_periods(name: str) -> bool:
    """Such as week_no. Under hour or time, numbers mostly go round or are each group's own."""
    return tells_time(name) and not _LONG_PERIODS.isdisjoint(_words(name))


def part_of_year(name: str, year: str | None = None) -> str | None:
    """Month, week or quarter, if the name says so and is otherwise the year's: MoSold to YrSold."""
    words = set(_words(name))
    for unit, spellings in _PARTS_OF_YEARS.items():
        unshared = words.symmetric_difference(_words(year or name))
        if words & spellings and unshared <= spellings | _YEARS | _TAGS | {"of"}:
            return unit
    return None


def is_year(name: str) -> bool:
    return not _YEARS.isdisjoint(_words(name)) and not is_birth(name)


def is_birth(name: str) -> bool:
    """When someone was born or something built says nothing of when the row was made."""
    return not _BIRTH.isdisjoint(_words(name))
