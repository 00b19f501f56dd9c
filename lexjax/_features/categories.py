"""A column of a few repeated values as features."""

import dataclasses
import functools
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._base import warn
from lexjax._features.cells import as_strings
from lexjax._features.inputs import Column
from lexjax._taxonomy import one_spelling

_FEW_CATEGORIES = 32
_TELLING_ROWS = 50


@dataclasses.dataclass(frozen=True)
class Categories:
    """A feature for each value, the empty cell included. A value never seen has none."""

    column: Column
    values: list[str]

    @classmethod
    def fit(cls, column: pd.Series, most: int) -> Self:
        """Keep the `most` commonest values."""
        counts = pd.Series(_folded(column), dtype=object).value_counts()
        return cls(column.name, sorted(counts.index[:most]))

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.values)

    @property
    def is_sparse(self) -> bool:
        """A few values go with the numbers, where one more layer can combine them."""
        return self.size > _FEW_CATEGORIES

    def names(self) -> list[str]:
        """Such as "colour is 'red'"."""
        return [f"{self.column} is {value!r}" for value in self.values]

    def __call__(self, frame: pd.DataFrame) -> sparse.csr_matrix | NDArray[np.float32]:
        places = np.array([self._places.get(cell, -1) for cell in _folded(frame[self.column])], int)
        if len(places) >= _TELLING_ROWS and np.mean(places < 0) > (0.95 if self.is_sparse else 0.5):
            warn(
                f"Most values of column {self.column!r} were never seen in training, so they "
                f"say nothing. Check their spelling: it had such as {self.values[-1]!r}."
            )
        if not self.is_sparse:
            return np.float32(2) * (places[:, None] == np.arange(self.size))
        rows = np.flatnonzero(places >= 0)
        ones = np.ones(len(rows), np.float32)
        return sparse.csr_matrix((ones, (rows, places[rows])), (len(frame), self.size))

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        places = {value: place for place, value in enumerate(self.values)}
        # A spreadsheet or pandas turns the code 007 into 7, and True into 1.
        bare = {value.lstrip("0") or "0": at for value, at in places.items() if value.isdecimal()}
        truths = {"0": "false", "1": "true"}
        return (
            {digit: places[word] for digit, word in truths.items() if word in places}
            | bare
            | places
        )


def _folded(column: pd.Series) -> list[str]:
    cells = as_strings(column)
    spelling = {cell: one_spelling(cell) for cell in set(cells)}
    return [spelling[cell] for cell in cells]
