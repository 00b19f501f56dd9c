"""What users pass as `y`, and what they get back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._answers.predict import predict
from lexjax._base import warn
from lexjax._estimator.inputs import row_numbers
from lexjax._estimator.network import padded
from lexjax._taxonomy import UNKNOWN, Path, ShortLabels, Taxonomy, clean_paths, encode


class Labels:
    """A path per row, and the rows' numbers for messages."""

    def __init__(self, y: Any, sep: str | None, rows: int) -> None:
        y = _as_rows(y)
        if len(y) != rows:
            raise ValueError(
                f"`X` has {rows:,} rows, but `y` has {len(y):,}. Pass one label a row."
            )
        self.sep, self.numbers = sep, row_numbers(y, rows)
        self.paths = list(clean_paths(y, sep, self.numbers))
        self._are_strings = not isinstance(y, pd.DataFrame) and isinstance(next(iter(y)), str)

    def tree(self, given: Taxonomy | None, short_labels: ShortLabels) -> Taxonomy:
        """The tree to train on. Warns of labels that look like a mistake."""
        if doubt := self._doubt(set(self.paths)):
            warn(doubt)
        if given is None:
            return Taxonomy.from_paths(self.paths, short_labels=short_labels)
        if short_labels == "unknown":
            return given
        used = given.decode(np.unique(self.encoded(given, strict=True), axis=0))
        return Taxonomy.from_paths([*given.leaves, *used], short_labels=short_labels)

    def encoded(self, tax: Taxonomy, *, strict: bool) -> NDArray[np.int32]:
        """As `tax.encode`. Unless `strict`, a label off the tree is wrong from there on."""
        paths = self.paths
        if self.sep is not None:  # In a string, an integer of the tree is its digits.
            spelt: dict[Path, Path] = {tuple(map(str, node)): node for node in tax.nodes}
            paths = [spelt.get(path, path) for path in paths]
        fix = "Correct them, or add them to it."
        return encode(paths, tax._columns, strict=strict, fix=fix, numbers=self.numbers)

    def _doubt(self, paths: set[Path]) -> str | None:
        if self.sep is not None and all(list(map(type, path)) == [int] for path in paths):
            return (
                f"`sep` is {self.sep!r}, but the labels are single numbers, so there is no tree. "
                "If cross_val_predict numbered them, use its default method, or loop over folds."
            )
        if self.sep is not None and any(self.sep in str(name) for path in paths for name in path):
            return f"Some names hold {self.sep!r}, so answers will be ambiguous. Use another `sep`."
        if self.sep is None and self._are_strings:
            for mark in (">", "/", "|", "::"):
                if 2 * sum(mark in str(path) for path in paths) > len(paths):
                    return f"Most labels hold {mark!r}. If it parts the levels, pass sep={mark!r}."
        if all(path[2:] and set(path) == {0, 1} and path.count(1) == 1 for path in paths):
            return "`y` looks one-hot, but each column is read as a level. Pass the classes' names."
        return None


def _as_rows(y: Any) -> Any:
    if y is None:
        raise ValueError("LexClassifier requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise TypeError("`y` is sparse. Pass paths; for rows on several, use lexjax.abstention.")
    if isinstance(y, Mapping):
        return pd.DataFrame(dict(y))
    if hasattr(y, "to_pandas"):
        return y.to_pandas()
    return y if hasattr(y, "__len__") else np.asarray(y) if hasattr(y, "__array__") else list(y)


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
