"""Forecasts: from a table of series to a plan that looks up each one's coming periods."""
