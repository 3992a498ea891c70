"""Loads a model that was fitted elsewhere, and works out the columns that it takes."""
