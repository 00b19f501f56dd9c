"""Errors and warnings that name their options as data, so that a command can print its flags."""

import inspect
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from lexjax._base.messages import printable

_PACKAGE = f"{Path(__file__).parent.parent}{os.sep}"


class Option(NamedTuple):
    """An argument that a message speaks of, perhaps with a value to give it."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is ... else f"{self.name}={self.value!r}"


class _InParts(Exception):
    def __init__(self, *parts: object) -> None:
        super().__init__(printable("".join(map(str, parts))))
        self.parts = parts


class OptionError(_InParts, ValueError):
    """An error whose message is its parts in a row: strings, options and other errors.

    >>> error = OptionError("Pass ", Option("sep", "/"), " or ", Option("format"), ".")
    >>> print(error)
    Pass sep='/' or `format`.
    >>> worded(error, lambda option: f"--{option.name}")
    'Pass --sep or --format.'
    """


class OptionWarning(_InParts, UserWarning):
    """A warning in the same kind of parts."""


def worded(message: object, spell: Callable[[Option], str]) -> str:
    """The text of any error or warning, with each option as `spell` writes it."""
    if isinstance(message, _InParts):
        return "".join(worded(part, spell) for part in message.parts)
    return spell(message) if isinstance(message, Option) else str(message)


def warn(*parts: object) -> None:
    """Warn at the caller's line, however deep inside lexjax the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(OptionWarning(*parts), stacklevel=level)
