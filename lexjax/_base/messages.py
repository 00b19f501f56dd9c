"""The words of messages."""

import difflib
import re
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

_Name = TypeVar("_Name")
_SEARCHED = 50_000  # difflib takes a second for this many names.
# What a terminal would obey: control characters but tab and newline, and turns of direction.
_OBEYED = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(message: str = "") -> None:
    """Print a message, away from the results."""
    print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    r"""The text with its escape codes spelt out, so that a terminal shows them.

    >>> print(printable("\x1b[2Jprice"))
    \u001b[2Jprice
    """
    return _OBEYED.sub(lambda code: f"\\u{ord(code[0]):04x}", text)  # JSON stays JSON.


def count(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[object], most: int = 8) -> str:
    """The first of `names`, quoted."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.40}" for name in names[:most]) + more


@dataclass
class Tally:
    """How many rows something happened to, and the first of them."""

    rows: int = 0
    first: int = 0

    def add(self, first: int, rows: int = 1) -> None:
        self.first, self.rows = self.first or first, self.rows + rows

    def __bool__(self) -> bool:
        return self.rows > 0

    def __str__(self) -> str:
        return f"{count(self.rows, 'row')} ({'first ' * (self.rows > 1)}row {self.first})"


def nearest(name: _Name, known: Sequence[_Name]) -> _Name:
    """The entry of `known`, which must not be empty, that looks most like `name`."""
    by_look = {look(other): other for other in known}
    if look(name) in by_look:
        return by_look[look(name)]
    return by_look[difflib.get_close_matches(look(name), list(by_look)[:_SEARCHED], 1, 0)[0]]


def look(name: object) -> str:
    """What is left of a name without its case, padding, Unicode form and type."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def loosely(name: object) -> str:
    """`look`, without any spaces. Names that agree in this are spellings of one."""
    return "".join(look(name).split())
