"""Database URLs: how one is connected to, and how it is shown without its password."""

import os
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from fitserve.errors import FitserveError, UsageError, missing_extra, shortened

if TYPE_CHECKING:
    import psycopg

SQLITE = "sqlite:///"

# Stricter than libpq, which takes the rest of a password with a bare @ or / for a host's name, and
# then quotes it. SQLAlchemy's URLs name a driver after the scheme.
_POSTGRES = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:@/?]*)(?::[^@/?]*)?@)?"
    r"(?P<place>[^@?]*)(?:\?(?P<query>[^@]*))?"
)
_OTHER_SCHEME = re.compile(r"(?!postgres|sqlite)[a-z][a-z0-9+]{0,30}://")
_SECRET = re.compile("password|secret|scram_", re.IGNORECASE)
_MALFORMED = (
    "The database's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/NAME. In a name or "
    "a password, write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25, or give the password "
    "in PGPASSWORD."
)


def is_url(location: object) -> bool:
    return isinstance(location, str) and "://" in location


def without_password(url: str) -> str:
    """A database's URL, fit to save or to show. A SQLite file's has no password to lose."""
    if url.startswith(SQLITE) or os.path.isfile(url):  # noqa: PTH113 (no error if too long)
        return url
    parts = _parts(url)
    user = f"{parts['user']}@" if parts["user"] else ""
    settings = (parts["query"] or "").split("&")
    public = [s for s in settings if "=" in s and not _SECRET.search(unquote(s.partition("=")[0]))]
    return f"postgresql://{user}{parts['place']}?{'&'.join(public)}".removesuffix("?")


def connect_postgres(url: str, **settings: Any) -> "psycopg.Connection[Any]":
    """`settings` go to `psycopg.connect`. No error that this raises holds the password."""
    _parts(url)
    try:
        import psycopg
    except ImportError:
        raise missing_extra("PostgreSQL", "postgres") from None
    try:
        given = psycopg.conninfo.conninfo_to_dict("postgresql://" + url.partition("://")[2])
    except (psycopg.Error, UnicodeError):
        raise UsageError(_MALFORMED) from None
    try:
        # A pooler such as PgBouncer may give each transaction a session that has prepared nothing.
        usual: dict[str, Any] = {"connect_timeout": 10, "prepare_threshold": None}
        return psycopg.connect(**{**usual, **settings, **given})
    except psycopg.Error as error:
        cause = shortened(" ".join(str(error).partition("\n")[0].split()), 300)
        raise FitserveError(
            f"Cannot connect to {without_password(url)}: {cause}. Check the URL. A password may "
            "also come from PGPASSWORD or ~/.pgpass."
        ) from None


def _parts(url: str) -> re.Match[str]:
    if other := _OTHER_SCHEME.match(url):
        raise UsageError(
            f"fitserve works with SQLite and with postgresql:// URLs, and not with {other[0]}. "
            "To read a table from there, export it as CSV or Parquet."
        )
    if not (parts := _POSTGRES.fullmatch(url)):
        raise UsageError(_MALFORMED)
    return parts
