"""What a user can say about how a file is read. What is left out is worked out from the file."""

import io
import re
import sys
from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict, Field, field_validator

from fitserve.errors import UsageError, quoted
from fitserve.schema.spellings import UNIX_TIME, parse_date

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadOptions(BaseModel):
    """The reading options of the commands, and the same keys under `[data]` in a recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    sql: str | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_rows: int | None = Field(None, ge=0)
    decimal: str | None = None
    date_format: str | None = None

    @field_validator("sql")
    @classmethod
    def _not_empty(cls, given: str | None) -> str | None:
        if given == "":
            raise UsageError("The query is empty. Give --sql 'SELECT * FROM TABLE'.")
        return given

    @field_validator("skip_rows")
    @classmethod
    def _countable(cls, given: int | None) -> int | None:
        return given and min(given, sys.maxsize)

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        separator = _SEPARATOR_NAMES.get(given.lower(), given)
        if len(separator) != 1 or separator in '"\r\n':
            raise UsageError(f"{quoted(given)} is no separator. Give one character, or 'tab'.")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), given or "utf-8")
        except (LookupError, ValueError):
            message = f"{quoted(str(given))} is no encoding. Give one such as utf-8 or cp1252."
            raise UsageError(message) from None
        return given

    @field_validator("decimal")
    @classmethod
    def _point_or_comma(cls, given: str | None) -> str | None:
        if given not in (None, ".", ","):
            raise UsageError(f"{quoted(str(given))} is no decimal mark. Give '.' or ','.")
        return given

    @field_validator("date_format")
    @classmethod
    def _date_format(cls, given: str | None) -> str | None:
        return given if given is None else checked_date_format(given)


NO_OPTIONS = ReadOptions()


def checked_date_format(form: str) -> str:
    """The format, if it can read what it writes."""
    moment = datetime(2024, 1, 31, tzinfo=UTC)
    try:
        if form == UNIX_TIME or (
            "%" in form and parse_date(moment.strftime(form.replace("%q", "1")), form)
        ):
            return form
    except (ValueError, re.error):
        pass
    raise UsageError(f"{quoted(form)} is no date format. Give one such as %d/%m/%Y.")
