"""Mends labels with what tracking learned, as patches that can be undone."""
