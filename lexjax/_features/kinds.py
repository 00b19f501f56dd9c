"""How each column is understood."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._base import Option, nearest, warn
from lexjax._features.cells import as_strings, without_periods
from lexjax._features.grams import UNSPACED
from lexjax._features.inputs import Column, is_named, is_picture
from lexjax._io import IMAGE_SUFFIXES, NO_NUMBER, dates, numbers

Kind = Literal["number", "date", "category", "text", "image", "ignore"]

_SAMPLE = 20_000
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|issue.key)|^index|^row|^unnamed: 0|^)$|[a-z]I[dD]$"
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
    cells = pd.Series(as_strings(present), dtype=object)
    cells = cells[cells != ""]
    if cells.empty:
        return "ignore"
    if cells.str.lower().str.endswith(tuple(IMAGE_SUFFIXES)).mean() > 0.5:
        if spelling.are_files(cells):
            return "image"
        warn(
            f"Column {column.name!r} names images, but they were not found "
            f"({cells.iloc[0]!r:.80}), so it is ignored. Correct the paths, or set ",
            Option("column_kinds"),
            " to read the names as text.",
        )
        return "ignore"
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype) and not alone
    if is_categorical or pd.api.types.infer_dtype(present) == "boolean":
        return "category"
    values = cells[~cells.isin(NO_NUMBER)]
    if _nearly_all(values, spelling.are_numbers):
        return "category" if values.str.fullmatch(r"0\d+").any() else "number"  # 007 is a code.
    if _nearly_all(values, spelling.are_dates):
        return "date"
    distinct = cells.drop_duplicates()
    if alone or 2 * len(distinct) > len(cells):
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
    return all(cells.nunique(dropna=False) == 1 for cells in (column.iloc[:20], column))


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
