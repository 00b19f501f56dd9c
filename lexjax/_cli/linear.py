"""The best linear classifier that a bounded effort finds, for texts, numbers or both."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# A pass of the SVM costs non-zeros times classes. It holds rows by classes, and features by
# classes, as dense tables.
_WORK, _TABLE = 10**9, 3 * 10**7
# Logistic regression takes a hundred passes, which are cheap only on small or dense data.
_SMALL_WORK, _SMALL_DENSE_WORK, _SMALL_TABLE = 10**7, 10**8, 10**6
_KEPT_WEIGHTS = 500_000
_ROWS_AT_ONCE = 2048


class Linear(NamedTuple):
    """A classifier with a row of `slopes` for each of its `classes`, and the rows that it saw."""

    kind: str
    rows: int
    slopes: sparse.csr_matrix
    bias: NDArray[Any]
    classes: NDArray[Any]

    def predict(self, x: sparse.csr_matrix) -> NDArray[Any]:
        """Each row's class."""
        slopes, starts = self.slopes.T.tocsr(), range(0, x.shape[0], _ROWS_AT_ONCE)
        scores = ((x[i : i + _ROWS_AT_ONCE] @ slopes).toarray() + self.bias for i in starts)
        return self.classes[np.concatenate([part.argmax(axis=1) for part in scores])]


def fit(x: sparse.csr_matrix, y: NDArray[Any], weights: NDArray[Any], dense: int) -> Linear:
    """Fit shuffled rows, of which the first `dense` columns are standard scores."""
    classes, is_dense = len(np.unique(y)), np.arange(x.shape[1]) < dense
    # Rows get a fixed length, in two parts, since numbers would drown the n-grams beside them.
    squares = np.asarray(x.power(2, dtype=float).mean(axis=0)).ravel()
    lengths = np.where(is_dense, squares[is_dense].sum() / 3, squares[~is_dense].sum())
    unit = 1 / np.sqrt(np.where(lengths > 0, lengths, 1))
    affordable = max(min(_WORK * len(y) // x.nnz, _TABLE) // classes, 1)

    def attempt(kind: str, freedom: float, rows: int) -> Linear:
        rows = min(rows, affordable) if kind == "a linear SVM" else rows
        scale = np.where(is_dense, 1, unit) if kind == "logistic regression" else unit
        return _trained(kind, freedom, x[:rows], y[:rows], weights[:rows] / weights.mean(), scale)

    rivals = [("a linear SVM", 1.0)]
    small = _SMALL_DENSE_WORK if _is_full(x) else _SMALL_WORK
    if classes * x.nnz <= small and classes * x.shape[1] <= _SMALL_TABLE:
        rivals += [("logistic regression", 0.3), ("logistic regression", 10.0)]
    if affordable < len(y):  # With thousands of classes, a sample misses most of them.
        rivals.append(("the nearest class mean", 1.0))
    if len(rivals) == 1:
        return attempt(*rivals[0], len(y))
    first = len(y) - min(max(len(y) // 5, 1), _ROWS_AT_ONCE)
    tried = {rival: attempt(*rival, first) for rival in rivals}
    best = max(rivals, key=lambda rival: np.sum(tried[rival].predict(x[first:]) == y[first:]))
    return tried[best] if tried[best].rows < first else attempt(*best, len(y))


def _trained(
    kind: str, freedom: float, x: Any, y: NDArray[Any], weights: NDArray[Any], scale: NDArray[Any]
) -> Linear:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize
    from sklearn.svm import LinearSVC

    classes, codes = np.unique(y, return_inverse=True)
    x = (x @ sparse.diags(scale)).tocsr()
    if kind == "the nearest class mean" or len(classes) == 1:
        # By cosine. scikit-learn's NearestCentroid would hold the means as a dense table.
        members = sparse.csr_matrix((weights, (codes, np.arange(len(y)))))
        slopes, bias = normalize(members @ x), np.zeros(len(classes))
    else:
        # One joint problem, loosely solved, is as accurate as one per class in a third of the time.
        svm = LinearSVC(C=freedom, multi_class="crammer_singer", tol=1.0, random_state=0)
        model = svm if kind == "a linear SVM" else LogisticRegression(C=freedom)
        uses = np.bincount(x.indices, minlength=x.shape[1])
        kept = np.sort(np.argsort(-uses, kind="stable")[: _TABLE // len(classes)])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of convergence, which is bounded on purpose.
            model.fit(x[:, kept].toarray() if _is_full(x) else x[:, kept], y, weights)
        found, bias = model.coef_, model.intercept_
        if len(found) == 1:  # Two classes share a row.
            found, bias = np.vstack([-found, found]), np.hstack([-bias, bias])
        slopes = sparse.csr_matrix(found) @ sparse.identity(x.shape[1], format="csr")[kept]
    return Linear(kind, len(y), _pruned((slopes @ sparse.diags(scale)).tocsr()), bias, classes)


def _pruned(slopes: sparse.csr_matrix) -> sparse.csr_matrix:
    if slopes.nnz > _KEPT_WEIGHTS:
        slopes.data[np.argpartition(-np.abs(slopes.data), _KEPT_WEIGHTS)[_KEPT_WEIGHTS:]] = 0
        slopes.eliminate_zeros()
    return slopes


def _is_full(x: sparse.csr_matrix) -> bool:
    return bool(4 * x.nnz > np.prod(x.shape))
