"""The integer program of Garcia et al.'s supplement, solved by HiGHS: a reference for `decode`.

It shares no code with the library. It keeps the supplement's five variables a node, and corrects
two misprints: a node and its parent need rᵢ + rₚ ≥ 1, and the objective is expanded afresh from the
loss, since the printed table of coefficients does not add up to it.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, sparse

from lexjax import Taxonomy


class IntegerProgram:
    """The constraints of one tree, built once. The variables are h, r, hᵢrₚ, hₚrᵢ and hᵢrᵢ."""

    def __init__(self, tax: Taxonomy) -> None:
        # The root is node 0, and its own parent. Its variables are fixed at 1.
        place = {node: index for index, node in enumerate([(), *tax.nodes])}
        self._parents = np.array([place[node[:-1]] for node in place])
        size = len(place)
        h, r, h_rp, hp_r, h_r = (
            sparse.eye_array(size, 5 * size, k=k * size).tocsr() for k in range(5)
        )
        hp, rp, hp_rp = h[self._parents], r[self._parents], h_r[self._parents]
        rules = [(h_rp - hp_rp, 0), (-r - rp, -1)]
        for product, a, b in [(h_rp, h, rp), (hp_r, hp, r), (h_r, h, r)]:
            rules += [(product - a, 0), (product - b, 0), (a + b - product, 1)]
        self._constraints = optimize.LinearConstraint(
            sparse.vstack([left for left, _ in rules]).tocsc(),
            ub=np.repeat([right for _, right in rules], size),
        )

    def solve(
        self,
        scores: ArrayLike,
        cost: ArrayLike,
        abstain_cost: ArrayLike | None,
        after_cost: ArrayLike,
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], float]:
        """For one row of scores: h, r and their expected loss."""
        size = len(self._parents)
        c, a, after = (
            np.append(0.0, np.broadcast_to(0.0 if price is None else price, size - 1))
            for price in (cost, abstain_cost, after_cost)
        )
        y = np.append(1.0, scores)
        yp = y[self._parents]

        def to_parent(weights: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.bincount(self._parents, weights, size)

        # With rᵢrₚ = rᵢ + rₚ − 1, the first term of the loss is
        # c (yₚ − 2y)(hᵢrᵢ + hᵢrₚ − hᵢ) + c y (hₚrᵢ + hₚrₚ − hₚ).
        claim, miss, flip = c * (yp - 2 * y), c * y, after * (1 - 2 * y)
        objective = np.concatenate(
            [
                flip - claim + to_parent(a * (2 * yp - 1) - miss),
                -a * (1 - yp) - to_parent(after * y),
                claim - flip,
                miss - a * (2 * yp - 1),
                claim + to_parent(miss),
            ]
        )
        constant = np.sum(a * (1 - yp) + after * y)

        lower = np.zeros((5, size))
        lower[:, 0] = 1
        if abstain_cost is None:
            lower[1] = 1
        result = optimize.milp(
            objective,
            integrality=1,
            bounds=optimize.Bounds(lower.ravel(), 1),
            constraints=self._constraints,
            options={"mip_rel_gap": 0},
        )
        if not result.success:
            raise FloatingPointError(f"HiGHS found no optimum: {result.message}")
        h, r = result.x.round().astype(np.int64).reshape(5, size)[:2, 1:]
        return h * r, r, float(result.fun + constant)
