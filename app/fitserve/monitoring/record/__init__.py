"""The record of predictions and outcomes. Only `rows` can be imported without SQLAlchemy."""
