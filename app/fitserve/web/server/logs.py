"""The server's log, on standard error: a line of text, or of JSON, for each event."""

import json
import logging
from datetime import UTC, datetime
from typing import Any


def log_config(log_format: str) -> dict[str, Any]:
    """A `logging.config` dictionary, which uvicorn applies in each worker."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": JsonLine if log_format == "json" else TextLine}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"fitserve": {"level": "INFO"}},
    }


class JsonLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": record.process,
            "message": super().format(record),
        }
        return json.dumps(event | getattr(record, "facts", {}))


class TextLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        facts = getattr(record, "facts", {})
        shown = "".join(f" {key}={json.dumps(fact)}" for key, fact in facts.items() if fact)
        return f"{self.formatTime(record)} {record.levelname} {super().format(record)}{shown}"
