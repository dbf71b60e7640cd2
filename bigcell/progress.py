"""How long jobs tell the user what is happening."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger("bigcell")
log.addHandler(logging.NullHandler())


def say(message: str, show: bool = True) -> None:
    """Print a line without tearing a progress bar."""
    log.info(message)
    if show:
        tqdm.write(message, file=sys.stderr)


def progress_bar(title: str, total: int, unit: str, show: bool, done: int = 0) -> tqdm:
    """A bar with the rate and the time left. In a log file it is redrawn rarely."""
    interval = 0.2 if sys.stderr.isatty() else 30.0
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=total >= 10_000,
        disable=not show,
        mininterval=interval,
        maxinterval=2 * interval,
        smoothing=0.05,
    )
