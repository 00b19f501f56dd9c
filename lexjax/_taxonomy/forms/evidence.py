"""What a form answers: how well a file fits it, and the tree that it would read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from lexjax._base import Option, OptionError
from lexjax._taxonomy.paths import Path


class Evidence(IntEnum):
    """Why a file is thought to have a form. The strongest wins, and a tie is left to the user."""

    NONE = 0  # It can be read so, but only on request.
    SHAPE = 1  # The cells look like names, and nothing speaks against it.
    PATTERN = 2  # The cells refer to each other, by prefixes, indents or names that recur.
    MARKED = 3  # Headings or arrows say so.
    CODED = 4  # Each level has a column of codes, and the codes have titles.
    LINKED = 5  # Each row names its parent.


@dataclass
class Reading:
    """A tree as one form reads it, and what the user is told if this reading is taken."""

    paths: Sequence[Any]
    titles: dict[Path, str] = field(default_factory=dict)
    ids: dict[str, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[object] = field(default_factory=list)
    is_saved: bool = False  # Then a path that stops at an inner node is a leaf as well.


class Fit(NamedTuple):
    """One way to read a table. `options` ask for it, together with its form's name."""

    evidence: Evidence
    columns: Sequence[int]
    read: Callable[[], Reading]
    options: Sequence[Option] = ()


def doubt(finding: str, advice: dict[str, Option]) -> OptionError:
    """What was found, and then "If so and so, pass this option." for each reading."""
    parts = (
        part for case, option in advice.items() for part in (f" If {case}, pass ", option, ".")
    )
    return OptionError(finding, *parts)
