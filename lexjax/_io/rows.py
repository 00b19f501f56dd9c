"""Delimited text as people save it: any delimiter, padding, blank rows, a title above the header.

Nothing here knows about trees. Every cell stays the string that was typed, less its padding.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from lexjax._base import nearest

DELIMITERS = "\t;|,"
LONGEST_ROW = 10_000_000  # Characters. A stream is read this far ahead to find a closing quote.
_SNIFFED_ROWS = 1000
_TITLE_ROWS = 20
EXCEL_HINT = re.compile(r'\s*"?sep=(.)"?[,;\t ]*(?=\n)')
_SEPARATING_COMMA = re.compile(r"(?<!\d),(?! )|,(?![ \d])")  # Not "tea, coffee" and not "1,5".


class Row(NamedTuple):
    """The cells that start on `line`, counted from 1."""

    line: int
    cells: list[str]


class Grid(NamedTuple):
    """Rows, and the names of their columns if the file gives any."""

    header: list[str] | None
    rows: list[Row]

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.header) if self.header else max(len(row.cells) for row in self.rows)

    def column(self, index: int) -> list[str]:
        """One column's cells, with "" for the rows that stop short of it."""
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]

    def position(self, column: str | int) -> int:
        """The position of a column, given its name or its position."""
        if not isinstance(column, str):
            if not -self.width <= column < self.width:
                raise ValueError(f"There is no column {column}: they are 0 to {self.width - 1}.")
            return column % self.width
        if self.header is None:
            raise ValueError(f"There is no header to find {column!r} in. Give its position.")
        if column not in self.header:
            raise ValueError(
                f"There is no column {column!r}; the nearest is {nearest(column, self.header)!r}."
            )
        if self.header.count(column) > 1:
            raise ValueError(f"Several columns are called {column!r}. Give its position.")
        return self.header.index(column)


def sniff_delimiter(text: str) -> str | None:
    """The tab, semicolon, bar or comma that separates cells, or None if there is one column."""
    if hint := EXCEL_HINT.match(text):
        return hint[1]
    samples = {
        mark: [cells for _, cells in islice(_filled(text, mark, strict=False), _SNIFFED_ROWS)]
        for mark in DELIMITERS
    }
    split = {
        mark: sum(len(cells) > 1 and not any(map(_opens_quote, cells)) for cells in rows)
        for mark, rows in samples.items()
    }
    rivals = [mark for mark in DELIMITERS if split[mark] == max(split.values()) > 0]
    prose = not _SEPARATING_COMMA.search(text)
    if prose and "," in rivals and (len(rivals) > 1 or 2 * split[","] <= len(samples[","])):
        rivals.remove(",")
    if len(rivals) < 2 or "\t" in rivals:  # Names hardly ever hold a tab.
        return rivals[0] if rivals else None
    even = [mark for mark in rivals if len({len(cells) for cells in samples[mark]}) == 1]
    if len(even) == 1:
        return even[0]
    raise ValueError(
        f"Either {rivals[0]!r} or {rivals[1]!r} could separate the cells. Pass `delimiter`."
    )


def read_rows(text: str, delimiter: str | None) -> list[Row]:
    """The rows that are not blank, without the empty cells at their ends."""
    rows = list(_filled(text, delimiter, strict=True))
    for _, cells in rows:
        while not cells[-1]:
            cells.pop()
    return rows


def find_header(rows: Sequence[Row], is_header: Callable[[int], bool] | None = None) -> int | None:
    """The index of the first row that `is_header` accepts and that has only a title above it.

    A title fills fewer cells than the header, or has a blank row below. By default the header is
    the first row that is as wide as most are.
    """
    usual = Counter(len(cells) for _, cells in rows[:_SNIFFED_ROWS]).most_common(1)[0][0]
    widest_title = 0
    for index, (line, cells) in enumerate(rows[:_TITLE_ROWS]):
        set_apart = index > 0 and line > rows[index - 1].line + 1
        accepted = is_header(index) if is_header else len(cells) >= usual
        if accepted and (len(cells) > widest_title or set_apart):
            return index
        widest_title = max(widest_title, sum(map(bool, cells)))
    return None


def make_table(rows: Sequence[Row], header_index: int | None) -> Grid:
    """The rows below the header, less its repeats, as where two files were joined."""
    if header_index is None:
        return Grid(None, list(rows))
    header = rows[header_index].cells
    body = [row for row in rows[header_index + 1 :] if row.cells != header]
    for line, cells in body:
        if len(cells) > len(header):
            raise ValueError(
                f"Line {line} has {len(cells)} cells, but the header, {header}, has {len(header)}. "
                "Put double quotes around a cell that holds the delimiter, or name every column."
            )
    return Grid(header, body)


def _opens_quote(cell: str) -> bool:
    return cell.startswith('"') and '"' not in cell[1:].replace('""', "")


def _filled(text: str, delimiter: str | None, *, strict: bool) -> Iterator[Row]:
    return (row for row in records([text], delimiter, strict=strict) if any(row.cells))


# The csv module would drop the quotes of `"Best" sellers`, and limits a cell's size process-wide.
def records(blocks: Iterable[str], delimiter: str | None, *, strict: bool = True) -> Iterator[Row]:
    """Every row of a text that comes in blocks. A row of bare delimiters has no cells.

    Quotes work as in CSV, and a `delimiter` of None keeps each line whole.
    """
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\n'):
        raise ValueError(f"`delimiter` must be one character such as ';'; got {delimiter!r}.")
    delimiter = delimiter or "\0"
    mark, pad = re.escape(delimiter), "[" + " \t\xa0".replace(delimiter, "") + "]*+"
    cell_pattern = re.compile(rf'{pad}"((?:[^"]++|"")*+)"{pad}(?={mark}|\n)|[^{mark}\n]*')
    plain_pattern = re.compile(rf'[^"\n]*(?={mark}|\n)')  # All the cells up to the next quote.
    blocks = iter(blocks)
    text, more = _topped_up("", blocks)
    start = hint.end() + 1 if (hint := EXCEL_HINT.match(text)) else 0
    line = 1 + text.count("\n", 0, start)
    while start < len(text):
        end = text.index("\n", start)
        whole = text[start:end]
        if len(whole) > LONGEST_ROW:
            cells = []
        elif '"' not in whole:
            cells = list(map(str.strip, whole.split(delimiter)))
            cells = cells if any(cells) else []
        else:
            cells, end = [], start - 1
            while not cells or text[end] != "\n":
                if (plain := plain_pattern.match(text, end + 1)) is not None:
                    cells += map(str.strip, plain[0].split(delimiter))
                    end = plain.end()
                    continue
                match = cell_pattern.match(text, end + 1)
                assert match is not None  # The second branch matches anywhere.
                quoted = match[1] is not None
                cell = (match[1].replace('""', '"') if quoted else match[0]).strip()
                if strict and not quoted and _opens_quote(cell):
                    raise ValueError(
                        f"Line {line} opens a quote that is not closed: {cell!r:.60}. "
                        "Close it or remove it."
                    )
                cells.append(cell)
                end = match.end()
        if end - start > LONGEST_ROW:
            raise ValueError(
                f"Line {line} starts a row of more than {LONGEST_ROW:,} characters, which is the "
                "limit. Check its quotes and line ends."
            )
        yield Row(line, cells)
        line += text.count("\n", start, end + 1)
        start = end + 1
        if more and len(text) - start <= LONGEST_ROW + 1:
            (text, more), start = _topped_up(text[start:-1], blocks), 0


def _topped_up(text: str, blocks: Iterator[str]) -> tuple[str, bool]:
    """`text` and enough blocks for any row, with a last "\\n"; and whether more blocks may come."""
    parts, size = [text], len(text)
    for block in blocks:
        parts.append(block)
        if (size := size + len(block)) > 1.5 * LONGEST_ROW:
            return "".join([*parts, "\n"]), True
    return "".join(parts).removesuffix("\n") + "\n", False
