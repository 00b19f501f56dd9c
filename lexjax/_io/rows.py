"""Text as lines and as rows. Every cell stays the string that was typed, less its padding."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lexjax._base import Option, OptionError
from lexjax._io import limits

EXCEL_HINT = re.compile(r'\s*"?sep=(.)"?[,;\t ]*(?=\n)')


class Row(NamedTuple):
    """The cells that start on `line`, counted from 1."""

    line: int
    cells: list[str]


class OpenQuoteError(ValueError):
    """A cell starts with a quote that nothing closes."""


def lines(blocks: Iterable[str]) -> Iterator[str]:
    """The lines of a text that comes in blocks."""
    rest, number = "", 1
    for block in blocks:
        *whole, rest = (rest + block).split("\n")
        yield from whole
        limits.check_row(number := number + len(whole), len(rest))
    if rest:
        yield rest


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that are not blank."""
    return (row for row in rows if any(row.cells))


def trimmed(cells: list[Any]) -> list[Any]:
    """The cells without the empty ones at their end."""
    end = len(cells)
    while end and cells[end - 1] == "":
        end -= 1
    return cells[:end]


def opens_quote(cell: str) -> bool:
    """Whether a cell starts with a quote, and has none that closes it."""
    return cell.startswith('"') and '"' not in cell[1:].replace('""', "")


# The csv module would drop the quotes of `"Best" sellers`, and limits a cell's size process-wide.
def records(
    blocks: Iterable[str],
    delimiter: str | None,
    *,
    quotes: bool = True,
    strict: bool = True,
    missing: str | None = None,
) -> Iterator[Row]:
    """Every row of a text that comes in blocks. A row of bare delimiters has no cells.

    `quotes` work as in CSV, and one that is left open is an error if `strict`. A `delimiter` of
    None keeps each line whole. A cell that is `missing`, and has no quotes, is empty.
    """
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\n'):
        raise OptionError(Option("delimiter"), f" must be one character; got {delimiter!r}.")
    delimiter = delimiter or "\0"
    mark, pad = re.escape(delimiter), "[" + " \t\xa0".replace(delimiter, "") + "]*+"
    cell_pattern = re.compile(rf'{pad}"((?:[^"]++|"")*+)"{pad}(?={mark}|\n)|[^{mark}\n]*')
    plain_pattern = re.compile(rf'[^"\n]*(?={mark}|\n)')  # All the cells up to the next quote.

    def bare(text: str) -> list[str]:
        cells = list(map(str.strip, text.split(delimiter)))
        return ["" if cell == missing else cell for cell in cells] if missing else cells

    blocks = iter(blocks)
    text, more = _topped_up("", blocks)
    start = hint.end() + 1 if (hint := EXCEL_HINT.match(text)) else 0
    line = 1 + text.count("\n", 0, start)
    while start < len(text):
        end = text.index("\n", start)
        whole = text[start:end]
        limits.check_row(line, len(whole))
        if not quotes or '"' not in whole:
            cells = bare(whole)
            cells = cells if any(cells) else []
        else:
            cells, end = [], start - 1
            while not cells or text[end] != "\n":
                if (plain := plain_pattern.match(text, end + 1)) is not None:
                    cells += bare(plain[0])
                    end = plain.end()
                    continue
                match = cell_pattern.match(text, end + 1)
                assert match is not None  # The second branch matches anywhere.
                quoted = match[1] is not None
                cell = (match[1].replace('""', '"') if quoted else match[0]).strip()
                if strict and not quoted and opens_quote(cell):
                    raise OpenQuoteError(
                        f"Line {line} opens a quote that is not closed: {cell!r:.60}. "
                        "Close it or remove it."
                    )
                cells.append(cell)
                end = match.end()
            limits.check_row(line, end - start)
        yield Row(line, cells)
        line += text.count("\n", start, end + 1)
        start = end + 1
        if more and len(text) - start <= limits.MAX_ROW + 1:
            (text, more), start = _topped_up(text[start:-1], blocks), 0


def _topped_up(text: str, blocks: Iterator[str]) -> tuple[str, bool]:
    """`text` and enough blocks for any row, with a last "\\n"; and whether more blocks may come."""
    parts, size = [text], len(text)
    for block in blocks:
        parts.append(block)
        if (size := size + len(block)) > 1.5 * limits.MAX_ROW:
            return "".join([*parts, "\n"]), True
    return "".join(parts).removesuffix("\n") + "\n", False
