"""What one cell is as text, and the spellings that say that it holds nothing."""

import json
import math
import unicodedata
from datetime import date, datetime, time
from typing import Any

from fitserve.schema.spellings import GAP_SPELLINGS

# Among numbers, dates or booleans these can mean nothing else. They are in lower case.
NO_VALUE = GAP_SPELLINGS | {
    *("-", "--", "---", "–", "—", ".", "..", "??", "\\n", "<na>", "n.a.", "nat"),
    *("none", "nil", "missing", "unknown"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}


def as_text(cell: Any) -> str:
    """A value from a workbook, Parquet or JSON, as a CSV file would hold it."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bool():
            return "true" if cell else "false"
        case float() if math.isnan(cell):
            return ""
        case datetime():
            return cell.isoformat().removesuffix("T00:00:00")
        case date() | time():
            return cell.isoformat()
        case list() | tuple() | dict():
            return json.dumps(cell, ensure_ascii=False, default=as_text)
        case bytes():
            return cell.decode(errors="backslashreplace")
    return str(cell)


def name_key(name: str) -> str:
    """What is left of a column name without letter case, stray spaces or its Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()
