"""Fitted scikit-learn objects become a plan, with a proof that the two are equal."""
