"""Numbers, dates, categories and sparse matrices as features."""

from __future__ import annotations

import dataclasses
import functools
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._estimator.cells import as_numbers, as_seconds, as_strings
from lexjax._estimator.inputs import Column, Table

_SAMPLED_CELLS = 4_000_000
_FARTHEST = 5.0  # In standard deviations.


@dataclasses.dataclass(frozen=True)
class Numbers:
    """Standard scores, with long tails drawn in by arcsinh so that prices need no logarithm.

    A missing number scores 0. Columns that had gaps in training get a feature that marks them.
    """

    is_sparse: ClassVar = False
    numbers: list[Column]
    dates: list[Column]
    median: NDArray[np.float64]
    spread: NDArray[np.float64]
    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]
    has_gaps: NDArray[np.bool_]

    @classmethod
    def fit(cls, frame: pd.DataFrame, numbers: list[Column], dates: list[Column]) -> Numbers:
        """Take each column's statistics from a spread of its values."""
        most = max(_SAMPLED_CELLS // (len(numbers) + len(dates)), 5000)
        columns = [(name, as_numbers) for name in numbers] + [(name, as_seconds) for name in dates]
        statistics = np.array([_statistics(read(frame[name]), most) for name, read in columns])
        median, spread, mean, deviation, gaps = statistics.T
        return cls(numbers, dates, median, spread, mean, deviation, gaps > 0)

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.median) + int(self.has_gaps.sum())

    def __call__(self, table: Table) -> NDArray[np.float32]:
        values = self._values(pd.DataFrame(table.toarray()) if sparse.issparse(table) else table)
        with np.errstate(over="ignore"):
            scores = (np.arcsinh((values - self.median) / self.spread) - self.mean) / self.deviation
        missing = np.isnan(values)
        scores = np.where(missing, 0, scores.clip(-_FARTHEST, _FARTHEST))
        return np.hstack([scores, 2 * missing[:, self.has_gaps]], dtype=np.float32)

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


def _statistics(column: NDArray[np.float64], most: int) -> tuple[float, ...]:
    values = column[~np.isnan(column)]
    gaps = len(column) - len(values)
    sample = values[:: 1 + len(values) // most]
    if not len(values) or values.min() == values.max():
        return 0, 1, 0, np.inf, gaps  # Other values would meet weights that were never trained.
    sample = np.append(sample, [values.min(), values.max()])
    median = np.median(sample)
    # Zeros are left out, so that a column which is mostly one value has a spread too.
    spread = 3 * np.median(np.abs(sample - median)[sample != median])
    drawn_in = np.arcsinh((sample - median) / spread)
    return median, spread, drawn_in.mean(), drawn_in.std(), gaps


@dataclasses.dataclass(frozen=True)
class Categories:
    """A feature for each value, the empty cell included. A value never seen has none."""

    is_sparse: ClassVar = True
    column: Column
    values: list[str]

    @classmethod
    def fit(cls, column: pd.Series, most: int) -> Categories:
        """Keep the `most` commonest values."""
        counts = pd.Series(_folded(column), dtype=object).value_counts()
        return cls(column.name, sorted(counts.index[:most]))

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.values)

    def __call__(self, frame: pd.DataFrame) -> sparse.csr_matrix:
        places = self._index.get_indexer(_folded(frame[self.column]))
        rows = np.flatnonzero(places >= 0)
        ones = np.ones(len(rows), np.float32)
        return sparse.csr_matrix((ones, (rows, places[rows])), (len(frame), self.size))

    @functools.cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.values, dtype=object)


def _folded(column: pd.Series) -> list[str]:
    # Programs spell a boolean in three ways, but other values may differ only in case.
    return [
        cell.lower() if cell.lower() in ("true", "false") else cell for cell in as_strings(column)
    ]


@dataclasses.dataclass(frozen=True)
class SparseColumns:
    """The columns of a sparse matrix that training uses, scaled so that rows have a usual length."""

    is_sparse: ClassVar = True
    kept: NDArray[np.int64]
    scale: NDArray[np.float64]

    @classmethod
    def fit(cls, matrix: sparse.csr_matrix, most: int) -> SparseColumns:
        """Keep the `most` commonest columns."""
        matrix = _finite(matrix)
        columns, counts = np.unique(matrix.indices[matrix.data != 0], return_counts=True)
        if not len(columns):
            raise ValueError("There is nothing to learn from: `X` holds only zeros.")
        kept = np.sort(columns[np.argsort(-counts, kind="stable")[:most]]).astype(np.int64)
        entries = _selected(matrix, kept)
        largest = abs(entries).max(axis=0).toarray().ravel()
        # A column of prices would drown the others. Weights such as TF-IDF keep their proportions.
        scale = 1 / np.maximum(largest, 2 * np.median(largest))
        mean_square = np.square(entries.data * scale[entries.indices]).sum() / matrix.shape[0]
        return cls(kept, scale * np.sqrt(2 / mean_square))

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.kept)

    def __call__(self, table: Table) -> sparse.csr_matrix:
        if not sparse.issparse(table):
            table = sparse.csr_matrix(table.to_numpy(float, na_value=np.nan))
        entries = _selected(_finite(table), self.kept)
        entries.data = (entries.data * self.scale[entries.indices]).clip(-1e3, 1e3)
        return entries.astype(np.float32)


def _selected(matrix: sparse.csr_matrix, kept: NDArray[np.int64]) -> sparse.csr_matrix:
    """`matrix[:, kept]`, at a cost that does not grow with a hashed matrix's billion columns."""
    entries = matrix.tocoo()
    places = np.searchsorted(kept, entries.col).clip(max=len(kept) - 1)
    found = (kept[places] == entries.col) & ~np.isnan(entries.data)
    where = entries.row[found], places[found]
    return sparse.csr_matrix((entries.data[found], where), (matrix.shape[0], len(kept)), float)


def _finite(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    if np.iscomplexobj(matrix.data):
        raise ValueError("Complex data not supported: pass the real and imaginary parts apart.")
    if (infinite := np.isinf(matrix.data)).any():
        entries, first = matrix.tocoo(), np.argmax(infinite)
        raise ValueError(
            f"Column {entries.col[first]} has {entries.data[first]} in row {entries.row[first]}, "
            "which is not a finite number. Correct it, or make it 0."
        )
    return matrix
