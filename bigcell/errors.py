"""The errors and warnings that a caller may want to catch."""


class BigcellError(Exception):
    """A failure that bigcell can explain."""


class InputError(BigcellError, ValueError):
    """Bad input or usage. The message names the cause and the remedy; the command exits with 2."""


class BigcellWarning(UserWarning):
    """The run went through, but something in the data suggests a wrong setting."""


def explain(error: BaseException) -> str:
    """As whole sentences, with the notes that say where it happened."""
    return " ".join([f"{str(error).rstrip('.') or type(error).__name__}.", *getattr(error, "__notes__", [])])
