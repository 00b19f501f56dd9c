"""A column's cells as numbers, dates or strings."""

import datetime
import unicodedata
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._base import Option, OptionError
from lexjax._io import NO_NUMBER, dates, numbers


def as_strings(column: pd.Series | list[str]) -> list[str]:
    """The cells without the spaces around them, and "" where missing. 7.0 is "7"."""
    if isinstance(column, list):
        return [cell.strip() for cell in column]
    cells = np.where(column.isna(), "", column.astype(object))
    try:
        return [cell.strip() if isinstance(cell, str) else _spelled(cell) for cell in cells]
    except TypeError:
        is_nested = np.array([not pd.api.types.is_scalar(cell) for cell in cells])
        _refuse(column, is_nested, "one value", "Spread it over columns, or join it into a text")


def as_numbers(column: pd.Series) -> NDArray[np.float64]:
    """Finite numbers, and NaN where missing."""
    if column.dtype.kind in "fiub":
        values = column.to_numpy(float, na_value=np.nan)
        bad = np.isinf(values)
    elif column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(float)
    else:
        cells = pd.Series(as_strings(column), dtype=object)
        values = numbers.parse(cells)
        bad = ~np.isfinite(values) & ~cells.isin(NO_NUMBER).to_numpy()
    if bad.any():
        _refuse(column, bad, "a finite number", *_correct_it("numbers"))
    return values


def as_seconds(column: pd.Series) -> NDArray[np.float64]:
    """Dates as seconds since 1970, and NaN where missing. A time with no zone is in UTC."""
    column = without_periods(column)
    if column.dtype.kind == "M":
        instants = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[ms]")
    else:
        cells = pd.Series(as_strings(column), dtype=object)
        instants = dates.parse(cells)
        if (bad := np.isnat(instants) & ~cells.isin(NO_NUMBER).to_numpy()).any():
            _refuse(column, bad, "a date such as 2024-12-31", *_correct_it("dates"))
    return (instants - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def without_periods(column: pd.Series) -> pd.Series:
    """A column of periods as the dates of their starts, and any other as it is."""
    return column.dt.start_time if isinstance(column.dtype, pd.PeriodDtype) else column


def says_something(text: str) -> bool:
    """Whether a text has more than spaces and punctuation."""
    return any(unicodedata.category(character)[0] in "LNS" for character in text)


def _spelled(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, list | tuple | set | dict | np.ndarray):
        raise TypeError
    return cell.decode(errors="replace").strip() if isinstance(cell, bytes) else str(cell)


def _correct_it(kind: str) -> tuple[str, Option]:
    fix = f"Correct it or leave it empty; if the column is not {kind}, set "
    return fix, Option("column_kinds")


def _refuse(column: pd.Series, bad: NDArray[np.bool_], expected: str, *fix: object) -> NoReturn:
    first, others = int(np.argmax(bad)), int(bad.sum()) - 1
    name, cell = (
        x.item() if isinstance(x, np.generic) else x for x in (column.name, column.iloc[first])
    )
    more = f", nor are at least {others:,} more" if others else ""
    fault = f"Column {name!r} has {cell!r:.60} in row {column.index[first]}"
    raise OptionError(f"{fault}, which is not {expected}{more}. ", *fix, ".")
