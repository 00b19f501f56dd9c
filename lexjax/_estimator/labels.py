"""What users pass as `y`, and what they get back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._base import Option, warn
from lexjax._features import Data, as_data, row_numbers
from lexjax._taxonomy import (
    Path,
    ShortLabels,
    Taxonomy,
    clean_paths,
    encode,
    respelt,
    warn_of_unsplit,
)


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
        self._warn_of_doubts(set(self.paths))
        if given is None:
            return Taxonomy.from_paths(self.paths, short_labels=short_labels)
        if short_labels == "unknown":
            return given
        used = given.decode(np.unique(self.encoded(given, strict=True), axis=0))
        return Taxonomy.from_paths([*given.leaves, *used], short_labels=short_labels)

    def encoded(self, tax: Taxonomy, *, strict: bool) -> NDArray[np.int32]:
        """As `tax.encode`. Unless `strict`, a label off the tree is wrong from there on."""
        # In a string, an integer of the tree is its digits.
        paths = self.paths if self.sep is None else respelt(self.paths, tax.leaves)
        fix = "Correct them, or add them to it."
        return encode(paths, tax, strict=strict, fix=fix, numbers=self.numbers)

    def given(self) -> NDArray[np.bool_]:
        """Which rows have a label, with a warning that counts the others."""
        labelled = np.array(list(map(bool, self.paths)))
        if not labelled.all():
            warn(
                f"{np.sum(~labelled):,} of {len(labelled):,} rows have no label, first row "
                f"{self.numbers[np.argmin(labelled)]}, and are left out."
            )
        return labelled

    def _warn_of_doubts(self, paths: set[Path]) -> None:
        sep = Option("sep")
        if self.sep is None:
            if self._are_strings:
                warn_of_unsplit(paths, None)
        elif all(list(map(type, path)) == [int] for path in paths):
            warn(
                sep,
                f" is {self.sep!r}, but the labels are single numbers, so there is no tree. "
                "If cross_val_predict numbered them, use its default method, or loop over folds.",
            )
        elif any(self.sep in str(name) for path in paths for name in path):
            warn(
                f"Some names hold {self.sep!r}, so answers will be ambiguous. Use another ",
                sep,
                ".",
            )
        if all(path[2:] and set(path) == {0, 1} and path.count(1) == 1 for path in paths):
            warn(
                Option("y"),
                " looks one-hot, but each column is read as a level. Pass the classes' names.",
            )


def labelled_data(x: Any, y: Any, sep: str | None) -> tuple[Data, Labels]:
    """The rows and their labels, after checking that there are some."""
    x = as_data(x)
    if not x.shape[0]:
        raise ValueError("`X` has no rows. Pass at least one labelled row.")
    if not x.shape[1]:
        raise ValueError(
            f"`X` has 0 feature(s) (shape={x.shape}) while a minimum of 1 is required."
        )
    return x, Labels(y, sep, x.shape[0])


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
