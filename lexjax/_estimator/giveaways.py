"""Feature columns that hold the label."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._base import warn
from lexjax._features import Column, Data, Kind, is_sparse

_SAMPLE = 50_000
_SHOWN = 5


def warn_of_giveaways(frame: Data, kinds: Mapping[Column, Kind], y: NDArray) -> None:
    """Warn of each column whose values stand for the classes of a level, as names or codes do."""
    if is_sparse(frame):
        return
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:_SAMPLE])
    found: dict[Column, int] = {}
    for name, kind in kinds.items():
        if kind not in ("image", "ignore"):
            values = pd.factorize(frame[name].iloc[rows], use_na_sentinel=False)[0]
            levels = [i for i, labels in enumerate(y[rows].T, 1) if _stands_for(values, labels)]
            found |= {name: levels[-1]} if levels else {}
    for name, level in list(found.items())[:_SHOWN]:
        more = f" So do {len(found) - _SHOWN} more." if len(found) > _SHOWN else ""
        warn(
            f"Column {name!r} gives the label away: each of its values goes with one class of "
            f"level {level}.{more} If new rows will not have it, leave it out of the features."
        )


def _stands_for(values: NDArray[np.intp], labels: NDArray[np.int32]) -> bool:
    values, labels = values[labels >= 0], labels[labels >= 0]
    distinct, classes = len(pd.unique(values)), len(pd.unique(labels))
    # Values that seldom repeat go with one class by themselves.
    if (
        classes < 2
        or len(values) < max(2 * distinct, 8)
        or not classes / 2 < distinct <= 2 * classes
    ):
        return False
    pairs = pd.DataFrame({"value": values, "label": labels}).value_counts()
    by_value, by_label = (pairs.groupby(level=key).max().sum() for key in ("value", "label"))
    return bool(by_value >= 0.98 * len(values) and by_label >= 0.5 * len(values))
