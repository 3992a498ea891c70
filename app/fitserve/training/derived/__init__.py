"""Columns that a model computes from a request, or finds in a table that it holds."""
