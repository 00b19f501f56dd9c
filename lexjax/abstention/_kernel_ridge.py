"""Gaussian kernel ridge regression on centred targets, with cross-validation built in.

This is float64 on the host: a kernel matrix is too ill-conditioned for JAX's default float32. Rows
come sorted by fold, so that a fold is a slice.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import gen_batches

Floats = NDArray[np.float64]

BLOCK = 2**23  # Entries of a kernel matrix computed at once: 64 MiB.
_JITTER = 1e-8  # Repeated rows make the landmarks' kernel matrix singular.


class Solution(NamedTuple):
    """The fit for one kernel width and one ridge.

    Attributes:
        coefficients: `[centres, nodes]`. Scores are kernel @ coefficients + the targets' mean.
        held_out: `[rows, nodes]`, each row's scores from a fit without its fold.
    """

    coefficients: Floats
    held_out: Floats


def kernel_blocks(
    X: Any, centres: Any, gamma: float, rows: slice | None = None
) -> Iterator[tuple[slice, Floats]]:
    """exp(−gamma ‖x − centre‖²) for `rows` of X, a block of rows at a time."""
    start, stop, _ = (rows or slice(None)).indices(X.shape[0])
    # Distances come from |x|² − 2x·c + |c|², which loses its digits far from the origin.
    shift = None if sparse.issparse(X) or sparse.issparse(centres) else centres.mean(axis=0)
    centres = centres if shift is None else centres - shift
    for batch in gen_batches(stop - start, max(BLOCK // centres.shape[0], 1)):
        block = slice(start + batch.start, start + batch.stop)
        yield block, rbf_kernel(X[block] if shift is None else X[block] - shift, centres, gamma)


def exact_solutions(
    X: Any, targets: Floats, folds: Sequence[slice], gamma: float, ridges: Sequence[float]
) -> Iterator[Solution]:
    """A solution per ridge, from one kernel matrix K, with every row as a centre.

    With G = (K + ridge I)⁻¹, a fit without fold f misses that fold's targets y by exactly
    (G_ff)⁻¹ (G y)_f. So one factorisation serves all the folds and the final fit.
    """
    rows = len(targets)
    kernel, work = np.empty((rows, rows)), np.empty((rows, rows), order="F")
    for block, values in kernel_blocks(X, X, gamma):
        kernel[block] = values
    mean, fold_means = targets.mean(axis=0), _means_without(targets, folds)
    for ridge in ridges:
        work[:] = kernel.T
        factor = _factorise(work, ridge)
        solved = linalg.cho_solve((factor, True), _with_ones(targets), check_finite=False)
        inverse, _ = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
        held_out = np.empty_like(targets)
        for fold, fold_mean in zip(folds, fold_means, strict=True):
            columns = inverse[fold.start :, fold]  # The rest of these columns is zero.
            block_factor = _factorise(columns.T @ columns, 0)
            misses = linalg.cho_solve((block_factor, True), _centred(solved[fold], fold_mean))
            held_out[fold] = targets[fold] - misses
        yield Solution(_centred(solved, mean), held_out)


def low_rank_solutions(
    X: Any,
    targets: Floats,
    folds: Sequence[slice],
    gamma: float,
    ridges: Sequence[float],
    *,
    centres: Any,
) -> Iterator[Solution]:
    """A solution per ridge, by Nyström's approximation on `centres`.

    One pass over the rows gives each fold's normal equations. Those of any training set are sums
    of them, whatever the ridge.
    """
    rank = centres.shape[0]
    between = np.vstack([values for _, values in kernel_blocks(centres, centres, gamma)])
    whitener = _factorise(between, _JITTER)
    grams = np.zeros((len(folds), rank, rank))
    moments = np.zeros((len(folds), rank, targets.shape[1] + 1))
    for fold, gram, moment in zip(folds, grams, moments, strict=True):
        for block, values in kernel_blocks(X, centres, gamma, fold):
            features = linalg.solve_triangular(whitener, values.T, lower=True, check_finite=False)
            gram += features @ features.T
            moment += features @ _with_ones(targets[block])

    def solve(gram: Floats, moment: Floats, mean: Floats) -> list[Floats]:
        right = _centred(moment, mean)
        weights = (linalg.cho_solve((_factorise(gram.copy(), r), True), right) for r in ridges)
        return [linalg.solve_triangular(whitener, w, lower=True, trans="T") for w in weights]

    all_gram, all_moment = grams.sum(axis=0), moments.sum(axis=0)
    held_out = np.empty((len(ridges), *targets.shape))
    for index, mean in enumerate(_means_without(targets, folds)):
        fits = solve(all_gram - grams[index], all_moment - moments[index], mean)
        for block, values in kernel_blocks(X, centres, gamma, folds[index]):
            held_out[:, block] = [values @ coefficients + mean for coefficients in fits]
    yield from map(Solution, solve(all_gram, all_moment, targets.mean(axis=0)), held_out)


def _factorise(matrix: Floats, ridge: float) -> Floats:
    """The lower Cholesky factor of `matrix` + ridge I. It overwrites `matrix`."""
    matrix[np.diag_indices_from(matrix)] += ridge
    try:
        return linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        raise ValueError(
            "The kernel matrix is singular to rounding. Raise `ridges`, and scale the features."
        ) from None


def _means_without(targets: Floats, folds: Sequence[slice]) -> list[Floats]:
    total = targets.sum(axis=0)
    return [(total - targets[f].sum(axis=0)) / (len(targets) - len(targets[f])) for f in folds]


# Each fold centres the targets on its own training mean. By linearity, that needs just one more
# right-hand side: a column of ones.
def _with_ones(targets: Floats) -> Floats:
    return np.column_stack([targets, np.ones(len(targets))])


def _centred(image: Floats, mean: Floats) -> Floats:
    return image[:, :-1] - np.outer(image[:, -1], mean)
