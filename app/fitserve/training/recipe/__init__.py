"""What a training run is told: the keys of a recipe, its file and the options on top."""
