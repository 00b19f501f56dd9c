"""What a model says of some rows, and the thresholds at which it stops."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexjax._answers import (
    conformal_threshold,
    contradictions,
    lexicographic_paths,
    likeliest_leaves,
)
from lexjax._base import Option
from lexjax._features import Features, checked
from lexjax._taxonomy import UNKNOWN, Path, Taxonomy

Source = Literal["held-out", "validation", "calibrate"]


class Answers(NamedTuple):
    """All that is kept of the rows' probabilities, which for a large tree would fill the memory.

    Attributes:
        path: The complete path of `lexjax.predict`, `[rows, depth]`.
        confidence: The probability of each node on it; NaN if the row gets no answer.
        top: The likeliest leaves, `[rows, top]`.
        chances: Their probabilities.
        blank, unseen: Those of the rows' `Features`.
        flat: The baseline's leaf for each row, if it was asked for.
    """

    path: NDArray[np.int32]
    confidence: NDArray[np.float32]
    top: NDArray[np.int32]
    chances: NDArray[np.float32]
    blank: NDArray[np.bool_]
    unseen: NDArray[np.bool_]
    flat: NDArray[np.intp] | None = None

    @classmethod
    def of(
        cls, p: NDArray[np.float32], tax: Taxonomy, top: int = 1, features: Features | None = None
    ) -> Answers:
        """From leaf probabilities, and the `features` that they came from."""
        if features is None:
            blank, unseen = np.zeros(len(p), bool), np.zeros((len(p), 0), bool)
        else:
            blank, unseen = features.blank, features.unseen
        return cls(*lexicographic_paths(p, tax), *likeliest_leaves(p, top), blank, unseen)

    @classmethod
    def joined(cls, pieces: Iterable[Answers]) -> Answers:
        """The rows of one piece after another."""
        first, *others = pieces
        if not others:
            return first
        fields: list[Any] = list(zip(first, *others, strict=True))
        return cls._make(None if parts[0] is None else np.concatenate(parts) for parts in fields)

    @property
    def withheld(self) -> NDArray[np.bool_]:
        """The rows that get no answer, whatever the threshold."""
        return np.isnan(self.confidence[:, 0])

    @property
    def why_withheld(self) -> dict[str, int]:
        """For what such rows have, in words, how many they are."""
        return {
            "no readable picture": int((self.withheld & ~self.blank).sum()),
            "nothing that the model knows": int(self.blank.sum()),
        }

    def guess(self, threshold: float = 0.0) -> NDArray[np.int32]:
        """The paths, cut before their first node that is less likely than `threshold`."""
        return np.where(self.confidence >= np.float32(threshold), self.path, np.int32(UNKNOWN))


def distinct_nodes(guess: NDArray[np.int32], tax: Taxonomy) -> tuple[list[Path], NDArray[np.intp]]:
    """The nodes at which the rows of `Answers.guess` end, and each row's place among them."""
    places: dict[tuple[int, ...], int] = {}
    rows = [places.setdefault(row, len(places)) for row in map(tuple, guess.tolist())]
    depths = [(row, len(row) - row.count(UNKNOWN)) for row in places]
    nodes = [tax.levels[depth - 1][row[depth - 1]] if depth else () for row, depth in depths]
    return nodes, np.array(rows, np.intp)


@dataclasses.dataclass(frozen=True)
class Calibration:
    """The scores of `lexjax.calibrate`, which serve any `max_error` later, and their source."""

    scores: NDArray[np.float32]
    surest: float
    source: Source

    def __post_init__(self) -> None:
        checked("scores", self.scores, (self.scores.size,))

    @classmethod
    def fit(cls, answers: Answers, y: NDArray[np.int32], source: Source) -> Calibration:
        """Partial labels and rows with no answer are left out."""
        usable = (y != UNKNOWN).all(axis=1) & ~answers.withheld
        confidence, wrong = answers.confidence[usable], contradictions(y, answers.path)[usable]
        scores = np.max(confidence, axis=1, where=wrong, initial=-1)
        return cls(np.sort(scores), float(confidence.max(initial=0)), source)

    @property
    def rows(self) -> int:
        """The number of rows that count."""
        return len(self.scores)

    def threshold(self, max_error: float | None) -> float:
        """Where answers must stop to keep within `max_error`; with None they never do."""
        if max_error is None:
            return 0.0
        fix = "Use ", Option("calibrate"), " with more labelled rows that were not trained on"
        return conformal_threshold(self.scores, self.surest, max_error, *fix)
