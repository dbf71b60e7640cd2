"""The `bigcell` command. Exit status: 0 done, 2 bad input or usage, 1 anything else."""

import gc
import json
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import bigcell
from bigcell.cli.parser import COMMANDS, build_parser
from bigcell.errors import BigcellError, BigcellWarning, InputError, explain


def program() -> int:
    """Imports make millions of objects that live to the end. Searching them for garbage costs a short run a tenth."""
    gc.set_threshold(200_000)
    # A queue's warning that time is up ends a run as tidily as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(argv))
    name, as_json = options.pop("command"), options.pop("json", False)
    arguments = [options.pop(argument) for argument in COMMANDS[name].arguments]
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # what matters of it is in our own errors
    kept = " The same command resumes." if name in ("run", "segment", "track", "train") else ""
    try:
        with warnings.catch_warnings(action="always", category=BigcellWarning):
            warnings.showwarning = _show_warning
            outcome = getattr(bigcell, name)(*arguments, **options)
    except InputError as error:
        return _fail(" ".join([str(error), *getattr(error, "__notes__", [])]), 2)
    except (BigcellError, OSError) as error:
        return _fail(f"{explain(error)} Mend that first.{kept}", 1)
    except MemoryError:
        return _fail("Out of memory. Give the command again with fewer --workers or less --memory.", 1)
    except KeyboardInterrupt:
        return _fail(f"Interrupted.{kept}", 1)
    if outcome is not None:
        print(json.dumps(outcome) if as_json else _describe(name, outcome, arguments))
    return 0


def _describe(command: str, outcome: Any, arguments: list[str]) -> str:
    if command in ("evaluate", "demo"):
        scores = "\n".join(f"{name:<15}{value:.4f}" for name, value in outcome.items())
        return f"{scores}\nOpen {bigcell.open_result(arguments[0]).report_path}" if command == "demo" else scores
    if command in ("run", "segment", "track"):
        if isinstance(outcome, dict):
            return "\n".join(f"{name}: {_describe('segment', result, arguments)}" for name, result in outcome.items())
        summary = f"{outcome.cell_count} detections are in {outcome.path}"
        return summary if command == "segment" else f"{summary}\nOpen {outcome.report_path}"
    return str(outcome) if command in ("info", "status") else f"Wrote {outcome}"


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"bigcell: warning: {message}", file=sys.stderr)


def _fail(message: str, status: int) -> int:
    print(f"bigcell: error: {message}", file=sys.stderr)
    return status
