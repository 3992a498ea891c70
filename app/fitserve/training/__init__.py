"""From a table or a fitted pipeline to an evaluated, saved version."""
