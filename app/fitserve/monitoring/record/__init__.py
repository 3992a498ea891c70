"""The prediction log and its outcomes. Only `entries` can be imported without SQLAlchemy."""
