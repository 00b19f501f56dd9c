"""Platt's scaling: a rising line from scores to logits that mean what they say."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

_MOST_SCORES = 1_000_000
_PULL = 10.0  # Towards the line that is expected, which a few rows with no mistake would not hold.


class Scaling(NamedTuple):
    """logit = slope × score + offset."""

    slope: float
    offset: float

    def __call__(self, scores: NDArray[Any]) -> NDArray[Any]:
        return self.slope * scores + self.offset

    def fitted(self, scores: NDArray[Any], truths: NDArray[Any]) -> "Scaling":
        """The line near this one under which these truths, of 1 and 0, are likeliest."""
        sample = np.random.default_rng(0).permutation(len(scores))[:_MOST_SCORES]
        scores, truths = scores[sample].astype(float), truths[sample]

        def loss(line: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            logits, change = Scaling(*line)(scores), (line - self) / self.slope
            value = np.sum(np.logaddexp(0, logits) - truths * logits) + _PULL / 2 * change @ change
            errors = expit(logits) - truths
            return value, np.array([errors @ scores, errors.sum()]) + _PULL * change / self.slope

        bounds = (self.slope / 4, self.slope * 4), (None, None)
        return Scaling(*minimize(loss, self, jac=True, bounds=bounds).x.tolist())
