"""Products of sparse features with weights, and sparse weights in the model file.

For a single row, SciPy's checks would take several times as long as the arithmetic.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lexjax._base import Arrays
from lexjax._features import checked


def table_product(
    x: sparse.csr_matrix, table: NDArray[np.float32], rows: NDArray[np.int32] | None
) -> NDArray[np.float32]:
    """`x @ table[rows]`, with no copy of the table."""
    columns = x.indices if rows is None else rows.take(x.indices)
    if x.shape[0] == 1:
        return x.data[None] @ table.take(columns, axis=0)
    return sparse.csr_matrix((x.data, columns, x.indptr), (x.shape[0], len(table))) @ table


def sparse_product(x: sparse.csr_matrix, matrix: sparse.csr_matrix) -> NDArray[Any]:
    """`x @ matrix`, as a dense array."""
    if x.shape[0] != 1:
        return (x @ matrix).toarray()
    entry, at = spread_out(matrix.indptr.take(x.indices), matrix.indptr[1:].take(x.indices))
    products = matrix.data.take(at) * x.data.take(entry)
    return np.bincount(matrix.indices.take(at), products, matrix.shape[1])[None]


def spread_out(starts: NDArray[Any], ends: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """All numbers of these ranges in turn, after the range that each belongs to."""
    sizes = ends - starts
    owners = np.arange(len(sizes)).repeat(sizes)
    return owners, np.arange(len(owners)) + (ends - sizes.cumsum()).take(owners)


def stored_matrix(matrix: sparse.csr_matrix, prefix: str) -> Arrays:
    """Its three arrays, with the values at half the precision and the columns in few bytes."""
    return {
        f"{prefix}values": matrix.data.astype(np.float16),
        f"{prefix}columns": matrix.indices.astype(np.min_scalar_type(matrix.shape[1])),
        f"{prefix}starts": matrix.indptr.astype(np.int32),
    }


def restored_matrix(arrays: Arrays, prefix: str, shape: tuple[int, int]) -> sparse.csr_matrix:
    """The matrix that `stored_matrix` named."""
    values, columns, starts = (arrays[prefix + name] for name in ("values", "columns", "starts"))
    values = checked(f"{prefix}values", values.astype(np.float32), columns.shape)
    matrix = sparse.csr_matrix((values, columns.astype(np.int32), starts), shape)
    matrix.check_format(full_check=True)  # SciPy would read past the end of its arrays.
    return matrix
