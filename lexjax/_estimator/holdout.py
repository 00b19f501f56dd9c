"""The rows that are kept from training, to stop it and to calibrate on."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._base import Option, OptionError
from lexjax._features import Repeats, joined

_FEWEST, _MOST = 10, 10_000


def hold_out(
    y: NDArray[np.int32],
    rows: NDArray[np.intp],
    fraction: float | str,
    groups: NDArray[np.intp],
    seed: int,
) -> NDArray[np.intp]:
    """Some of `rows`, in order: whole groups, and an even share of every class."""
    _, first, groups, sizes = np.unique(groups[rows], True, True, True)
    # Where rows repeat, as many trials are held out as there would be without the repeats.
    share = max(_count(len(rows), fraction) / len(rows), _count(len(sizes), fraction) / len(sizes))
    count = min(share * len(rows), _MOST if fraction == "auto" else len(rows))
    if not count or len(sizes) < 2:
        return rows[:0]
    # A giant group would be most of the evidence, so it trains.
    largest = min(max(count / 10, 5 * np.median(sizes)), max(len(rows) / 2 - 0.5, sizes.min()))
    (small,), rng = (sizes <= largest).nonzero(), np.random.default_rng(seed)
    taken = np.clip(round(count / sizes[small].mean()), 1, min(len(small), len(sizes) - 1))
    # Evenly spaced in the sorted labels, so every group has the same chance, as calibration needs.
    # scikit-learn's stratified split refuses a class with one row.
    order = small[np.lexsort([rng.random(len(small)), *y[rows[first[small]]].T[::-1]])]
    chosen = order[((np.arange(taken) + rng.random()) * len(order) / taken).astype(int)]
    return rows[np.isin(groups, chosen)]


def trials(repeats: Repeats, groups: Any) -> NDArray[np.intp]:
    """A number for each row, which it shares with its repeats and with the user's group."""
    if (given := group_codes(groups, len(repeats.groups))) is None:
        return repeats.groups
    if len(given) > 1 and not np.ptp(given):
        raise OptionError(
            "All rows are in one group, so none can judge the others. Leave ",
            Option("groups"),
            " out.",
        )
    both = joined(given, repeats.groups)
    # A few stock phrases can link most groups, which would leave none to hold out.
    return both if 2 * len(np.unique(both)) > len(np.unique(given)) else given


def by_label(groups: NDArray[np.intp], classes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Repeats with different labels are not right together, so each label is a trial of its own."""
    return groups * (classes.max(initial=0) + 1) + classes


def trial_rows(groups: NDArray[np.intp]) -> float:
    """The size of a row's group, on average: Kish's design effect, if a group's rows fare alike."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes @ sizes / len(groups)) if len(groups) else 1.0


def _count(rows: int, fraction: float | str) -> int:
    """By default a fifth of few rows and a tenth of many, and none if they would be too few."""
    if not isinstance(fraction, str):
        return min(round(fraction * rows), rows - 1)
    count = min(max(rows // 10, min(rows // 5, 1000)), _MOST)
    return count if count >= _FEWEST else 0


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
