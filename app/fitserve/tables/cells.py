"""What one cell is as text."""

import json
import math
from typing import Any

from fitserve.schema.missing import PANDAS_MISSING_TYPES
from fitserve.schema.spellings import written


def as_text(cell: Any) -> str:
    """A value from a workbook, Parquet or JSON, as a CSV file would hold it."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case _ if type(cell).__name__ in PANDAS_MISSING_TYPES:
            return ""
        case bool():
            return "true" if cell else "false"
        case float() if math.isnan(cell):
            return ""
        case int() | float():
            return str(cell)
        case list() | tuple() | dict():
            return json.dumps(cell, ensure_ascii=False, default=as_text)
        case bytes():
            return cell.decode(errors="backslashreplace")
    return written(cell) or str(cell)
