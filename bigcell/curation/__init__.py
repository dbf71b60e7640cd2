"""Corrections that a user makes to a lineage, as constraints on tracking."""
