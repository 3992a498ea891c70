"""From a table to a dataset: the target, the columns to use, and whom the scores are for."""
