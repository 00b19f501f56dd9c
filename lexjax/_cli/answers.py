"""The path that a model chooses for each row, and how sure it is of each step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexjax._answers.predict import chosen_paths
from lexjax._estimator.network import padded
from lexjax._taxonomy import UNKNOWN, Taxonomy


class Answers(NamedTuple):
    """Both are `[rows, depth]`. The confidence is NaN for a row whose picture was unreadable."""

    path: NDArray[np.int32]
    confidence: NDArray[np.float32]

    @classmethod
    def of(cls, pieces: Iterable[NDArray[Any]], tax: Taxonomy) -> Answers:
        """From leaf probabilities that come in pieces."""
        found = [(np.empty((0, tax.depth), np.int32), np.empty((0, tax.depth), np.float32))]
        for p in pieces:
            path, confidence = chosen_paths(padded(p), tax, "lexicographic")
            found.append((np.asarray(path)[: len(p)], np.asarray(confidence)[: len(p)]))
        return cls(*map(np.concatenate, zip(*found, strict=True)))

    @property
    def unreadable(self) -> NDArray[np.bool_]:
        """The rows that have no answer at all."""
        return np.isnan(self.confidence[:, 0])

    def guess(self, threshold: float = 0.0) -> NDArray[np.int32]:
        """As `lexjax.predict`."""
        sure = self.confidence >= self.confidence.dtype.type(threshold)
        return np.where(sure, self.path, np.int32(UNKNOWN))


def level_names(labels: list[str], depth: int) -> list[str]:
    """The names of the label columns if there is one for each level, and else numbers."""
    return labels if len(labels) == depth else [f"level_{i}" for i in range(1, depth + 1)]
