"""A user's sparse matrix as features."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lexjax._features.inputs import Data, as_matrix
from lexjax._features.part import Encoded, checked


@dataclasses.dataclass(frozen=True)
class SparseColumns:
    """The columns of a sparse matrix that training uses, scaled to rows of the length of texts."""

    is_sparse: ClassVar = True
    kept: NDArray[np.int64]
    scale: NDArray[np.float64]

    def __post_init__(self) -> None:
        checked("scale", self.scale, self.kept.shape)

    @classmethod
    def fit(cls, x: Data, most: int) -> Self:
        """Keep the `most` commonest columns."""
        matrix = _finite(as_matrix(x))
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

    def names(self) -> list[str]:
        """Each kept column's position."""
        return [f"column {column}" for column in self.kept]

    def __call__(self, x: Data) -> Encoded:
        entries = _selected(_finite(as_matrix(x)), self.kept)
        entries.data = (entries.data * self.scale[entries.indices]).clip(-1e3, 1e3)
        return Encoded(entries.astype(np.float32), np.ones(x.shape[0], bool))  # Zeros are values.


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
