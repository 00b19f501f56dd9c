"""Help with names that are nearly right."""

import difflib
import inspect
import os
import unicodedata
import warnings
from collections.abc import Sequence
from types import FrameType

from lexjax._taxonomy.paths import Name, Path, show_path

_SHOWN = 5
_SEARCHED = 50_000  # difflib takes a second for this many names.


def warn(message: str) -> None:
    """Warn at the caller's line, however deep inside lexjax the cause was found."""
    package = __file__.removesuffix(f"_taxonomy{os.sep}hints.py")
    frame: FrameType | None = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def nearest(name: Name, known: Sequence[Name]) -> Name:
    """The entry of `known`, which must not be empty, that looks most like `name`."""
    by_look = {_look(other): other for other in known}
    if _look(name) in by_look:
        return by_look[_look(name)]
    return by_look[difflib.get_close_matches(_look(name), list(by_look)[:_SEARCHED], 1, 0)[0]]


def warn_of_lookalikes(nodes: Sequence[Path]) -> None:
    """Warn of siblings that differ only in case, spaces, Unicode form or type."""
    twins = []
    parent: Path | None = None
    siblings: dict[str, Name] = {}
    for node in nodes:  # Siblings are neighbours in this order.
        if node[:-1] != parent:
            parent, siblings = node[:-1], {}
        first = siblings.setdefault(_look(node[-1]), node[-1])
        if first != node[-1]:
            twins.append(f"{first!r} and {node[-1]!r} under {show_path(parent)}")
    if twins:
        more = f"; and {len(twins) - _SHOWN} more" if len(twins) > _SHOWN else ""
        warn(
            f"These names look alike but are separate classes: {'; '.join(twins[:_SHOWN])}{more}. "
            "If they mean the same, spell them the same."
        )


def _look(name: Name) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()
