"""Checks of arguments that are one number."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lexjax._core.numerics import is_traced


def check_count(name: str, value: Any, *, least: int = 1, meaning: str = "a whole number") -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"`{name}` must be {meaning}, at least {least}; got {value!r}.")


def check_number(name: str, value: Any, holds: Callable[[Any], Any], condition: str) -> None:
    """Refuse anything but one number, for which outside `jit` the condition `holds`."""
    if is_traced(value):
        fine = np.ndim(value) == 0
    else:
        number = np.asarray(value)
        fine = number.ndim == 0 and number.dtype.kind in "fiuV" and holds(number)
    if not fine:
        raise ValueError(f"`{name}` must be one number, {condition}; got {value!r}.")
