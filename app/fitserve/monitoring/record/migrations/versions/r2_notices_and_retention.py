"""Add the tables of notices, of retention and of versions."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    name = Text().with_variant(Text(collation="C"), "postgresql")
    op.create_table(
        "fitserve_notices",
        Column("time", BigInteger, primary_key=True),
        Column("name", name, primary_key=True),
        Column("model", name, nullable=False),
        Column("outcome", Text, nullable=False),
    )
    op.create_table(
        "fitserve_retention",
        Column("model", name, primary_key=True),
        Column("days", Double, primary_key=True),
        Column("is_default", Integer, primary_key=True),
        Column("last", BigInteger, nullable=False),
    )
    op.create_table(
        "fitserve_versions",
        Column("model", name, primary_key=True),
        Column("digest", BigInteger, primary_key=True),
        Column("content", Text, nullable=False),
    )
