"""Divides a stretch of time into periods of a round length, for a plot."""

from datetime import UTC, datetime

_LENGTHS = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400)


def period_length(seconds: float, most: int) -> int:
    """The shortest of which no more than so many cover the stretch."""
    return next((length for length in _LENGTHS if seconds <= length * (most - 1)), _LENGTHS[-1])


def moment(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
