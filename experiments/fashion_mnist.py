"""Train a network on Fashion-MNIST, and print the paper's row of the table beside this run's."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from experiments._data import tfds
from experiments._data.dataset import Dataset, Split
from experiments._data.idx_files import read_fashion_mnist
from experiments._networks.bcnn import BranchNetwork, BranchRecipe
from experiments._networks.fast import FastRecipe, FastTrunk
from experiments._networks.paper import ConvTrunk
from experiments._networks.recipe import Published, Recipe, SgdRecipe
from experiments._runs.command import run_training_command
from experiments._runs.flags import image_parser
from experiments._runs.run import run
from experiments._runs.weights import load_run
from lexjax import Taxonomy
from lexjax.training import Model

# By class number. The tree is Seo and Shin's.
PATHS = (
    ("clothes", "tops", "T-shirt/top"),
    ("clothes", "bottoms", "Trouser"),
    ("clothes", "tops", "Pullover"),
    ("clothes", "dresses", "Dress"),
    ("clothes", "outers", "Coat"),
    ("goods", "shoes", "Sandal"),
    ("clothes", "tops", "Shirt"),
    ("goods", "shoes", "Sneaker"),
    ("goods", "accessories", "Bag"),
    ("goods", "shoes", "Ankle boot"),
)

_TRUNK = partial(ConvTrunk, channels=(64, 128, 256), depths=(2, 2, 3), hidden=(256, 256), width=256)
_RATES = {1: 1e-3, 4: 1e-4, 10: 5e-5}

RECIPES: dict[str, Recipe] = {
    "lh": SgdRecipe(
        trunk=_TRUNK,
        epochs=20,
        rates=_RATES,
        published=Published((99.78, 96.69, 93.34), (99.95, 99.62, 99.92), 87.24),
    ),
    "quick": SgdRecipe(
        trunk=_TRUNK,
        epochs=9,
        rates=_RATES,
        published=Published((99.77, 96.44, 92.68), (99.89, 99.45, 99.85), 34.13),
    ),
    "bcnn": BranchRecipe(
        trunk=partial(
            BranchNetwork,
            channels=(64, 128, 256, 512, 512),
            depths=(2, 2, 3, 3, 3),
            branches={2: 256, 3: 1024, 5: 4096},
        ),
        epochs=80,
        rates={1: 1e-3, 42: 2e-4, 52: 5e-5},
        changes=(15, 25, 35),
        published=Published((99.77, 96.31, 93.23), (99.81, 98.39, 99.72), 357.85),
    ),
    "fast": FastRecipe(trunk=partial(FastTrunk, channels=(64, 128, 256)), epochs=8, shift=1),
}
BLANK = Dataset.blank("fashion_mnist", PATHS, 28, 28, 1)


def load(folder: str | os.PathLike[str]) -> tuple[Model, Taxonomy]:
    """The trained network of a finished run, and its tree. It takes images of bytes."""
    return load_run(folder, BLANK, RECIPES)


def load_data(data_dir: Path | None) -> Dataset:
    """The data set from the official files, or else through TensorFlow Datasets."""
    splits = read_fashion_mnist(data_dir) if data_dir else tfds.load("fashion_mnist")
    return Dataset("fashion_mnist", PATHS, *map(_sorted, splits))


def _sorted(split: Split) -> Split:
    """TensorFlow Datasets loses the files' order, so both ways in take that of the pixels."""
    keys = [(image.tobytes(), label) for image, label in zip(*split, strict=True)]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    return Split(split.images[order], split.classes[order])


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the experiment."""
    files = "the folder of the four IDX files, gzipped or not"
    flags = image_parser("fashion_mnist", __doc__, RECIPES, files).parse_args(arguments)
    run(load_data(flags.data_dir), RECIPES[flags.model], flags)


if __name__ == "__main__":
    run_training_command(main)
