"""A small table of strings, held whole, in which to look for a tree."""

from collections.abc import Sequence
from typing import NamedTuple

from lexjax._base import nearest
from lexjax._io import Row, filled, records, trimmed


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


def read_rows(text: str, delimiter: str | None) -> list[Row]:
    """The rows that are neither blank nor a comment, without the empty cells at their ends."""
    rows = filled(records([text], delimiter))
    return [Row(line, trimmed(cells)) for line, cells in rows if not cells[0].startswith("# ")]


def make_grid(rows: Sequence[Row], header_index: int | None) -> Grid:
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
