"""The errors that a caller may want to catch."""


class BigcellError(Exception):
    """A failure that bigcell can explain."""


class InputError(BigcellError, ValueError):
    """Bad input or usage. The message names the cause and the remedy; the command exits with 2."""
