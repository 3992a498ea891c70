"""Runs a pickled model in a process of its own, which may be another Python's."""
