"""Runs a command, and turns whatever stops it into one message and an exit status."""

import contextlib
import importlib
import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from lexjax._base import say
from lexjax._cli.arguments import parser

# The library's messages speak of its arguments.
_FLAGS: dict[str, Any] = {
    r"`column_kinds`": "--kinds",
    r"`groups`": "--group",
    r"`sample_weight`": "--weights",
    r"`random_state`": "--seed",
    r"`validation_fraction`": "--validation",
    r"`calibrate`": "`lexjax calibrate`",
    r"`X`": "the table",
    r"`y`": "--labels",
    r"`(max|image|short)_(error|size|labels)`": r"--\1-\2",
    r"`(columns|delimiter|encoder|encoding|epochs|header|sep|taxonomy|validation)`": r"--\1",
    r"`format`": "--layout",
    r"\bformat=(?=')": "--layout ",
    r"\bheader=True": "--header",
    r"\bheader=False": "--no-header",
    r"\bcolumns=\[(.*?)\]": lambda match: "--columns " + match[1].replace(", ", ","),
    r"\b(decimal|dates)='([\w-]+)'": r"--\1 \2",
    r"`sheet`": "--sheet",
    r"\bpad_rows=True": "--pad-rows",
    r"\bquotes=False": "--no-quotes",
    r"\bmax_error=": "--max-error ",
    r"\b(sep|delimiter)=(?=')": r"--\1 ",
    r"\bshort_labels=(?=['\"])": "--short-labels ",
}


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 2 for a mistake in the input, 128 plus the signal for an interruption."""
    try:
        with _surroundings():
            status = _run(argv)
            sys.stdout.flush()
            return status
    except KeyboardInterrupt as interrupt:
        say("lexjax: interrupted")
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except BrokenPipeError:  # The reader has seen enough, as `head` has.
        _abandon_output()
        return 141
    except Exception as error:
        if os.environ.get("LEXJAX_TRACEBACK"):
            raise
        return _explain(error)


def _run(argv: Sequence[str] | None) -> int:
    commands = parser()
    try:
        options = commands.parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    if options.command is None:
        commands.print_help(sys.stderr)
        return 2
    importlib.import_module(f"lexjax._cli.{options.command}").run(options)
    return 0


def _explain(error: Exception) -> int:
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        message, status = "There is not enough memory. Use fewer rows or columns.", 1
    elif isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        message, status = f"{place}{error.strerror}.", 2 if place else 1
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            return _fail(message, status)
        _abandon_output()
    elif isinstance(error, ValueError | TypeError | OSError | ImportError):
        message, status = _in_flags(str(error)), 2
    else:
        message = f"{type(error).__name__}: {error}. Set LEXJAX_TRACEBACK=1 to see where."
        status = 1
    return _fail(message, status)


def _fail(message: str, status: int) -> int:
    say(f"lexjax: error: {message}")
    return status


def _abandon_output() -> None:
    # Or Python would flush it again at exit, and print that failure.
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _in_flags(message: str) -> str:
    for argument, flag in _FLAGS.items():
        message = re.sub(argument, flag, message)
    return message


@contextlib.contextmanager
def _surroundings() -> Iterator[None]:
    """Plain warnings, UTF-8 results, and signals that let unfinished files be removed."""
    shown = set()

    def show(message: Warning | str, category: type[Warning], *_: object) -> None:
        if issubclass(category, UserWarning) and str(message) not in shown:
            shown.add(str(message))
            say(f"lexjax: warning: {_in_flags(str(message))}")

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) == signal.SIG_DFL:  # Not under nohup.
                    stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
