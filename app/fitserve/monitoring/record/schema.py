"""The prediction log's tables. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text, text

REVISION = "2"
READABLE = ("1", "2")
"""The revisions whose predictions and counts can be read as they are."""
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

# `content` is the digest that a version's answers carry, which is too long to keep in every row.
versions = Table(
    "fitserve_versions",
    metadata,
    Column("model", _Id, primary_key=True),
    Column("digest", BigInteger, primary_key=True),
    Column("content", Text, nullable=False),
)

# For rows that are written late: see `outcomes.py`.
notices = Table(
    "fitserve_notices",
    metadata,
    Column("time", BigInteger, primary_key=True),
    Column("name", _Id, primary_key=True),
    Column("model", _Id, nullable=False),
    Column("outcome", Text, nullable=False),
)

# A server keeps a model's rows for `days`, up to those of the time `last`.
retention = Table(
    "fitserve_retention",
    metadata,
    Column("model", _Id, primary_key=True),
    Column("days", Double, primary_key=True),
    Column("is_default", Integer, primary_key=True),
    Column("last", BigInteger, nullable=False),
)
