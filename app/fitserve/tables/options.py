"""What a user can say about how a file is read. What is left out is worked out from the file."""

import io
import re
import sys
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fitserve.errors import UsageError, quoted
from fitserve.schema.spellings import UNIX_TIME, parse_date

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_Count = Annotated[int, Field(ge=0), AfterValidator(lambda count: min(count, sys.maxsize))]


def _query(given: str) -> str:
    if not given:
        raise UsageError("The query is empty. Give --sql 'SELECT * FROM TABLE'.")
    return given


def _separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator) != 1 or separator in '"\r\n':
        raise UsageError(f"{quoted(given)} is no separator. Give one character, or 'tab'.")
    return separator


def _encoding(given: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), given or "utf-8")
    except (LookupError, ValueError):
        message = f"{quoted(given)} is no encoding. Give one such as utf-8 or cp1252."
        raise UsageError(message) from None
    return given


def _decimal(given: str) -> str:
    if given not in (".", ","):
        raise UsageError(f"{quoted(given)} is no decimal mark. Give '.' or ','.")
    return given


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


class ReadOptions(BaseModel):
    """The reading options of the commands, and the same keys under `[data]` in a recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    sql: Annotated[str, AfterValidator(_query)] | None = None
    header: bool | None = None
    separator: Annotated[str, AfterValidator(_separator)] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    sheet: str | None = None
    skip_rows: _Count | None = None
    decimal: Annotated[str, AfterValidator(_decimal)] | None = None
    date_format: Annotated[str, AfterValidator(checked_date_format)] | None = None


NO_OPTIONS = ReadOptions()
