"""Scores of a result against its truth."""
