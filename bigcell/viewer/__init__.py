"""A result in napari."""
