"""The record's tables. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import BigInteger, Column, Index, Integer, MetaData, Table, Text, text

REVISION = "1"
REVISION_TABLE = "fitserve_revision"

metadata = MetaData()

_Id = Text().with_variant(Text(collation="C"), "postgresql")
_KEYED = text("key IS NOT NULL")
_LABELLED = text("actual IS NOT NULL")
_PAIRED = text("actual IS NOT NULL AND shadow_digest IS NOT NULL")

# `draw` is a hash of the id, so the first rows in its order are a random sample.
predictions = Table(
    "fitserve_predictions",
    metadata,
    Column("model", _Id, primary_key=True),
    Column("id", _Id, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("digest", BigInteger, nullable=False),
    Column("key", _Id),
    Column("inputs", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Column("actual", Text),
    Column("draw", BigInteger),
    Column("shadow_digest", BigInteger),
    Column("shadow_answer", Text),
    Index("fitserve_keyed", "model", "key", sqlite_where=_KEYED, postgresql_where=_KEYED),
    Index(
        "fitserve_labelled",
        *("model", "digest", "draw"),
        sqlite_where=_LABELLED,
        postgresql_where=_LABELLED,
    ),
    Index(
        "fitserve_paired",
        *("model", "digest", "shadow_digest", "draw"),
        sqlite_where=_PAIRED,
        postgresql_where=_PAIRED,
    ),
)

# Each process writes its own totals over its last ones, so writing twice counts nothing twice.
counts = Table(
    "fitserve_counts",
    metadata,
    Column("model", _Id, primary_key=True),
    Column("digest", BigInteger, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("writer", _Id, primary_key=True),
    Column("summary", Text, nullable=False),
    Column("bins", Text, nullable=False),
)
