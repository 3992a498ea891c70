"""What one cell is as text."""

import json
import math
from datetime import date, datetime, time
from typing import Any

from fitserve.schema.gaps import PANDAS_GAP_TYPES


def as_text(cell: Any) -> str:
    """A value from a workbook, Parquet or JSON, as a CSV file would hold it."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case _ if type(cell).__name__ in PANDAS_GAP_TYPES:
            return ""
        case _ if type(cell).__name__ == "Period":
            return as_text(cell.start_time)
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
