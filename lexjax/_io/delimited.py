"""CSV, TSV and their kin. Every cell stays the string that was typed, less its padding."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from lexjax._base import warn
from lexjax._io import formulas, grid
from lexjax._io.rows import DELIMITERS, EXCEL_HINT, Row, records
from lexjax._io.source import lines
from lexjax._io.table import CHUNK_CHARACTERS, Chunk, Hints, Table, rows_per_chunk, unique


def read(name: str, start: str, rest: Iterator[str], hints: Hints) -> Table:
    """The table in a text, given its start and its other blocks."""
    delimiter = hints.delimiter or _delimiter(start, hints)
    blocks = chain([start], rest)
    if hints.quotes:
        rows = _watch_quotes(name, _quoted(blocks, delimiter), delimiter or "\0")
    else:
        rows = _unquoted(blocks, delimiter)
    header, body = grid.split(name, rows, hints, even=True)
    header = formulas.unguard(pa.array(header, pa.string())).to_pylist()
    return Table(name, header, _chunks(body, unique(header)), delimiter=delimiter)


def _delimiter(start: str, hints: Hints) -> str | None:
    """The mark that best splits the header. With one column there is none: commas are text."""
    if hint := EXCEL_HINT.match(start):
        return hint[1]
    if hints.columns and len(hints.columns) == 1:
        return None
    merits = {}
    for mark in (None, *DELIMITERS):
        first = grid.sample(records([start], mark, strict=False))
        found, header = grid.locate_header(first, hints.wanted)
        widths = [len(cells) for _, cells in first if cells]
        width = next((len(cells) for line, cells in first if header and line == header.line), 0)
        if hints.columns:
            found, width = 0, len(hints.columns)
        if width > 1 or mark is None:
            merits[mark] = found, mark is not None, widths.count(width), width
    return max(merits, key=merits.__getitem__)


def _quoted(blocks: Iterable[str], delimiter: str | None) -> Iterator[Row]:
    try:
        yield from records(blocks, delimiter)
    except ValueError as error:
        if "opens a quote" not in str(error):
            raise
        raise ValueError(f"{error} If the file does not quote cells, pass --no-quotes.") from None


def _unquoted(blocks: Iterable[str], delimiter: str | None) -> Iterator[Row]:
    for number, line in enumerate(lines(blocks), 1):
        cells = [cell.strip() for cell in line.split(delimiter or "\0")]
        yield Row(number, cells if any(cells) else [])


def _watch_quotes(name: str, rows: Iterator[Row], delimiter: str) -> Iterator[Row]:
    """Warn where two stray quotes, some rows apart, may have made one cell of those rows."""
    mark, before = re.compile(re.escape(delimiter) + r"(?=\S)"), Row(0, [])
    for row in chain(rows, [None]):
        if row is None or row.line > before.line + 1:
            line, cells = before
            parts = delimiter.join(cell or "-" for cell in cells).split("\n")
            if len(parts) > 1 and all(
                len(mark.findall(part)) == len(cells) - 1 > 0 for part in parts
            ):
                warn(
                    f"{name}: a quoted cell joins lines {line} to {line + len(parts) - 1}, which "
                    "each look like a row. If they are, remove the quotes or pass --no-quotes."
                )
        if row is not None:
            yield (before := row)


def _chunks(body: Iterator[Row], names: list[str]) -> Iterator[Chunk]:
    most, width = rows_per_chunk(len(names)), len(names)
    while True:
        numbers, cells, size = [], [], 0
        for number, row in body:
            numbers.append(number)
            cells += row
            size += len("".join(row))
            if len(numbers) == most or size > CHUNK_CHARACTERS:
                break
        flat = formulas.unguard(pa.array(cells, pa.large_string()))
        by_column = flat.take(np.arange(len(flat)).reshape(-1, width).T.ravel())
        columns = [by_column.slice(i * len(numbers), len(numbers)) for i in range(width)]
        yield Chunk(pa.table(columns, names), np.array(numbers, np.int64))
        if not numbers:
            return
