"""Users' files, read as typed columns and written back."""
