"""Users' files, read as cells of text and written back."""
