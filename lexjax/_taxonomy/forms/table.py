"""A table of strings, held whole, in which to look for a tree. Plain lines are one column."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import TypeVar

from lexjax._base import Option, nearest
from lexjax._io import Row
from lexjax._taxonomy.forms.options import Options

_Item = TypeVar("_Item")


@dataclass
class Table:
    """Rows without the empty cells at their ends, and their header if the file has one."""

    header: list[str] | None
    rows: list[Row]
    options: Options
    text: str = ""
    above: Sequence[Row] = ()  # The title above the header.
    doubt: ValueError | None = None  # Why the first row or the last cells may be misplaced.
    name_columns: list[int] | None = None  # Once they have been worked out.
    _samples: dict[int, list[str]] = field(default_factory=dict)

    @cached_property
    def columns(self) -> list[Sequence[str]]:
        """Each column's cells, with "" for the rows that stop short of it."""
        found = list(zip_longest(*[row.cells for row in self.rows], fillvalue=""))
        return [*found, *[("",) * len(self.rows)] * (len(self.header or ()) - len(found))]

    @cached_property
    def lines(self) -> list[str]:
        """The lines as they were typed, since cells have lost their indents."""
        return self.text.split("\n")

    @cached_property
    def headings(self) -> list[str]:
        """Each column's heading, or ""."""
        return [*(self.header or ()), *[""] * (self.width - len(self.header or ()))]

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.columns)

    @cached_property
    def chosen(self) -> list[int]:
        """The columns that the user named, if any."""
        columns = self.options.columns
        return [] if columns is None else [self._position(column) for column in columns]

    @cached_property
    def usable(self) -> list[int]:
        """The chosen columns, or else all that are not empty."""
        return self.chosen or [index for index, cells in enumerate(self.columns) if any(cells)]

    def sample(self, index: int) -> list[str]:
        """Enough of a column's filled cells to tell their kind."""
        if index not in self._samples:
            self._samples[index] = spread(list(filter(None, self.columns[index])))
        return self._samples[index]

    def cells(self, columns: Sequence[int]) -> list[tuple[str, ...]]:
        """Each row's cells in these columns."""
        return list(zip(*(self.columns[index] for index in columns), strict=True))

    def names(self, index: int) -> Sequence[str]:
        """A column whose cells are to be names, and so must be on one line."""
        if "\n" in "".join(self.columns[index]):
            row = next(row for row in self.rows if "\n" in "".join(row.cells[index : index + 1]))
            raise ValueError(
                f"The name in line {row.line} runs over several lines: {row.cells[index]!r:.60}. "
                "Remove the line break, or the stray quote."
            )
        return self.columns[index]

    def choice(self, columns: Sequence[int]) -> Option:
        """The option that chooses these columns."""
        shown = [self.headings[index] for index in columns]
        by_name = all(name and self.headings.count(name) == 1 for name in shown)
        return Option("columns", shown if by_name else list(columns))

    def _position(self, column: str | int) -> int:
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


def spread(items: list[_Item]) -> list[_Item]:
    """About a thousand of `items`, from start to end."""
    return items[:: len(items) // 1000 + 1]
