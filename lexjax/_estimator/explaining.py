"""What spoke for each answer, and what for its runner-up.

The margin is log p(answer) − log p(runner-up), for their nodes at the level where they part. Each
feature gets its integrated gradient: its value, times the margin's mean derivative on the way from
a row of zeros (Sundararajan et al., "Axiomatic Attribution for Deep Networks", 2017). At the row
itself, the derivative of a feature that has settled the matter may be next to nothing.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._estimator.answers import Answers
from lexjax._estimator.fitted import Fitted, answers_of
from lexjax._features import Features, as_data, evidence_of
from lexjax._models import Network, feature_slopes

_STEPS = 6
_TYPES = {"row": int, "column": object, "evidence": str, "weight": float}


def explain(fitted: Fitted, x: Any) -> pd.DataFrame:
    """`LexClassifier.explain`."""
    x, pieces = as_data(x), []
    for place, features in fitted.read(x):
        answers = answers_of({"network": fitted.network}, features, fitted.tax, 2)
        rows = x[place] if sparse.issparse(x) else x.iloc[place]
        piece = _explained(fitted, rows, features, answers)
        pieces.append(piece.assign(row=piece["row"] + place.start))
    found = pd.concat(pieces, ignore_index=True)
    return found.sort_values(["row", "weight"], ascending=[True, False], ignore_index=True)


def _explained(fitted: Fitted, x: Any, features: Features, answers: Answers) -> pd.DataFrame:
    tax, own = fitted.tax, answers.path[:, -1]
    # The answer goes down the tree a level at a time, so it need not be the likeliest leaf.
    rival = np.where(answers.top[:, 0] == own, answers.top[:, -1], answers.top[:, 0])
    paths = tax.encode(tax.leaves)
    level = (paths[own] != paths[rival]).argmax(axis=1)
    nodes = paths.T[level]
    sides = [nodes == paths[leaf, level][:, None] for leaf in (own, rival)]

    weights = integrated_gradients(fitted.network, features, *sides)
    found = pd.DataFrame(
        evidence_of(fitted.encoder, x, *weights), columns=list(_TYPES), dtype=object
    )
    found = found.astype(_TYPES)
    has_contest = ~answers.withheld & (own != rival)
    found = found[has_contest[found["row"]] & (found["weight"] != 0)]
    rows, leaves = found["row"].to_numpy(), np.fromiter(tax.leaves, object)
    return found.assign(
        answer=leaves[own[rows]], runner_up=leaves[rival[rows]], level=level[rows] + 1
    )


def integrated_gradients(
    network: Network, features: Features, ours: NDArray[np.bool_], theirs: NDArray[np.bool_]
) -> tuple[NDArray[np.floating], sparse.csr_matrix]:
    """Each dense and each sparse feature's part in the margin of one set of leaves over another."""
    dense, entries = np.zeros(features.dense.shape), features.sparse.copy()
    entries.data[:] = 0
    points, shares = np.polynomial.legendre.leggauss(_STEPS)
    for scale, share in zip(((points + 1) / 2).tolist(), (shares / 2).tolist(), strict=True):
        on_the_way = features._replace(dense=features.dense * scale, sparse=features.sparse * scale)
        logits = network.logits(on_the_way)
        by_logit = _softmax_among(logits, ours) - _softmax_among(logits, theirs)
        by_dense, by_entry = feature_slopes(network, on_the_way, by_logit)
        dense += share * by_dense * features.dense
        entries.data += share * by_entry * features.sparse.data
    return dense, entries


def _softmax_among(logits: NDArray[np.float32], leaves: NDArray[np.bool_]) -> NDArray[Any]:
    """The derivative of their log-sum-exp."""
    logits = np.where(leaves, logits, -np.inf)
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
