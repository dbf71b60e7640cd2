"""Fitting models to annotated data."""
