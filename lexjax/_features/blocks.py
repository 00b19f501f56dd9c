"""Sparse blocks of features, made without the checks that take longer than a short text does."""

import copy
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def sparse_block(
    values: NDArray[np.float32], columns: NDArray[np.int32], starts: NDArray[Any], size: int
) -> sparse.csr_matrix:
    """A matrix of `size` columns, from the three arrays of a valid one."""
    if len(starts) != 2:
        return sparse.csr_matrix((values, columns, starts), (len(starts) - 1, size))
    row = copy.copy(_empty_row(size))
    row.data, row.indices, row.indptr = values, columns, starts.astype(np.int32)
    return row


def side_by_side(blocks: list[sparse.csr_matrix], rows: int) -> sparse.csr_matrix:
    """Any number of blocks as one."""
    if not blocks:
        nothing = np.empty(0, np.float32), np.empty(0, np.int32)
        return sparse_block(*nothing, np.zeros(rows + 1, np.int32), 0)
    if rows == 1 and blocks[1:]:
        columns, size = [], 0
        for block in blocks:
            columns.append(block.indices + size)
            size += block.shape[1]
        values = np.concatenate([block.data for block in blocks])
        return sparse_block(values, np.concatenate(columns), np.array([0, len(values)]), size)
    return sparse.hstack(blocks, "csr", np.float32) if blocks[1:] else blocks[0]


@functools.lru_cache(maxsize=256)
def _empty_row(size: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((1, size), dtype=np.float32)
