"""Cells that countries read differently, such as 1,234 and 01/02/2024.

The other cells of the column, or else of the file, show which reading is meant. If none do, the
user is asked.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lexjax._io.table import Chunk

# For each choice that makes sense of a cell, the cell in its standard spelling.
Readings = dict[str, str]


@dataclass
class Convention:
    """Which of two readings a file takes. It learns from each chunk in turn.

    Attributes:
        file: What messages call the file.
        flag: The option that settles it.
        given: That option's value.
        usual: For a doubtful cell, the choice to take if the file shows none.
    """

    file: str
    flag: str
    given: str | None
    usual: Callable[[str], str | None] = lambda cell: None
    shown: dict[str, set[str]] = field(default_factory=dict)
    _doubts: dict[str, tuple[int, str, Readings]] = field(default_factory=dict)
    _taken: dict[str, str] = field(default_factory=dict)

    def rewrite(
        self, chunk: Chunk, read: Callable[[str, str], Readings]
    ) -> Mapping[str, pa.ChunkedArray]:
        """Columns of strings in standard spelling. What `read(name, cell)` cannot read stays."""
        columns = {}
        for name, column in zip(chunk.cells.column_names, chunk.cells.columns, strict=True):
            columns[name] = {cell: read(name, cell) for cell in column.unique().to_pylist()}
            for cell, readings in columns[name].items():
                if len(readings) == 1:
                    self.shown.setdefault(name, set()).update(readings)
                elif name not in self._doubts and len(set(readings.values())) > 1:
                    self._doubts[name] = chunk.rows[pc.index(column, cell).as_py()], cell, readings
        # Earlier chunks' doubts too, since this one may show that they were settled wrongly.
        choices = {name: self._choice(name) for name in self._doubts}
        rewritten = {}
        for name, cells in columns.items():
            choice = self.given or choices.get(name, "")
            plain = [
                readings.get(choice) or next(iter(readings.values()), cell)
                for cell, readings in cells.items()
            ]
            places = pc.index_in(chunk.cells[name], pa.array(list(cells), pa.large_string()))
            rewritten[name] = pa.array(plain, pa.large_string()).take(places)
        return rewritten

    def took(self, name: str, choice: str) -> bool:
        """Whether some cell of that column was read that way."""
        return choice in self.shown.get(name, ()) or self._taken.get(name) == choice

    def _choice(self, name: str) -> str:
        row, cell, readings = self._doubts[name]
        shown = self.shown.get(name) or set().union(*self.shown.values())
        choice = self.given or (None if len(shown) > 1 else next(iter(shown), self.usual(cell)))
        if choice is None or self._taken.setdefault(name, choice) != choice:
            raise ValueError(
                f"{self.file}: row {row} has {cell!r} in column {name!r}, which could mean "
                f"{' or '.join(readings.values())}. Pass "
                f"{' or '.join(f'{self.flag} {option}' for option in readings)}."
            )
        return choice
