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

from lexjax._base import count
from lexjax._cli import linear

if TYPE_CHECKING:
    from lexjax._estimator.classifier import LexClassifier

_NON_ZEROS = 10**7  # Of features. Past that, the baseline gets a sample of the rows.
_ROWS_AT_ONCE = 8192
_ARRAYS = {
    "baseline.weights": np.float16,
    "baseline.features": np.int32,
    "baseline.starts": np.int32,
    "baseline.bias": np.float32,
    "baseline.leaves": np.int32,
}


def attach(
    model: LexClassifier, x: pd.DataFrame, paths: pd.Series, weights: NDArray[Any] | None
) -> None:
    """Train on the completely labelled rows, and store the result in `model`."""
    column_of = {leaf: column for column, leaf in enumerate(model.taxonomy_.leaves)}
    leaves = np.array([column_of.get(path, -1) for path in paths], int)
    weights = np.ones(len(leaves)) if weights is None else weights
    usable = np.random.default_rng(0).permutation(np.flatnonzero((leaves >= 0) & (weights > 0)))
    if len(np.unique(leaves[usable])) < 2:
        return
    probe = _matrix(model, x.iloc[usable[:200]])
    rows = usable[: _NON_ZEROS * probe.shape[0] // max(probe.nnz, 1)]
    if not (matrix := _matrix(model, x.iloc[rows])).nnz:
        return
    flat = linear.fit(matrix, leaves[rows], weights[rows], model._features.size(is_sparse=False))
    parts = flat.slopes.data, flat.slopes.indices, flat.slopes.indptr, flat.bias, flat.classes
    model._notes["baseline"] = {"kind": flat.kind, "rows": flat.rows, "of": len(usable)}
    for (name, dtype), part in zip(_ARRAYS.items(), parts, strict=True):
        model._arrays[name] = part.astype(dtype)


def predict(model: LexClassifier, x: pd.DataFrame) -> NDArray[np.int32] | None:
    """Each row's column in `taxonomy_.leaves`, or None if the model has no baseline."""
    if (notes := model._notes.get("baseline")) is None:
        return None
    weights, features, starts, bias, leaves = (model._arrays[name] for name in _ARRAYS)
    shape = len(bias), _matrix(model, x.iloc[:1]).shape[1]
    slopes = sparse.csr_matrix((weights.astype(np.float32), features, starts), shape)
    flat = linear.Linear(notes["kind"], notes["rows"], slopes, bias, leaves)
    pieces = (x.iloc[i : i + _ROWS_AT_ONCE] for i in range(0, len(x), _ROWS_AT_ONCE))
    return np.concatenate([flat.predict(_matrix(model, piece)) for piece in pieces])


def describe(model: LexClassifier) -> str:
    """A sentence on what the baseline is, or why there is none."""
    if (notes := model._notes.get("baseline")) is None:
        if model._notes:
            return "There is no flat linear baseline, since training had rows for only one leaf."
        return "A model saved from Python has no flat linear baseline; lexjax fit stores one."
    seen = count(notes["of"], "training row")
    if notes["rows"] < notes["of"]:
        seen = f"a sample of {notes['rows']:,} of the {seen}"
    doubt = " With more time, a linear model may do better." * is_cut_short(model)
    return f"The flat linear baseline is {notes['kind']} on the same features of {seen}.{doubt}"


def is_cut_short(model: LexClassifier) -> bool:
    """Whether the baseline was simplified, or saw only a sample, to bound its cost."""
    notes = model._notes.get("baseline")
    return notes is not None and (notes["rows"] < notes["of"] or "mean" in notes["kind"])


def _matrix(model: LexClassifier, x: pd.DataFrame) -> sparse.csr_matrix:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The model has already named the unreadable pictures.
        return sparse.csr_matrix(model._matrix(x))
