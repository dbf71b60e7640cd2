"""Readers that present any source as a lazy T, Z, Y, X movie."""
