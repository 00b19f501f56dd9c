"""fastText's lines: `__label__bike __label__bell a loud brass bell`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from lexjax._base import Tally, say, warn
from lexjax._io.rows import lines
from lexjax._io.table import Table
from lexjax._io.typed import Record, tabulate

_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?: ,)?(?:\s+|$)")
_BEFORE_COMMA = re.compile(r"(?<![^\s,])__label__([^\s,]+)(?:,|\s+|$)")
_JOINED = re.compile(r"__label__[^\s,]+,\S")


def read(name: str, start: str, blocks: Iterable[str], stack: ExitStack) -> Table:
    """A list of each line's labels, wherever on it they stand, and its text."""
    label = _LABEL
    if "__label__" in start and all(
        map(_JOINED.search, filter(str.strip, start.split("\n", 100)[:100]))
    ):
        label = _BEFORE_COMMA  # The lines were saved as CSV.
        warn(f"{name}: a comma follows the label on every line, and was taken to end it.")
    table = tabulate(name, ["label", "text"], _records(name, blocks, label), stack)
    table.label, table.kinds = "label", {"text": "text"}
    return table


def _records(name: str, blocks: Iterable[str], label: re.Pattern[str]) -> Iterator[Record]:
    blank = Tally()
    for number, line in enumerate(lines(blocks), 1):
        if line.strip():
            yield number, {"label": label.findall(line), "text": label.sub("", line).strip()}
        else:
            blank.add(number)
    if blank:
        say(f"{name}: skipped {blank} with nothing in them.")
