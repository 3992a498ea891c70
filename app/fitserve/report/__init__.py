"""The evaluation report: one self-contained HTML page for each version."""
