"""Alembic's folder. A released revision never changes: a new one follows it."""
