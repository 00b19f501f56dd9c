"""Each column's kind, in a data frame or a file, and a file's cells as typed columns."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lexjax._base import Option, nearest, warn
from lexjax._features.counting import UNSPACED
from lexjax._features.embeddings import check_inside
from lexjax._features.inputs import Column, as_strings, is_named, is_picture, without_periods
from lexjax._io import IMAGE_SUFFIXES, NO_NUMBER, Chunk, Table, ValueReader, cells, dates, numbers

Kind = Literal["number", "date", "category", "text", "image", "ignore"]

_SAMPLE = 20_000
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|issue.key)|^index|^row|^unnamed: 0|^)$|[a-z]I[dD]$"
)

_UNIT_SAMPLE = 2000


def _are_dressed_numbers(sample: pd.Series) -> NDArray[np.bool_]:
    return numbers.fit(sample, numbers.shared_unit(sample))


# The other cells of a file settle what 1,234 and 01/02/2024 mean. A lone row in Python cannot.
_ONLY_IN_FILES = (
    ("numbers", _are_dressed_numbers, "pandas.to_numeric on the bare digits"),
    ("dates", dates.fit, "pandas.to_datetime"),
)


class Spelling:
    """Which strings count as numbers, dates and files: here, only as programs write them."""

    def are_numbers(self, sample: pd.Series) -> NDArray[np.bool_]:
        return ~np.isnan(numbers.parse(sample))

    def are_dates(self, sample: pd.Series) -> NDArray[np.bool_]:
        return sample.str.fullmatch(dates.ISO).to_numpy(bool)

    def are_files(self, paths: pd.Series) -> bool:
        # Unlike Path.is_file, this takes a name that is too long for a path as no file.
        return any(os.path.isfile(os.path.expanduser(path)) for path in paths.iloc[:1000])  # noqa: PTH111, PTH113


def column_kinds(
    frame: pd.DataFrame, given: Mapping[Column, Kind] | None, spelling: Spelling | None = None
) -> dict[Column, Kind]:
    """The kind of every column: as `given`, or else told from its cells."""
    given, spelling = given or {}, spelling or Spelling()
    _check_given(given, list(frame.columns))
    alone, named = frame.shape[1] == 1, is_named(frame.columns)
    kinds = {
        name: given.get(name) or _kind_of(frame[name], alone, spelling) for name in frame.columns
    }
    guessed = [name for name, kind in kinds.items() if name not in given and kind != "image"]
    useless = [name for name in guessed if named and _is_id_or_constant(frame[name])]
    if any(kind != "ignore" for name, kind in kinds.items() if name not in useless):
        kinds |= dict.fromkeys(useless, "ignore")
    if all(kind == "ignore" for kind in kinds.values()):
        raise ValueError(
            "There is nothing to learn from: every feature column is empty or ignored. Pass "
            "columns of numbers, categories, texts or the paths of images that exist."
        )
    return kinds


def _kind_of(column: pd.Series, alone: bool, spelling: Spelling) -> Kind:
    present = without_periods(column).dropna()
    if present.dtype.kind in "fiumM":
        return "ignore" if present.empty else "date" if present.dtype.kind == "M" else "number"
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split column {column.name!r} in two.")
    if column.dtype == object and any(map(is_picture, present.iloc[:10])):
        return "image"
    if len(present) > _SAMPLE:
        present = present.sample(_SAMPLE, random_state=0)
    texts = pd.Series(as_strings(present), dtype=object)
    texts = texts[texts != ""]
    if texts.empty:
        return "ignore"
    if texts.str.lower().str.endswith(tuple(IMAGE_SUFFIXES)).mean() > 0.5:
        if spelling.are_files(texts):
            return "image"
        warn(
            f"Column {column.name!r} names images, but they were not found "
            f"({texts.iloc[0]!r:.80}), so it is ignored. Correct the paths, or set ",
            Option("column_kinds"),
            " to read the names as text.",
        )
        return "ignore"
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype) and not alone
    if is_categorical or pd.api.types.infer_dtype(present) == "boolean":
        return "category"
    values = texts[~texts.isin(NO_NUMBER)]
    if _nearly_all(values, spelling.are_numbers):
        return "category" if values.str.fullmatch(r"0\d+").any() else "number"  # 007 is a code.
    if _nearly_all(values, spelling.are_dates):
        return "date"
    for kind, fit, convert in _ONLY_IN_FILES:
        if _nearly_all(values, fit):
            warn(
                f"Column {column.name!r} seems to hold {kind}, such as {values.iloc[0]!r:.40}, but "
                f"is read as words. Convert it first, as with {convert}, or name its kind in ",
                Option("column_kinds"),
                ".",
            )
            break
    distinct = texts.drop_duplicates()
    if alone or 2 * len(distinct) > len(texts):
        return "text"
    is_short = distinct.str.split().str.len().mean() < 2 and distinct.str.len().mean() <= 20
    is_sentence = distinct.str.contains(f"[{UNSPACED}]{{6}}").any()
    return "category" if is_short and not is_sentence else "text"


def _nearly_all(values: pd.Series, test: Callable[[pd.Series], NDArray[np.bool_]]) -> bool:
    """Whether the cells that do not fit are slips, which should be errors and not categories."""
    # So many distinct misfits settle it, which spares a column of texts most of the parsing.
    enough = len(values) // 20 + 2
    if len(some := values.drop_duplicates().iloc[:enough]) == enough and not test(some).any():
        return False
    if not (fits := test(values)).any():
        return False
    odd = values[~fits]
    are_rare = len(odd) <= max(len(values) // 20, 1) and len(odd) < fits.sum()
    return bool(are_rare or 50 * odd.nunique() <= values[fits].nunique())


def _is_id_or_constant(column: pd.Series) -> bool:
    # A row's own number says nothing of new rows, but in a sorted file it gives the label away.
    if _ID_NAME.search(str(column.name)) and column.dropna().is_unique:
        return True
    return all(some.nunique(dropna=False) == 1 for some in (column.iloc[:20], column))


def _check_given(given: Mapping[Column, Kind], names: list[Column]) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"`column_kinds` must be like {{'zip': 'category'}}; got {given!r:.60}.")
    for name, kind in given.items():
        if name not in names:
            raise ValueError(
                f"`column_kinds` names the column {name!r}, which is not among the features; the "
                f"nearest is {nearest(name, names)!r}."
            )
        if kind not in get_args(Kind):
            raise ValueError(
                f"The kind of column {name!r} must be one of {', '.join(get_args(Kind))}; "
                f"got {kind!r}."
            )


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
                if unit := numbers.shared_unit(filled.iloc[:: 1 + len(filled) // _UNIT_SAMPLE]):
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
                convert = _plain if kind == "ignore" else _text
                columns[name] = convert(chunk.cells, name).to_pandas()
        return pd.DataFrame(columns).set_axis(pd.Index(chunk.rows))

    def are_numbers(self, sample: pd.Series) -> NDArray[np.bool_]:
        return _are_dressed_numbers(sample)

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
