"""Runs the migrations in the transaction that `Database` has begun."""

from alembic import context

from fitserve.monitoring.record.schema import REVISION_TABLE

context.configure(context.config.attributes["connection"], version_table=REVISION_TABLE)
context.run_migrations()
