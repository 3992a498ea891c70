"""Training for several labels a row."""
