"""Numbers and dates as features."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._features.cells import as_numbers, as_seconds
from lexjax._features.inputs import Column
from lexjax._features.part import Encoded, checked

_SAMPLED_CELLS = 4_000_000
_FARTHEST = 5.0  # In standard deviations.
_FEW_NUMBERS, _RAMPS = 40, 16


@dataclasses.dataclass(frozen=True)
class Numbers:
    """Standard scores, with long tails drawn in by arcsinh so that prices need no logarithm.

    A missing number scores 0, and a column that had gaps in training gets a feature that marks
    them. If columns are few, each also gets a ramp between each two of its `knots`, which are
    quantiles: a network is slow to learn a sharp rule from one smooth feature.
    """

    is_sparse: ClassVar = False
    numbers: list[Column]
    dates: list[Column]
    median: NDArray[np.float64]
    spread: NDArray[np.float64]
    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]
    has_gaps: NDArray[np.bool_]
    knots: NDArray[np.float64]

    def __post_init__(self) -> None:
        parts = self.median, self.spread, self.mean, 1 / self.deviation, self.has_gaps, self.knots
        statistics = np.column_stack(parts)
        # A column with a number near 1e308 overflows. It scores 0, as a constant one does.
        statistics[np.isnan(self.deviation) & ~np.isfinite(self.mean)] = 0
        checked("statistics", statistics, (len(self.numbers + self.dates), statistics.shape[1]))

    @classmethod
    def fit(cls, frame: pd.DataFrame, numbers: list[Column], dates: list[Column]) -> Self:
        """Take each column's statistics from a spread of its values."""
        most = max(_SAMPLED_CELLS // (len(numbers) + len(dates)), 5000)
        columns = [(name, as_numbers) for name in numbers] + [(name, as_seconds) for name in dates]
        shares = np.linspace(0, 1, _RAMPS + 1 if len(columns) <= _FEW_NUMBERS else 1)
        statistics = np.array([_statistics(read(frame[c]), most, shares) for c, read in columns])
        median, spread, mean, deviation, gaps = statistics.T[:5]
        return cls(numbers, dates, median, spread, mean, deviation, gaps > 0, statistics[:, 5:])

    @property
    def size(self) -> int:
        """The number of features."""
        return int(len(self.median) + self.has_gaps.sum() + np.count_nonzero(np.diff(self.knots)))

    def names(self) -> list[str]:
        """Each column, then those that may be missing, then the ramps."""
        columns = [*self.numbers, *self.dates]

        def knot(column: int, place: int) -> str:
            value = self.knots[column, place]
            return (
                f"{value:g}" if column < len(self.numbers) else str(np.datetime64(int(value), "s"))
            )

        gaps = [f"{columns[column]} is missing" for column in np.flatnonzero(self.has_gaps)]
        ramps = [
            f"{columns[column]} from {knot(column, place)} to {knot(column, place + 1)}"
            for column, place in np.argwhere(np.diff(self.knots))
        ]
        return [*map(str, columns), *gaps, *ramps]

    def __call__(self, frame: pd.DataFrame) -> Encoded:
        values = self._values(frame)
        column, knot = np.nonzero(np.diff(self.knots))
        low, high = self.knots[column, knot], self.knots[column, knot + 1]
        with np.errstate(over="ignore", invalid="ignore"):
            scores = (np.arcsinh((values - self.median) / self.spread) - self.mean) / self.deviation
            ramps = ((values[:, column] - low) / (high - low)).clip(0, 1) - 0.5
        gaps = 2 * np.isnan(values[:, self.has_gaps])
        blocks = [scores.clip(-_FARTHEST, _FARTHEST), gaps, ramps]
        features = np.nan_to_num(np.hstack(blocks, dtype=np.float32), copy=False)
        return Encoded(features, np.asarray(~np.isnan(values).all(axis=1)))

    def _values(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        numbers = frame[self.numbers]
        # Column by column is slow for thousands of pixels, so that is kept for odd cells.
        if all(dtype.kind in "fiub" for dtype in set(numbers.dtypes)):
            values = [numbers.to_numpy(float, na_value=np.nan)]
        else:
            values = []
        if not values or np.isinf(values[0]).any():
            values = [as_numbers(frame[name]) for name in self.numbers]
        return np.column_stack([*values, *(as_seconds(frame[name]) for name in self.dates)])


def _statistics(column: NDArray[np.float64], most: int, shares: NDArray) -> list[float]:
    values = column[~np.isnan(column)]
    gaps = len(column) - len(values)
    sample = values[:: 1 + len(values) // most]
    if not len(values) or values.min() == values.max():
        # Other values would meet weights that were never trained, so all score 0.
        return [0, 1, 0, np.inf, gaps, *0 * shares]
    sample = np.append(sample, [values.min(), values.max()])
    median = np.median(sample)
    # Zeros are left out, so that a column which is mostly one value has a spread too.
    spread = 3 * np.median(np.abs(sample - median)[sample != median])
    drawn_in = np.arcsinh((sample - median) / spread)
    return [median, spread, drawn_in.mean(), drawn_in.std(), gaps, *np.quantile(sample, shares)]
