"""Loaded models, the live set of them, and the one service that every route calls."""
