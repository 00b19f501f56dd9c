"""What a fitted model keeps of its calibration rows, to meet any `max_error` later."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lexjax._answers.calibration import conformal_threshold, path_scores
from lexjax._estimator.network import padded
from lexjax._taxonomy import UNKNOWN, Taxonomy

Source = Literal["held-out", "validation", "calibrate"]


@dataclasses.dataclass(frozen=True)
class Calibration:
    """The scores of `lexjax.calibrate`, the largest probability among them, and their source."""

    scores: NDArray[np.float32]
    surest: float
    source: Source

    @classmethod
    def fit(
        cls, batches: Iterable[tuple[NDArray, NDArray]], tax: Taxonomy, source: Source
    ) -> Calibration:
        """From batches of probabilities and labels. Partial labels and NaN rows are left out."""
        scores, surest = [np.zeros(0, np.float32)], 0.0
        for p, y in batches:
            usable = (y != UNKNOWN).all(axis=1) & np.isfinite(p[:, 0])
            if usable.any():
                p, y = padded(p[usable]), padded(y[usable])
                confidence, batch_scores = path_scores(p, y, tax, "lexicographic")
                scores.append(batch_scores[: usable.sum()])
                surest = max(surest, float(confidence.max()))
        return cls(np.sort(np.concatenate(scores)), surest, source)

    @property
    def rows(self) -> int:
        """The number of rows that count."""
        return len(self.scores)

    def threshold(self, max_error: float) -> float:
        """The threshold for `lexjax.predict`."""
        fix = "Use `calibrate` with more labelled rows that were not trained on"
        return conformal_threshold(self.scores, self.surest, max_error, fix)
