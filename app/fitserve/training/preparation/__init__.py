"""From a table of cells to a dataset: the rows, the target, and the columns worth using."""
