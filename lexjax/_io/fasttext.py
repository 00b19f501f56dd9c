"""fastText's lines: `__label__bike __label__bell a loud brass bell`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from lexjax._base import Tally, say
from lexjax._io.rows import lines
from lexjax._io.table import Table
from lexjax._io.typed import Record, tabulate

_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?: ,)?(?:\s+|$)")


def read(name: str, blocks: Iterable[str], stack: ExitStack) -> Table:
    """A list of each line's labels, wherever on it they stand, and its text."""
    table = tabulate(name, ["label", "text"], _records(name, blocks), stack)
    table.label, table.kinds = "label", {"text": "text"}
    return table


def _records(name: str, blocks: Iterable[str]) -> Iterator[Record]:
    blank = Tally()
    for number, line in enumerate(lines(blocks), 1):
        if line.strip():
            yield number, {"label": _LABEL.findall(line), "text": _LABEL.sub("", line).strip()}
        else:
            blank.add(number)
    if blank:
        say(f"{name}: skipped {blank} with nothing in them.")
