"""From a file's cells to the data frame that the estimator takes."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lexjax._estimator.kinds import _nearly_all
from lexjax._io import (
    IMAGE_SUFFIXES,
    NO_NUMBER,
    Chunk,
    Table,
    ValueReader,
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
        self._table, self.values = table, ValueReader(table, decimal, order, units)
        self.units = self.values.units
        self._folders: dict[str, str] = {}

    def recognise(self, chunk: Chunk, name: str, kind: str | None) -> str | None:
        """The kind of a training column, if it is given or shows only in a standard spelling.

        The estimator tells the others. This also finds the unit of a column of numbers.
        """
        if kind not in (None, "number") or cells.is_number(chunk.cells[name].type):
            return kind
        column = _stripped(chunk, name)
        if kind is None and _is_plain(column):
            # As numbers, 007 would lose its zeros.
            return (
                "category"
                if pc.any(pc.match_substring_regex(column, "^0[0-9]+$")).as_py()
                else None
            )
        column = column.filter(pc.invert(pc.is_in(column, pa.array(NO_NUMBER))))
        sample = column[:: 1 + len(column) // _SAMPLE].to_pylist()
        unit = numbers.shared_unit(sample)
        if kind == "number" or _nearly_all(pd.Series(sample), numbers.fit(sample, unit)):
            self.units |= {name: unit} if unit else {}
            return "number"
        if _nearly_all(pd.Series(sample), dates.fit(sample)):
            return "date"
        named = [cell for cell in sample if cell.lower().endswith(tuple(IMAGE_SUFFIXES))]
        is_image = 2 * len(named) > len(sample) and self._folder_of(named) is not None
        return "image" if is_image else None

    def frame(self, chunk: Chunk, kinds: Mapping[str, str | None]) -> pd.DataFrame:
        """These columns, with the rows' numbers as the index. A kind of None is not yet known."""
        columns: dict[str, Any] = {}
        wanted = {}
        for name, kind in kinds.items():
            if kind in (None, "number") and cells.is_number(chunk.cells[name].type):
                wanted[name] = "number"
                columns[name] = chunk.cells[name]
                continue
            columns[name] = _stripped(chunk, name)
            if kind in ("number", "date") or (kind is None and _is_plain(columns[name])):
                wanted[name] = kind or "number"
        for name, values in self.values.read(chunk, wanted).items():
            column, columns[name] = columns[name], values
            if (
                not cells.is_number(column.type)
                and (bad := np.isnan(values) & ~_missing(column)).any()
            ):
                # The estimator names the cell.
                columns[name] = np.where(bad, column.to_pylist(), values.astype(str))
        frame = pa.table(columns).to_pandas().set_axis(pd.Index(chunk.rows))
        for name in (name for name in kinds if kinds[name] == "image"):
            frame[name] = pd.Series(self._paths(name, columns[name]), frame.index, object)
        return frame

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


def _missing(column: pa.Array) -> Any:
    return np.asarray(pc.is_in(column, pa.array(NO_NUMBER)))


def _is_plain(column: pa.Array) -> bool:
    return bool((~np.isnan(numbers.parse(column)) | _missing(column)).all())


def _joined(folder: str, path: str) -> str:
    # A table from Windows has backslashes. Unlike pathlib, os.path takes a name of any length.
    path = os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111
    return path if folder == "." else os.path.join(folder, path)  # noqa: PTH118
