"""Create the tables of predictions and of counts."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text, text

revision = "1"
down_revision = None


def upgrade() -> None:
    name = Text().with_variant(Text(collation="C"), "postgresql")
    op.create_table(
        "fitserve_predictions",
        Column("model", name, primary_key=True),
        Column("id", name, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("version", Integer, nullable=False),
        Column("digest", BigInteger, nullable=False),
        Column("key", name),
        Column("inputs", Text, nullable=False),
        Column("answer", Text, nullable=False),
        Column("actual", Text),
        Column("draw", BigInteger),
        Column("shadow_digest", BigInteger),
        Column("shadow_answer", Text),
    )
    for index, columns, rows in [
        ("fitserve_keyed", ["key"], "key IS NOT NULL"),
        ("fitserve_labelled", ["digest", "draw"], "actual IS NOT NULL"),
        (
            "fitserve_paired",
            ["digest", "shadow_digest", "draw"],
            "actual IS NOT NULL AND shadow_digest IS NOT NULL",
        ),
    ]:
        op.create_index(
            index,
            "fitserve_predictions",
            ["model", *columns],
            sqlite_where=text(rows),
            postgresql_where=text(rows),
        )
    op.create_table(
        "fitserve_counts",
        Column("model", name, primary_key=True),
        Column("digest", BigInteger, primary_key=True),
        Column("start", BigInteger, primary_key=True),
        Column("writer", name, primary_key=True),
        Column("summary", Text, nullable=False),
        Column("bins", Text, nullable=False),
    )
