"""A labelled data set, split for training and testing."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexjax import Taxonomy


class Split(NamedTuple):
    """Images `[rows, height, width, channels]` of bytes, and the number of each one's class."""

    images: NDArray[np.uint8]
    classes: NDArray[np.integer]


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Both splits, and the path in the tree of each class number."""

    name: str
    paths: Sequence[tuple[str, ...]]
    train: Split
    test: Split

    @classmethod
    def blank(cls, name: str, paths: Sequence[tuple[str, ...]], *image_shape: int) -> "Dataset":
        """One black image, which is all that building a network takes."""
        split = Split(np.zeros((1, *image_shape), np.uint8), np.zeros(1, int))
        return cls(name, paths, split, split)

    def with_blank_rows(self, rows: int) -> "Dataset":
        """A blank data set with this many training rows, which take no memory."""
        train = (np.broadcast_to(part, (rows, *part.shape[1:])) for part in self.train)
        return dataclasses.replace(self, train=Split(*train))

    @property
    def tax(self) -> Taxonomy:
        """The tree of the classes."""
        return Taxonomy.from_paths(self.paths)

    def labels(self, split: Split) -> NDArray[np.int32]:
        """A split's classes, encoded for every level."""
        return self.tax.encode(self.paths)[split.classes]

    def limited(self, train_size: int | None, test_size: int | None) -> "Dataset":
        """The data set with at most this many rows, the same ones for every seed."""
        return dataclasses.replace(
            self, train=_sample(self.train, train_size), test=_sample(self.test, test_size)
        )

    def held_out(self, size: int) -> "Dataset":
        """The data set with `size` training rows in place of its test rows, always the same."""
        rows = len(self.train.classes)
        if size >= rows:
            raise ValueError(
                f"Holding out {size:,} of the {rows:,} training rows of {self.name} leaves none "
                "to train on. Hold out fewer."
            )
        held = np.random.default_rng(1).permutation(rows) < size
        images, classes = self.train
        train, test = (Split(images[mask], classes[mask]) for mask in (~held, held))
        return dataclasses.replace(self, train=train, test=test)


def _sample(split: Split, size: int | None) -> Split:
    if size is None or size >= len(split.classes):
        return split
    # The first rows would not do, since some copies of a data set are sorted by class.
    rows = np.sort(np.random.default_rng(0).permutation(len(split.classes))[:size])
    return Split(split.images[rows], split.classes[rows])
