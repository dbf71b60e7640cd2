"""Movies of nuclei whose truth is known."""
