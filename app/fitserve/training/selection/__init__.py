"""The candidate models, how each is fitted, and the choice among them."""
