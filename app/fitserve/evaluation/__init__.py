"""Metrics, and comparisons between models on the same rows."""
