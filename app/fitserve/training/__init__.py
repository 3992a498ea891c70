"""From a typed table and a recipe to a fitted, validated model."""
