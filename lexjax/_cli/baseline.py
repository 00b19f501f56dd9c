"""A linear model of the leaves, which knows nothing of the tree: the score to beat.

It sees the model's own features, and is kept in the model file so that `evaluate` can score both
on the same rows.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

if TYPE_CHECKING:
    from lexjax._estimator.classifier import LexClassifier

# A pass costs non-zeros times classes. Past these bounds it gets a sample of the rows.
_WORK, _NON_ZEROS = 10**9, 5 * 10**6
_TABLE = 3 * 10**7  # It holds rows by classes, and features by classes, as dense tables.
# Logistic regression takes a hundred passes, which are cheap only on small or dense data.
_SMALL_WORK, _SMALL_DENSE_WORK, _SMALL_TABLE = 10**7, 2 * 10**8, 10**6
_KEPT_WEIGHTS = 500_000
_ROWS_AT_ONCE = 2048


def attach(
    model: LexClassifier, x: pd.DataFrame, paths: pd.Series, weights: NDArray[Any] | None
) -> None:
    """Train on the completely labelled rows, and store the largest weights in `model`."""
    column_of = {leaf: column for column, leaf in enumerate(model.taxonomy_.leaves)}
    leaves = np.array([column_of.get(path, -1) for path in paths], int)
    weights = np.ones(len(leaves)) if weights is None else weights
    usable = np.random.default_rng(0).permutation(np.flatnonzero((leaves >= 0) & (weights > 0)))
    if (classes := len(np.unique(leaves[usable]))) < 2:
        return
    probe = _matrix(model, x.iloc[usable[:200]])
    per_row = max(probe.nnz / probe.shape[0], 1)
    rows = usable[: int(min(_WORK / classes / per_row, _NON_ZEROS / per_row, _TABLE / classes))]
    matrix = _matrix(model, x.iloc[rows])
    if len(np.unique(leaves[rows])) < 2 or not matrix.nnz:
        return
    uses = np.bincount(matrix.indices, minlength=matrix.shape[1])
    features = np.sort(np.argsort(-uses, kind="stable")[: _TABLE // classes])
    is_dense = features < model._features.size(is_sparse=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of convergence, which is bounded on purpose.
        linear, scale = _best(matrix[:, features], is_dense, leaves[rows], weights[rows])
    slopes, bias = linear.coef_ * scale, linear.intercept_
    if len(slopes) == 1:  # Two classes share a row.
        slopes, bias = np.vstack([-slopes, slopes]), np.hstack([-bias, bias])
    places = np.flatnonzero(slopes)
    if len(places) > _KEPT_WEIGHTS:
        sizes = np.abs(slopes.flat[places])
        places = np.sort(places[np.argpartition(-sizes, _KEPT_WEIGHTS)[:_KEPT_WEIGHTS]])
    owners, columns = np.divmod(places, slopes.shape[1])
    kind = "logistic regression" if hasattr(linear, "predict_proba") else "a linear SVM"
    model._notes["baseline"] = {"kind": kind, "rows": len(rows), "of": len(usable)}
    model._arrays |= {
        "baseline.weights": slopes.flat[places].astype(np.float16),
        "baseline.features": features[columns].astype(np.int32),
        "baseline.starts": np.searchsorted(owners, np.arange(len(bias) + 1)).astype(np.int32),
        "baseline.bias": bias.astype(np.float32),
        "baseline.leaves": linear.classes_.astype(np.int32),
    }


def predict(model: LexClassifier, x: pd.DataFrame) -> NDArray[np.int32] | None:
    """Each row's column in `taxonomy_.leaves`, or None if the model has no baseline."""
    if "baseline" not in model._notes:
        return None
    keys = "weights", "features", "starts", "bias", "leaves"
    weights, features, starts, bias, leaves = (model._arrays[f"baseline.{key}"] for key in keys)
    slopes, found = None, []
    for start in range(0, len(x), _ROWS_AT_ONCE):
        matrix = _matrix(model, x.iloc[start : start + _ROWS_AT_ONCE])
        if slopes is None:
            parts = weights.astype(np.float32), features, starts
            slopes = sparse.csr_matrix(parts, (len(bias), matrix.shape[1])).T.tocsr()
        found.append(leaves[((matrix @ slopes).toarray() + bias).argmax(axis=1)])
    return np.concatenate(found)


def _best(
    matrix: sparse.csr_matrix,
    is_dense: NDArray[np.bool_],
    leaves: NDArray[Any],
    weights: NDArray[Any],
) -> tuple[Any, NDArray[np.float64]]:
    """A fitted model and the scale of its features. An SVM suits texts, but not always numbers."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    # The SVM wants rows of a fixed length, and numbers would drown the n-grams beside them.
    squares = np.asarray(matrix.power(2, dtype=float).mean(axis=0)).ravel()
    lengths = np.where(is_dense, squares[is_dense].sum() / 3, squares[~is_dense].sum())
    # One joint problem, loosely solved, is as accurate as one per class in a third of the time.
    svm = LinearSVC(multi_class="crammer_singer", tol=1.0, random_state=0)
    rivals = [(svm, 1 / np.sqrt(np.where(lengths > 0, lengths, 1)))]
    classes, enough = len(np.unique(leaves)), 4 * len(leaves) // 5
    is_full = 4 * matrix.nnz > np.prod(matrix.shape)
    is_cheap = classes * matrix.nnz <= (_SMALL_DENSE_WORK if is_full else _SMALL_WORK)
    if is_cheap and classes * len(squares) <= _SMALL_TABLE and len(np.unique(leaves[:enough])) > 1:
        scale = np.where(is_dense, 1, rivals[0][1])
        rivals += [(LogisticRegression(C=freedom), scale) for freedom in (0.3, 10)]

    def scaled(rows: slice, scale: NDArray[np.float64]) -> Any:
        part = matrix[rows] @ sparse.diags(scale)
        return part.toarray() if is_full else part

    def fitted(rows: slice, linear: Any, scale: NDArray[np.float64]) -> Any:
        return linear.fit(scaled(rows, scale), leaves[rows], weights[rows] / weights.mean())

    def merit(rival: tuple[Any, NDArray[np.float64]]) -> float:
        others = slice(enough, None)  # The rows are shuffled.
        return fitted(slice(enough), *rival).score(scaled(others, rival[1]), leaves[others])

    linear, scale = max(rivals, key=merit) if len(rivals) > 1 else rivals[0]
    return fitted(slice(None), linear, scale), scale


def _matrix(model: LexClassifier, x: pd.DataFrame) -> sparse.csr_matrix:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The model has already named the unreadable pictures.
        return sparse.csr_matrix(model._matrix(x))
