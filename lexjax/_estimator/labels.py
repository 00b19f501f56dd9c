"""What users pass as `y`, and what they get back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexjax._answers.predict import predict
from lexjax._estimator.inputs import row_numbers
from lexjax._estimator.network import padded
from lexjax._taxonomy.encoding import UNKNOWN, encode
from lexjax._taxonomy.hints import warn
from lexjax._taxonomy.paths import Path, clean_paths
from lexjax._taxonomy.tree import Taxonomy


class Labels:
    """A path per row, and the rows' numbers for messages."""

    def __init__(self, y: Any, sep: str | None, rows: int) -> None:
        if y is None:
            raise ValueError("LexClassifier requires y to be passed, but the target y is None.")
        if not hasattr(y, "__len__"):
            y = np.asarray(y) if hasattr(y, "__array__") else list(y)
        if len(y) != rows:
            raise ValueError(
                f"`X` has {rows:,} rows, but `y` has {len(y):,}. Pass one label a row."
            )
        self.numbers = row_numbers(y, rows)
        self.paths = list(clean_paths(y, sep, self.numbers))
        if sep is not None and all(list(map(type, path)) == [int] for path in self.paths):
            warn(
                f"`sep` is {sep!r}, but the labels are single numbers, so there is no tree. If "
                "cross_val_predict numbered them, use its default method, or loop over the folds."
            )

    def encoded(self, tax: Taxonomy, *, strict: bool) -> NDArray[np.int32]:
        """As `tax.encode`. Unless `strict`, a label off the tree is wrong from there on."""
        fix = "Correct them, or add them to it."
        return encode(self.paths, tax._columns, strict=strict, fix=fix, numbers=self.numbers)


def guesses(p: NDArray[np.float32], tax: Taxonomy, threshold: float) -> NDArray[np.int32]:
    """`lexjax.predict`, but a row of NaN stops at the root."""
    unread = np.isnan(p[:, :1])
    readable = padded(np.where(unread, np.float32(1 / p.shape[1]), p))
    return np.where(
        unread, UNKNOWN, np.asarray(predict(readable, tax, threshold=threshold))[: len(p)]
    )


def as_classes(paths: tuple[Path, ...], sep: str | None) -> NDArray[np.object_]:
    """A flat array of paths, or with `sep` of strings."""
    labels = paths if sep is None else [sep.join(map(str, path)) for path in paths]
    return np.fromiter(labels, object, len(paths))


def as_answers(guess: NDArray[np.int32], tax: Taxonomy, sep: str | None) -> NDArray[np.object_]:
    """Encoded answers as a column per level with "" where the path ends, or as joined strings."""
    distinct, rows = np.unique(guess, axis=0, return_inverse=True)
    paths = tuple(tax.decode(distinct))
    if sep is not None:
        return as_classes(paths, sep)[rows.ravel()]
    table = np.full((len(paths), tax.depth), "", object)
    for cells, path in zip(table, paths, strict=True):
        cells[: len(path)] = path
    return table[rows.ravel()]
