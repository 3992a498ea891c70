"""Metrics' intervals, and comparisons between models on the same rows, with NumPy alone."""
