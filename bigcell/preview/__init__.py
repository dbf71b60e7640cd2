"""One crop of a movie, segmented, as a picture."""
