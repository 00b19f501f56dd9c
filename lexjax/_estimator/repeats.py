"""Rows that a model has already seen in training, and which therefore flatter it."""

import dataclasses
import zlib
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lexjax._base import Option, warn
from lexjax._features import Features

Fingerprints = NDArray[np.uint32]

_ROWS_AT_ONCE = 4096
_TOLERATED_REPEATS = 0.01
_KEPT, _LARGEST = 2**15, 2**32 - 1
_TOLERATED_EXCESS, _NEARLY_ALL = 0.1, 0.95


def fingerprints(features: Features) -> Fingerprints:
    """A hash of each row's features. Model files hold them, so it must stay as it is."""
    # A product with a random vector stands for a sparse row, whatever the order of its entries.
    # NumPy keeps the numbers of RandomState from one version to the next, unlike a Generator's.
    direction = np.random.RandomState(0).random_sample(features.sparse.shape[1])
    # In pieces, since SciPy first copies the entries to float64.
    sums = np.concatenate([piece.sparse @ direction for _, piece in features.pieces(_ROWS_AT_ONCE)])
    rows = zip(features.dense, sums.round(10), strict=True)
    return np.array([zlib.crc32(dense.tobytes() + sum_.tobytes()) for dense, sum_ in rows], "u4")


def warn_of_repeats(
    training: Fingerprints, held_out: Fingerprints, promise: str = "max_error"
) -> None:
    """Warn if many held-out rows have the very features of a training row."""
    repeats = np.isin(held_out, training).sum()
    if repeats > max(_TOLERATED_REPEATS * len(held_out), 1):
        warn(
            f"{repeats:,} of the {len(held_out):,} held-out rows repeat a training row. Unless new "
            "rows will repeat as often, the held-out figures and ",
            Option(promise),
            " are too optimistic. Drop the repeats, or keep each item's rows together with ",
            Option("groups"),
            ".",
        )


@dataclasses.dataclass(frozen=True)
class Seen:
    """The training rows' `fingerprints`: of many rows, a sample of those `up_to` some value.

    Attributes:
        repeating: The share of training rows that have a twin, and so that to expect of new ones.
    """

    fingerprints: Fingerprints
    up_to: int
    repeating: float

    @classmethod
    def of(cls, rows: Fingerprints) -> Self:
        """From the fingerprints of all training rows."""
        distinct, counts = np.unique(rows, return_counts=True)
        up_to = int(distinct[_KEPT - 1]) if len(distinct) > _KEPT else _LARGEST
        return cls(distinct[:_KEPT], up_to, float(counts[counts > 1].sum() / max(len(rows), 1)))

    def doubt(self, rows: Fingerprints) -> str:
        """A warning's words if more of these rows were trained on than by chance, and else ""."""
        known = np.isin(rows[rows <= self.up_to], self.fingerprints)
        if known.sum() > 1 and known.mean() > min(self.repeating + _TOLERATED_EXCESS, _NEARLY_ALL):
            share = f"{known.sum():,}" if len(known) == len(rows) else f"About {known.mean():.0%}"
            return (
                f"{share} of these {len(rows):,} rows were in the training data, so the model "
                "looks better on them than it will on new rows. Use rows that it has never seen."
            )
        return ""
