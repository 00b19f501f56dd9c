"""The integer program of Garcia et al.'s supplement, solved by HiGHS: a reference for `decode`.

It shares no code with the library. It keeps the supplement's five variables a node, and corrects
two misprints: a node and its parent need rᵢ + rₚ ≥ 1, and the objective is expanded afresh from the
loss, since the printed table of coefficients does not add up to it.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, sparse

from lexjax import Taxonomy

Floats = NDArray[np.float64]


class IntegerProgram:
    """The program for one tree and its costs. The variables are h, r, hᵢrₚ, hₚrᵢ and hᵢrᵢ."""

    def __init__(
        self, tax: Taxonomy, cost: ArrayLike, abstain_cost: ArrayLike | None, after_cost: ArrayLike
    ) -> None:
        # The root is node 0 and its own parent. It costs nothing, and its variables are all 1.
        place = {node: index for index, node in enumerate([(), *tax.nodes])}
        self._parents = parents = np.array([place[node[:-1]] for node in place])
        size = len(place)
        self._costs = [
            np.append(0.0, np.broadcast_to(0.0 if price is None else price, size - 1))
            for price in (cost, abstain_cost, after_cost)
        ]
        lower = np.zeros((5, size))
        lower[:, 0] = 1
        if abstain_cost is None:
            lower[1] = 1
        self._bounds = optimize.Bounds(lower.ravel(), 1)

        h, r, h_rp, hp_r, h_r = (
            sparse.eye_array(size, 5 * size, k=k * size).tocsr() for k in range(5)
        )
        rules = [(h_rp - h_r[parents], 0), (-r - r[parents], -1)]
        for product, a, b in [(h_rp, h, r[parents]), (hp_r, h[parents], r), (h_r, h, r)]:
            rules += [(product - a, 0), (product - b, 0), (a + b - product, 1)]
        self._constraints = optimize.LinearConstraint(
            sparse.vstack([left for left, _ in rules]).tocsc(),
            ub=np.repeat([right for _, right in rules], size),
        )

    def least_loss(self, scores: ArrayLike) -> float:
        """The least expected loss of any answer, for one row of scores."""
        objective, constant = self._objective(scores)
        result = optimize.milp(
            objective,
            integrality=1,
            bounds=self._bounds,
            constraints=self._constraints,
            options={"mip_rel_gap": 0},
        )
        if not result.success:
            raise FloatingPointError(f"HiGHS found no optimum: {result.message}")
        return float(result.fun + constant)

    def loss_of(self, h: ArrayLike, r: ArrayLike, scores: ArrayLike) -> float:
        """The expected loss of one answer, or infinity if it breaks a constraint."""
        h, r = np.append(1, h), np.append(1, r)
        variables = np.concatenate([h, r, h * r[self._parents], h[self._parents] * r, h * r])
        slacks = *self._bounds.residual(variables), *self._constraints.residual(variables)
        if min(slack.min() for slack in slacks) < 0:
            return np.inf
        objective, constant = self._objective(scores)
        return float(objective @ variables + constant)

    def _objective(self, scores: ArrayLike) -> tuple[Floats, float]:
        cost, abstain_cost, after_cost = self._costs
        y = np.append(1.0, scores)
        yp = y[self._parents]

        def to_parent(weights: Floats) -> Floats:
            return np.bincount(self._parents, weights, len(y)).astype(np.float64)

        # With rᵢrₚ = rᵢ + rₚ − 1, the loss's three terms at node i are
        #   claim (hᵢrᵢ + hᵢrₚ − hᵢ) + miss (hₚrᵢ + hₚrₚ − hₚ),
        #   (skip + skip_claimed hₚ)(1 − rᵢ)   and   (after + after_claimed hᵢ)(1 − rₚ).
        claim, miss = cost * (yp - 2 * y), cost * y
        skip, skip_claimed = abstain_cost * (1 - yp), abstain_cost * (2 * yp - 1)
        after, after_claimed = after_cost * y, after_cost * (1 - 2 * y)
        by_variable = [
            after_claimed - claim + to_parent(skip_claimed - miss),
            -skip - to_parent(after),
            claim - after_claimed,
            miss - skip_claimed,
            claim + to_parent(miss),
        ]
        return np.concatenate(by_variable), float(np.sum(skip + after))
