"""Deletes rows: those that have expired, and those of one person."""

import time

from sqlalchemy import delete, func, select

from fitserve.monitoring.record.database import Database, RecordError
from fitserve.monitoring.record.rows import first_id, key_text
from fitserve.monitoring.record.schema import counts, predictions

_ROWS_AT_ONCE = 20_000


def expire(database: Database, days: float) -> bool:
    """Delete some rows of every model that are older, and say whether those were the last."""
    before = int(max(0, (time.time() - days * 86_400) * 1000))
    table, is_done, model = predictions.c, True, ""
    with database.writing() as connection:
        # From one model to the next by the index, where DISTINCT would read all of it.
        while model := connection.scalar(select(func.min(table.model)).where(table.model > model)):
            old = (table.model == model) & (table.id < first_id(before))
            some = select(table.id).where(old).order_by(table.id).offset(_ROWS_AT_ONCE).limit(1)
            if end := connection.scalar(some):
                old, is_done = (table.model == model) & (table.id < end), False
            connection.execute(delete(predictions).where(old))
        connection.execute(delete(counts).where(counts.c.start < before))
    database.checkpoint("PASSIVE")
    return is_done


def forget(database: Database, model: str, key: str) -> int:
    """Delete the rows that have this key or id, with their outcomes. Returns how many they were."""
    table, text = predictions.c, key_text(key) or ""
    with database.writing() as connection:
        deleted = sum(
            connection.execute(
                delete(predictions).where(table.model == model, column == text)
            ).rowcount
            for column in (table.key, table.id)
        )
    if not database.checkpoint("TRUNCATE"):
        raise RecordError(
            f"The rows are deleted, but not yet overwritten in {database.name}, since another "
            "program is reading it. Close that, and run this again."
        )
    return deleted
