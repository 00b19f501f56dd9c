"""Runs a command, and turns whatever stops it into one message and an exit status."""

import atexit
import contextlib
import errno
import gc
import importlib
import io
import os
import shlex
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence

from lexjax._base import Option, OptionError, say, worded
from lexjax._cli.arguments import parser, with_marks_kept
from lexjax._cli.terminal import PrintableOutput

# The library's arguments whose flags have other names.
_FLAGS = {
    "column_kinds": "kinds",
    "format": "layout",
    "groups": "group",
    "renamed": "rename",
    "sample_weight": "weights",
    "y": "labels",
}
_ONE_PATH_FLAGS = (
    "max_error",
    "min_precision",
    "unfamiliar",
    "explain",
    "class_weight",
    "time_limit",
)
_MULTI_LABEL_FLAGS = "max_missed", "max_wrong", "abstain_cost", "unlabelled"
_NOT_FOR_MULTI = " is for a model of one path a row."
_INSTEAD = dict.fromkeys(
    ["max_error", "min_precision"], " For this one, use --max-wrong or --max-missed."
)
_ONLY_FOR_MULTI = " is for a model of several labels a row, which `lexjax fit --multi-label` makes."
_OBJECTS_A_COLLECTION = 100_000
_NOT_THE_USERS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 2 for a mistake in the input, 128 plus the signal for an interruption."""
    atexit.register(gc.freeze)  # Or Python spends up to a second on garbage as it ends.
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
        options = commands.parse_args(with_marks_kept(sys.argv[1:] if argv is None else argv))
    except SystemExit as stop:
        return int(stop.code or 0)
    if options.command is None:
        commands.print_help(sys.stderr)
        return 2
    getattr(importlib.import_module(f"lexjax._cli.{_module(options)}"), options.command)(options)
    return 0


def _module(options: Namespace) -> str:
    """Where the command is, for this kind of model. `tree` need not load JAX."""
    if options.command in ("check", "tree", "update"):
        return options.command
    from lexjax._base import is_multi_label  # It loads NumPy, which --help can do without.

    is_multi = options.multi_label if options.command == "fit" else is_multi_label(options.model)
    for name in _ONE_PATH_FLAGS if is_multi else _MULTI_LABEL_FLAGS:
        if is_multi is not None and getattr(options, name, None) is not None:
            why = _NOT_FOR_MULTI + _INSTEAD.get(name, "") if is_multi else _ONLY_FOR_MULTI
            raise OptionError(Option(name), why)
    return "multilabel" if is_multi else "commands"


def _explain(error: Exception) -> int:
    if (
        type(error) is MemoryError and error.args
    ):  # Ours says what to change. NumPy's is a subclass.
        message, status = str(error), 1
    elif isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        message, status = "There is not enough memory. Use fewer rows or columns.", 1
    elif isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        message = f"{place}{error.strerror}."
        status = 2 if place and error.errno not in _NOT_THE_USERS else 1
    elif isinstance(error, ValueError | TypeError | OSError | ImportError):
        message, status = worded(error, _as_flag), 2
    else:
        message = f"{type(error).__name__}: {error}. Set LEXJAX_TRACEBACK=1 to see where."
        status = 1
    try:
        sys.stdout.flush()
    except OSError:
        _abandon_output()
    say(f"lexjax: error: {message}")
    return status


def _abandon_output() -> None:
    # Or Python would flush it again at exit, and print that failure.
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _as_flag(option: Option) -> str:
    """What to type for an argument that a message of the library names."""
    name, value = option
    if name in ("calibrate", "update"):
        return f"`lexjax {name}`"
    flag = f"--{'no-' * (value is False)}{_FLAGS.get(name, name).replace('_', '-')}"
    if value is ... or isinstance(value, bool):
        return flag
    values = value if isinstance(value, list | tuple) else [value]
    return f"{flag} {shlex.quote(','.join(map(str, values)))}".replace("'\t'", "tab")


@contextlib.contextmanager
def _surroundings() -> Iterator[None]:
    """Plain warnings, printable UTF-8 results, and signals that let unfinished files be removed."""
    shown = set()

    def show(message: Warning | str, category: type[Warning], *_: object) -> None:
        if issubclass(category, UserWarning) and str(message) not in shown:
            shown.add(str(message))
            say(f"lexjax: warning: {worded(message, _as_flag)}")

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        # Imports make many lasting objects, which frequent collections would walk again and again.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_OBJECTS_A_COLLECTION)
        stack.enter_context(contextlib.redirect_stdout(PrintableOutput(sys.stdout)))
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) == signal.SIG_DFL:  # Not under nohup.
                    stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
