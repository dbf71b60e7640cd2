"""One go at a result folder: holds it against other runs, keeps the log, and notes a failure."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from threadpoolctl import threadpool_limits

from bigcell.errors import BigcellError, explain
from bigcell.pipeline.ledger import Ledger
from bigcell.progress import log
from bigcell.settings import Settings
from bigcell.store.folder import Folder
from bigcell.version import __version__

_MOST_FAILURES = 10


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the write that it stops."""

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def attempt(folder: Folder, settings: Settings) -> Iterator[Ledger]:
    # The tracker's matrices are small, and idle BLAS threads would spin on cores that blocks need.
    with folder.claimed() as lost, threadpool_limits(1, "blas"):
        ledger = Ledger(folder, settings, lost)
        ledger.save(host=socket.gethostname())
        handler, level = _LogFile(folder.log_path, encoding="utf-8", errors="replace"), log.level
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.info("bigcell %s starts on %s", __version__, ledger.run["host"])
        try:
            yield ledger
            ledger.save(failures=[])
            log.info("Done")
        except BaseException as error:
            ledger.check_held()
            message = "Interrupted" if isinstance(error, KeyboardInterrupt) else explain(error)
            log.error(message, exc_info=not isinstance(error, BigcellError | OSError | KeyboardInterrupt))
            failure = {"time": datetime.now().astimezone().isoformat(" ", "seconds"), "message": message}
            with suppress(OSError):
                ledger.save(failures=[*ledger.run.get("failures", []), failure][-_MOST_FAILURES:])
            raise
        finally:
            log.setLevel(level)
            log.removeHandler(handler)
            handler.close()
