"""The rows that are kept from training, to stop it and to calibrate on."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._base import Option, OptionError

_FEWEST, _MOST = 10, 10_000


def hold_out(
    y: NDArray[np.int32],
    rows: NDArray[np.intp],
    fraction: float | str,
    groups: NDArray[np.intp] | None,
    seed: int,
) -> NDArray[np.intp]:
    """Some of `rows`, in order: whole groups, or else an even share of every class."""
    count, rng = _count(len(rows), fraction), np.random.default_rng(seed)
    if not count:
        return rows[:0]
    if groups is not None:
        return rows[_whole_groups(groups[rows], count, rng)]
    # Evenly spaced in the sorted labels, so every row has the same chance, as calibration needs.
    # scikit-learn's stratified split refuses a class with one row.
    order = np.lexsort([rng.random(len(rows)), *y[rows].T[::-1]])
    return np.sort(rows[order[((np.arange(count) + rng.random()) * len(rows) / count).astype(int)]])


def _count(rows: int, fraction: float | str) -> int:
    """By default a fifth of few rows and a tenth of many, and none if they would be too few."""
    if not isinstance(fraction, str):
        return min(round(fraction * rows), rows - 1)
    count = min(max(rows // 10, min(rows // 5, 1000)), _MOST)
    return count if count >= _FEWEST else 0


def _whole_groups(groups: NDArray[np.intp], count: int, rng: np.random.Generator) -> NDArray:
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise OptionError(
            "All rows are in one group, so none can be held out. Leave ", Option("groups"), " out."
        )
    order = rng.permutation(len(sizes))
    order = order[np.argsort(sizes[order] >= len(groups) / 2, kind="stable")]  # A giant one trains.
    enough = int(np.searchsorted(np.cumsum(sizes[order]), count)) + 1
    return np.isin(groups, order[: min(enough, len(order) - 1)])


def group_codes(groups: Any, rows: int) -> NDArray[np.intp] | None:
    """A number for each row's group. A row with no group is a group of its own."""
    if groups is None:
        return None
    if np.shape(groups) != (rows,):
        raise ValueError(
            f"`groups` has shape {list(np.shape(groups))}. Pass one for each of the {rows:,} rows."
        )
    cells = pd.Series(np.asarray(groups, object))
    codes = pd.factorize(cells.mask(cells == ""))[0]
    return np.where(codes < 0, rows + np.arange(rows), codes)
