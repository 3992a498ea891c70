"""Column types, and the validators built from them."""
