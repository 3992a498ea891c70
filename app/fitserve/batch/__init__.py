"""Scores a file of any size by the server's rules, a chunk of rows at a time."""
