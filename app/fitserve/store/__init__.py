"""The model folder: manifests, versions and the pointers to the live ones."""
