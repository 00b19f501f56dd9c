"""Rows that are equal, and folds for cross-validation that keep them together."""

from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._base import Option, OptionError, look
from lexjax._features import Data, is_sparse

EMPTY = -1


def equal_rows(x: Data) -> NDArray[np.intp]:
    """A number for each row, which equal rows share; `EMPTY` for one with no filled cell.

    Texts are equal whatever their case and spacing.
    """
    if is_sparse(x):
        matrix = sparse.csr_matrix(x if sparse.issparse(x) else x.sparse.to_coo(), copy=True)
        matrix.eliminate_zeros()
        spans = (slice(*ends) for ends in pairwise(matrix.indptr))
        return _numbered((matrix.indices[s].tobytes(), matrix.data[s].tobytes()) for s in spans)
    numbers, filled = np.zeros(len(x), np.intp), np.zeros(len(x), bool)
    for _, column in x.items():
        cells = _numbered(map(_content, column)) if column.dtype.kind == "O" else _numbered(column)
        numbers = _numbered(pd.Series(numbers * (len(x) + 1) + cells))
        filled |= cells != EMPTY
    return np.where(filled, numbers, EMPTY)


def make_folds(
    y: NDArray[np.int32], units: NDArray[np.intp], count: int, seed: int, *, grouped: bool
) -> NDArray[np.intp]:
    """Each row's fold, of at most `count`. The rows of one of the `units` share theirs."""
    _, first, units, sizes = np.unique(units, True, True, True)
    if len(sizes) < 2:
        raise OptionError(
            "A label is checked against the other rows, but the labelled rows are all equal",
            *([" or in one group of ", Option("groups")] if grouped else []),
            ". Pass more rows.",
        )
    # Dealt in turn, by size and then by label, the folds get even shares of rows and of classes.
    # scikit-learn's StratifiedGroupKFold warns of rare classes, and is slow with many groups.
    chance = np.random.default_rng(seed).random(len(sizes))
    order = np.lexsort([chance, *y[first].T[::-1], -np.log2(sizes).astype(int)])
    return (np.argsort(order) % count)[units]


def _numbered(values: Iterable[Hashable]) -> NDArray[np.intp]:
    return pd.factorize(values if isinstance(values, pd.Series) else np.fromiter(values, object))[0]


def _content(cell: Any) -> Hashable:
    if isinstance(cell, str):
        return " ".join(look(cell).split()) or None
    if isinstance(cell, np.ndarray) or hasattr(cell, "getbands"):  # A picture in memory.
        return np.shape(cell), hash(cell.tobytes())
    return cell if isinstance(cell, Hashable) else repr(cell)
