"""From a file's cells to typed columns, with numbers and dates as people write them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lexjax._features.image_roots import check_inside
from lexjax._features.kinds import Kind, Spelling, column_kinds
from lexjax._io import NO_NUMBER, Chunk, Table, ValueReader, cells, dates, numbers

_SAMPLE = 2000


class FileReader(Spelling):
    """Reads the feature columns of one file, a chunk at a time.

    Its pictures must lie in its own folder or the `image_root`, and come as a `Path`.
    """

    def __init__(self, table: Table, values: ValueReader, image_root: str | None = None) -> None:
        self._table, self.values = table, values
        self._roots = [str(table.folder), *filter(None, [image_root])]
        self._folders: dict[str, str] = {}

    def kinds(self, chunk: Chunk, names: list[str], given: Mapping[Any, Any]) -> dict[Any, Kind]:
        """Tell the kinds of these training columns, and the units of those that are numbers."""
        untold = self.frame(chunk, dict.fromkeys(names, "ignore"))
        told: dict[Any, Kind] = {name: given[name] for name in names if name in given}
        for name in names:
            if name not in told and (texts := cells.words(chunk.cells, name)) is not None:
                told[name] = "text" if len(texts.unique()) > 1 else "ignore"
        kinds = column_kinds(untold, told, self)
        for name in names:
            if kinds[name] == "number" and untold[name].dtype.kind == "O":
                filled = untold[name][~untold[name].isin(NO_NUMBER)]
                if unit := numbers.shared_unit(filled.iloc[:: 1 + len(filled) // _SAMPLE]):
                    self.values.units[name] = unit
        return kinds

    def frame(self, chunk: Chunk, kinds: Mapping[str, Kind]) -> pd.DataFrame:
        """These columns, with the rows' numbers as the index."""
        read = self.values.read(chunk, {n: k for n, k in kinds.items() if k in ("number", "date")})
        columns: dict[str, Any] = {}
        for name, kind in kinds.items():
            if name in read:
                columns[name] = _with_misfits(read[name], chunk.cells, name)
            elif kind == "image":
                paths = self._paths(name, _text(chunk.cells, name).to_pylist(), chunk.rows)
                columns[name] = pd.Series([path and Path(path) for path in paths], dtype=object)
            elif kind != "category" and (texts := cells.words(chunk.cells, name)) is not None:
                columns[name] = texts.to_pandas()
            else:
                columns[name] = (_plain if kind == "ignore" else _text)(
                    chunk.cells, name
                ).to_pandas()
        return pd.DataFrame(columns).set_axis(pd.Index(chunk.rows))

    def are_numbers(self, sample: pd.Series) -> NDArray[np.bool_]:
        return numbers.fit(sample, numbers.shared_unit(sample))

    def are_dates(self, sample: pd.Series) -> NDArray[np.bool_]:
        return dates.fit(sample)

    def are_files(self, paths: pd.Series) -> bool:
        return self._folder_of(paths.tolist()) is not None

    def _paths(self, name: str, paths: list[str], rows: NDArray[Any]) -> list[str]:
        if self._table.files:
            return [self._table.files.get(path, path) for path in paths]
        if name not in self._folders and (found := self._folder_of(paths)) is not None:
            self._folders[name] = found
        folder = self._folders.get(name, str(self._table.folder))
        paths = [path and _joined(folder, path) for path in paths]
        check_inside(zip(rows, paths, strict=True), self._roots, here=False)
        return paths

    def _folder_of(self, paths: list[str]) -> str | None:
        """Where relative paths start: the first of the roots, or here, at which one is found."""
        for folder in (*self._roots, "."):
            if any(os.path.isfile(_joined(folder, path)) for path in paths[:1000]):  # noqa: PTH113
                return folder
        return None


def _text(table: pa.Table, name: str) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.text(table, name))


def _plain(table: pa.Table, name: str) -> Any:
    """A column of no known kind, typed where that loses nothing. It is far quicker to tell so."""
    column = table[name]
    if cells.is_number(column.type):
        return cells.floats(column)
    if pa.types.is_timestamp(column.type):
        return column
    values = numbers.parse(text := _text(table, name))
    is_code = pc.any(pc.match_substring_regex(text, "^0[0-9]+$")).as_py()  # 007 is not 7.
    return pa.array(values) if _are_missing(text.filter(np.isnan(values))) and not is_code else text


def _with_misfits(values: NDArray[Any], table: pa.Table, name: str) -> Any:
    """Numbers or dates. A cell that is neither stays as typed, for its encoder to refuse."""
    unread = np.isnan(values)
    if not unread.any() or _are_missing(typed := _text(table.select([name]).filter(unread), name)):
        return values
    mixed = pd.Series(values).astype(object)
    mixed[unread] = typed.to_pylist()
    return mixed


def _are_missing(text: pa.Array) -> bool:
    return pc.all(pc.is_in(text, pa.array(NO_NUMBER)), min_count=0).as_py()


def _joined(folder: str, path: str) -> str:
    # A table from Windows has backslashes. Unlike pathlib, os.path takes a name of any length.
    path = os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111
    return path if folder == "." else os.path.join(folder, path)  # noqa: PTH118
