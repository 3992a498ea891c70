"""From a fitted model to a saved version: compile, prove, report, save and promote."""
