"""A data set of intents, and the model that several parts of the experiment share."""

import copy
import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax import LexClassifier

DATA_SETS = ["clinc150", "hwu64"]

Figures = dict[str, Any]
_Result = TypeVar("_Result")


class Rows(NamedTuple):
    """Texts, and their labels as a column for each level."""

    x: NDArray[np.object_]
    y: NDArray[np.object_]

    def take(self, rows: Any) -> "Rows":
        """These rows."""
        return Rows(self.x[rows], self.y[rows])


@dataclasses.dataclass
class Task:
    """The splits, the texts that fit no class if there are any, and the models' settings."""

    train: Rows
    val: Rows
    test: Rows
    out_of_scope: Rows | None
    encoder: str | None
    seed: int

    @classmethod
    def load(cls, folder: Path, encoder: str | None, seed: int) -> Self:
        """From CSV files, perhaps gzipped, with the text first and then the levels."""
        train, val, test = (_read(folder, name) for name in ("train", "val", "test"))
        if not (train and val and test):
            raise ValueError(
                f"{folder} lacks train.csv, val.csv or test.csv. BUILD.md says where to get them."
            )
        return cls(train, val, test, _read(folder, "out_of_scope"), encoder, seed)

    def new_model(self) -> Any:
        """An estimator with the defaults."""
        return LexClassifier(encoder=self.encoder, random_state=self.seed)

    def fitted_model(self) -> Any:
        """One that is fitted to the training rows, and is the caller's own to calibrate."""
        return copy.copy(self._fitted)

    @functools.cached_property
    def _fitted(self) -> Any:
        return self.new_model().fit(*self.train)


def timed(work: Callable[[], _Result]) -> tuple[_Result, float]:
    """The result, and the seconds that it took with its compilation."""
    jax.clear_caches()  # Or a fit would find the step of an earlier part, and an update would not.
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _read(folder: Path, name: str) -> Rows | None:
    for file in (folder / f"{name}.csv", folder / f"{name}.csv.gz"):
        if file.is_file():
            cells = pd.read_csv(file, dtype=str, keep_default_na=False).to_numpy(object)
            return Rows(cells[:, 0], cells[:, 1:])
    return None
