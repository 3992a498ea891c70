"""Imports a model that cannot be compiled, as a pickle that a process of its own runs."""
