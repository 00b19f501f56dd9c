"""What the commands say on standard error."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass


def say(message: str = "") -> None:
    """Print a message, away from the results."""
    print(message, file=sys.stderr, flush=True)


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
