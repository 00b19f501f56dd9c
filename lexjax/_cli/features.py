"""From a file's cells to the data frame that the estimator takes."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lexjax._estimator.kinds import column_kinds
from lexjax._io import (
    IMAGE_SUFFIXES,
    NO_NUMBER,
    Chunk,
    Convention,
    Readings,
    Table,
    cells,
    dates,
    numbers,
)

_SAMPLE = 2000


class FeatureReader:
    """Reads the feature columns of one file.

    Attributes:
        units: For a column of numbers, the unit or currency that its cells may carry.
    """

    def __init__(
        self, table: Table, decimal: str | None, order: str | None, units: Mapping[str, str]
    ) -> None:
        def usual_mark(cell: str) -> str | None:
            return "point" if "." in cell and table.delimiter != ";" else None

        self._table, self.units = table, dict(units)
        self.marks = Convention(table.name, "--decimal", decimal, usual_mark)
        self._order = Convention(table.name, "--dates", order)
        self._folders: dict[str, str] = {}

    def recognise(self, chunk: Chunk, name: str, kind: str | None) -> str | None:
        """The kind of a training column, if it is given or shows only in a standard spelling.

        The estimator tells the others. This also finds the unit of a column of numbers.
        """
        if kind not in (None, "number") or cells.is_number(chunk.cells[name].type):
            return kind
        column = _stripped(chunk, name)
        if kind is None and numbers.plain(column) is not None:
            # As numbers, 007 would lose its zeros.
            return (
                "category"
                if pc.any(pc.match_substring_regex(column, "^0[0-9]+$")).as_py()
                else None
            )
        column = column.filter(pc.invert(pc.is_in(column, pa.array(NO_NUMBER))))
        sample = column[:: 1 + len(column) // _SAMPLE].to_pylist()
        unit = numbers.shared_unit(sample)
        if (
            kind == "number"
            or _kind_as(sample, [numbers.readings(c, unit) for c in sample]) == "number"
        ):
            self.units |= {name: unit} if unit else {}
            return "number"
        if _kind_as(sample, list(map(dates.readings, sample))) == "date":
            return "date"
        named = [cell for cell in sample if cell.lower().endswith(tuple(IMAGE_SUFFIXES))]
        is_image = 2 * len(named) > len(sample) and self._folder_of(named) is not None
        return "image" if is_image else None

    def frame(self, chunk: Chunk, kinds: Mapping[str, str | None]) -> pd.DataFrame:
        """These columns, with the rows' numbers as the index. A kind of None is not yet known."""
        columns: dict[str, Any] = {}
        dressed, dated = {}, {}
        for name, kind in kinds.items():
            if kind in (None, "number") and cells.is_number(chunk.cells[name].type):
                columns[name] = cells.floats(chunk.cells[name])
                continue
            columns[name] = column = _stripped(chunk, name)
            if kind == "date":
                dated[name] = column
            elif kind in (None, "number"):
                values = numbers.plain(column)
                if values is not None and self._has_decimal_points(name, column):
                    columns[name] = values
                elif values is not None or kind == "number":
                    dressed[name] = column

        def number(name: str, cell: str) -> Readings:
            return numbers.readings(cell, self.units.get(name, ""))

        for name, column in self.marks.rewrite(
            Chunk(pa.table(dressed), chunk.rows), number
        ).items():
            values = numbers.plain(
                column
            )  # If not, the estimator names the cell that is no number.
            columns[name] = column if values is None else values
        dated_cells = Chunk(pa.table(dated), chunk.rows)
        columns |= self._order.rewrite(dated_cells, lambda _, cell: dates.readings(cell))
        frame = pa.table(columns).to_pandas().set_axis(pd.Index(chunk.rows))
        for name in (name for name in kinds if kinds[name] == "image"):
            frame[name] = pd.Series(self._paths(name, columns[name]), frame.index, object)
        return frame

    def _has_decimal_points(self, name: str, column: pa.Array) -> bool:
        """Whether no point among these plain numbers could mark thousands."""
        if self.marks.given == "point" or self.marks.shown.get(name) == {"point"}:
            return True
        decimal, some = numbers.points_in(column)
        if decimal and not self.marks.given and not self.marks.shown.get(name):
            self.marks.shown[name] = {"point"}
            return True
        return not some

    def _paths(self, name: str, column: pa.Array) -> list[str]:
        paths = column.to_pylist()
        if self._table.files:
            return [self._table.files.get(path, path) for path in paths]
        if name not in self._folders and (found := self._folder_of(paths)) is not None:
            self._folders[name] = found
        folder = self._folders.get(name, str(self._table.folder))
        return [path and _joined(folder, path) for path in paths]

    def _folder_of(self, paths: list[str]) -> str | None:
        """Where relative paths start: at the table's folder or, if none is found there, here."""
        for folder in (str(self._table.folder), "."):
            if any(os.path.isfile(_joined(folder, path)) for path in paths[:1000]):  # noqa: PTH113
                return folder
        return None


def _stripped(chunk: Chunk, name: str) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.text(chunk.cells, name))


def _kind_as(sample: list[str], readings: list[Readings]) -> Any:
    """What the estimator would make of the cells in their standard spelling."""
    if not any(readings):
        return None
    plain = [next(iter(found.values()), cell) for cell, found in zip(sample, readings, strict=True)]
    return column_kinds(pd.DataFrame({0: plain}, dtype=object), None)[0]


def _joined(folder: str, path: str) -> str:
    # A table from Windows has backslashes. Unlike pathlib, os.path takes a name of any length.
    path = os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111
    return path if folder == "." else os.path.join(folder, path)  # noqa: PTH118
