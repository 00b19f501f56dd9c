"""How much each part of a network on a tree counts, as held-out rows decide.

A leaf's logit is a weighted sum of terms: what each head says of the leaf's path, and then some
linear functions of the sparse features. So the mix folds into the weights, and costs nothing when
predicting. It also calibrates, as a temperature would.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize

from lexjax._answers import gelu, linear
from lexjax._models.forward import Params, Weights, scaled_heads, shared_features
from lexjax._models.member import Rows
from lexjax._models.outputs import Paths, softmax, sum_downward
from lexjax._models.sparse_linear import table_product

# The usual share of a term, how far other data move it, and its least.
_HEAD_ALONE, _HEAD = (1.0, 0.1, 0.1), (0.7, 0.1, 0.1)
_LINEAR_TERMS = (0.35, 0.2, 0.0), (1.0, 1.5, 0.0), (0.7, 1.0, 0.0)
_COMMON_SPREAD = 0.5  # Of all shares together, which is a change of temperature.
_RIVALS = 32  # So many leaves of a row are the likeliest, and as many stand for all the others.

# For some leaves of each row: the terms of their logits, the log of how many leaves each stands
# for, and whether the label allows it.
Terms = tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.bool_]]


class Parts(NamedTuple):
    """A network, and the matrices `[features, nodes]` that are mixed with it.

    Attributes:
        table_rows: Each sparse feature's row in the network's table.
        linear: The learnt weights, the leaves' mean rows and the leaves' titles; or none.
    """

    params: Params
    table_rows: NDArray[np.int32]
    linear: list[sparse.csr_matrix]


def usual_shares(parts: Parts) -> NDArray[np.float64]:
    """The shares where no rows are held out."""
    return _prior(parts)[0]


def fit_shares(parts: Parts, rows: Rows, outputs: Paths) -> tuple[NDArray[np.float64], float]:
    """The likeliest shares, and the mean loss of the rows under them."""
    usual, size = usual_shares(parts), outputs.rows_at_once
    pieces = [
        _rivals(parts, rows.take(slice(start, start + size)), outputs, usual)
        for start in range(0, len(rows.y), size)
    ]
    whole: Any = tuple(map(np.concatenate, zip(*pieces, strict=True)))
    return likeliest(whole, rows.weights, _prior(parts))


def likeliest(
    of_rows: Terms, weights: NDArray[np.float32], prior: NDArray[np.float64]
) -> tuple[NDArray[np.float64], float]:
    """The terms' shares, and the mean loss of the rows under them.

    The `prior` has each term's usual share, how far other data move it, and its least.
    """
    (terms, boosts, allowed), (usual, spread, least) = of_rows, prior
    weights = weights / weights.sum()
    # Without the prior, a few rows with no mistake would drive the shares without end.
    covariance = np.diag(spread**2) + np.outer(usual, usual) * _COMMON_SPREAD**2
    precision = np.linalg.inv(covariance) / len(weights)

    def loss(shares: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = terms @ shares.astype(np.float32) + boosts
        every: Any = softmax(logits), softmax(np.where(allowed, logits, -np.inf))
        (p, total), (q, agreeing) = every
        slopes = (p - q) * weights[:, None]
        return float(weights @ (total - agreeing)), np.einsum("rl,rlt->t", slopes, terms)

    def penalised(steps: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        change = steps * units
        (value, slope), pull = loss(usual + change), precision @ change
        return value + pull @ change / 2, (slope + pull) * units

    units = np.sqrt(covariance.diagonal())
    bounds = [(low, None) for low in (least - usual) / units]
    best = minimize(
        penalised, 0 * usual, jac=True, bounds=bounds, options={"ftol": 1e-7, "gtol": 5e-4}
    )
    shares = usual + best.x * units
    return shares, loss(shares)[0]


def mixed(parts: Parts, shares: NDArray[np.float64]) -> Weights:
    """The network with its heads scaled, and one matrix for all linear terms."""
    heads, factors = parts.params["heads"], shares.astype(np.float32)
    scaled = scaled_heads(heads, factors[: len(heads)])
    terms = [m * factor for m, factor in zip(parts.linear, factors[len(heads) :], strict=True)]
    direct = sum(terms[1:], terms[0]) if terms else None
    return Weights(parts.params | {"heads": scaled}, parts.table_rows, direct)


def leaves_only(matrix: sparse.csr_matrix, outputs: Paths) -> sparse.csr_matrix:
    """`[features, nodes]`, without the entries of the coarser levels."""
    matrix = matrix.copy()
    matrix.data[matrix.indices < outputs.level_starts[-2]] = 0
    matrix.eliminate_zeros()
    return matrix


def _prior(parts: Parts) -> NDArray[np.float64]:
    heads = [_HEAD if parts.linear else _HEAD_ALONE] * len(parts.params["heads"])
    return np.array([*heads, *_LINEAR_TERMS[: len(parts.linear)]]).T


def rival_leaves(
    logits: Callable[[], NDArray[np.float32]], y: NDArray[np.int32], outputs: Paths
) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.bool_]]:
    """Some leaves for each row, and the last two of their `Terms`."""
    first, end = outputs.spans(y)[:, -1].T[..., None]
    size = len(outputs.nodes)
    leaves, boosts = np.tile(np.arange(size), (len(y), 1)), np.zeros(size, np.float32)
    if size > 2 * _RIVALS:
        own = logits()
        best = np.where((first <= leaves) & (leaves < end), own, -np.inf).argmax(axis=1)
        own[np.arange(len(y)), best] = np.inf
        spread = np.linspace(_RIVALS, size - 1, _RIVALS).astype(int)
        leaves = np.argpartition(-own, _RIVALS, axis=1)[:, np.r_[:_RIVALS, spread]]
        boosts = np.array([0, np.log(size / _RIVALS - 1)], np.float32).repeat(_RIVALS)
    return leaves, np.broadcast_to(boosts, leaves.shape), (first <= leaves) & (leaves < end)


def _rivals(parts: Parts, rows: Rows, outputs: Paths, shares: NDArray[np.float64]) -> Terms:
    x, tax = rows.features, outputs.hierarchy
    looked_up = table_product(x.sparse, parts.params["table"], parts.table_rows)
    z = gelu(shared_features(parts.params, x.dense, looked_up))
    own = [linear(head, z) for head in parts.params["heads"]]
    others = [sum_downward((x.sparse @ matrix).toarray(), tax.parents) for matrix in parts.linear]

    def logits() -> NDArray[np.float32]:
        sums = sum_downward(np.hstack(own), tax.parents) * np.float32(shares[0])
        for term, share in zip(others, shares[tax.depth :], strict=True):
            sums += np.float32(share) * term
        return sums

    leaves, boosts, allowed = rival_leaves(logits, rows.y, outputs)
    terms, columns = [np.take_along_axis(term, leaves, 1) for term in others], leaves.astype("i4")
    for level, parents in zip(own[::-1], tax.parents[::-1], strict=True):
        terms.insert(0, np.take_along_axis(level, columns, 1))
        columns = parents[columns]
    return np.stack(terms, axis=2), boosts, allowed
