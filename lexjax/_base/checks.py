"""Checks of arguments."""

import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from lexjax._base.errors import Option, OptionError

MAX_DEPTH = 64


def check_count(name: str, value: Any, *, least: int = 1, meaning: str = "a whole number") -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise OptionError(Option(name), f" must be {meaning}, at least {least}; got {value!r}.")


def check_number(name: str, value: Any, holds: Callable[[Any], Any], condition: str) -> None:
    """Refuse anything but one number, for which outside `jit` the condition `holds`."""
    jax = sys.modules.get("jax")  # Until it is loaded, nothing can be traced.
    if jax and any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        fine = getattr(value, "ndim", None) == 0
    else:
        number = np.asarray(value)
        fine = number.ndim == 0 and number.dtype.kind in "fiuV" and holds(number)
    if not fine:
        raise OptionError(Option(name), f" must be one number, {condition}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse anything but one of `choices`, of which there are at least two."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        *others, last = map(repr, choices)
        raise OptionError(Option(name), f" must be {', '.join(others)} or {last}; got {value!r}.")


def check_limit(amount: int, most: int, subject: str, unit: str, fix: str) -> None:
    """Refuse an `amount` above `most`, as in "It has" more than 100 "rows"."""
    if amount > most:
        raise ValueError(f"{subject} more than {most:,} {unit}, which is the limit. {fix}")


def check_depth(depth: int, where: str) -> None:
    """Refuse a path of `depth` names if that is too many."""
    fix = "Check the separator, or merge levels."
    check_limit(depth, MAX_DEPTH, f"{where} is", "levels deep", fix)


def checked_weights(name: str, weights: Any, rows: int) -> Any:
    """A weight for each row, as an array of floats; ones for None."""
    weights = np.ones(rows) if weights is None else np.asarray(weights, float)
    if weights.shape != (rows,):
        shape = list(weights.shape)
        raise ValueError(f"`{name}` has shape {shape}. Pass one for each of the {rows:,} rows.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise OptionError(Option(name), " must be finite and at least 0, and not all zero.")
    return weights
