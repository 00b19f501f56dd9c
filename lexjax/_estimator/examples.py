"""The arguments of `fit` as encoded rows, with a count and a reason for each that is left out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexjax._base import warn
from lexjax._estimator.embeddings import EncoderOptions
from lexjax._estimator.features import FeatureEncoder
from lexjax._estimator.fitting import Rows
from lexjax._estimator.inputs import Table, as_table
from lexjax._estimator.labels import Labels
from lexjax._taxonomy import UNKNOWN

_SHOWN = 5


def labelled_table(x: Any, y: Any, sep: str | None) -> tuple[Table, Labels]:
    """The rows and their labels, after checking that there are some."""
    table = as_table(x)
    if not table.shape[0]:
        raise ValueError("`X` has no rows. Pass at least one labelled row.")
    if not table.shape[1]:
        raise ValueError(
            f"`X` has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table, Labels(y, sep, table.shape[0])


def checked_weights(sample_weight: Any, rows: int) -> NDArray[np.float32]:
    """A weight per row, the largest being 1."""
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (rows,):
        raise ValueError(
            f"`sample_weight` has shape {list(weights.shape)}. "
            f"Pass one for each of the {rows:,} rows."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("The sample weights must be finite and at least 0, and not all zero.")
    return (weights / weights.max()).astype(np.float32)


def usable_rows(
    encoder: FeatureEncoder,
    options: EncoderOptions,
    table: Table,
    labels: Labels,
    y: NDArray[np.int32],
    weights: NDArray[np.float32],
) -> tuple[Rows, NDArray[np.intp]]:
    """All rows, and the positions of those that have a label, a weight and readable images."""
    features, problems = encoder(table, options)
    warn_of_unreadable(problems, len(y), "are left out")
    usable = labelled_rows(labels, y) & (weights > 0)
    usable[list(problems)] = False
    if not usable.any():
        raise ValueError("No row has both a label and usable features. Pass some that do.")
    return Rows(features, y, weights), np.flatnonzero(usable)


def labelled_rows(labels: Labels, y: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Which rows have a label, with a warning that counts the others."""
    labelled = y[:, 0] != UNKNOWN
    if not labelled.all():
        warn(
            f"{np.sum(~labelled):,} of {len(y):,} rows have no label, first row "
            f"{labels.numbers[np.argmin(labelled)]}, and are left out."
        )
    return labelled


def warn_of_unreadable(problems: dict[int, str], rows: int, outcome: str) -> None:
    """Name and count the rows whose image cannot be read."""
    if problems:
        named = "; ".join(list(problems.values())[:_SHOWN])
        more = f"; and {len(problems) - _SHOWN:,} more" if len(problems) > _SHOWN else ""
        warn(f"{len(problems):,} of {rows:,} images cannot be read, and {outcome}: {named}{more}.")
