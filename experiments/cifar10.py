"""Train a network on CIFAR-10, and print the paper's row of the table beside this run's."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from experiments._data import tfds
from experiments._data.cifar_files import read_cifar10
from experiments._data.dataset import Dataset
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

# By class number. The tree is Zhu and Bain's, from B-CNN.
PATHS = (
    ("transport", "sky", "airplane"),
    ("transport", "road", "automobile"),
    ("animal", "bird", "bird"),
    ("animal", "pet", "cat"),
    ("animal", "medium", "deer"),
    ("animal", "pet", "dog"),
    ("animal", "reptile", "frog"),
    ("animal", "medium", "horse"),
    ("transport", "water", "ship"),
    ("transport", "road", "truck"),
)

RECIPES: dict[str, Recipe] = {
    "small": SgdRecipe(
        trunk=partial(ConvTrunk, channels=(64, 128, 256), width=256),
        epochs=20,
        rates={1: 3e-3, 9: 5e-4},
        published=Published((97.20, 87.67, 83.43), (98.57, 96.83, 98.45), 74.72),
    ),
    "large": SgdRecipe(
        trunk=partial(ConvTrunk, channels=(64, 128, 256, 512), width=512),
        epochs=20,
        rates={1: 3e-3, 9: 5e-4},
        published=Published((97.36, 88.74, 84.59), (98.96, 97.84, 98.80), 83.17),
    ),
    "bcnn": BranchRecipe(
        trunk=partial(
            BranchNetwork, channels=(64, 128, 256, 512), branches={2: 256, 3: 512, 4: 1024}
        ),
        epochs=60,
        rates={1: 3e-3, 43: 5e-4, 53: 1e-4},
        changes=(10, 20, 30),
        published=Published((96.22, 87.51, 84.12), (96.87, 93.00, 96.64), 196.59),
    ),
    "fast": FastRecipe(trunk=partial(FastTrunk, channels=(64, 128, 256)), epochs=8, shift=2),
}
RECIPES["long"] = replace(RECIPES["fast"], epochs=32)
BLANK = Dataset.blank("cifar10", PATHS, 32, 32, 3)


def load(folder: str | os.PathLike[str]) -> tuple[Model, Taxonomy]:
    """The trained network of a finished run, and its tree. It takes images of bytes."""
    return load_run(folder, BLANK, RECIPES)


def load_data(data_dir: Path | None) -> Dataset:
    """The data set from the official files, or else through TensorFlow Datasets."""
    splits = read_cifar10(data_dir) if data_dir else tfds.load("cifar10")
    return Dataset("cifar10", PATHS, *splits)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the experiment."""
    files = "cifar-10-binary.tar.gz, its unpacked folder, or the folder above either"
    flags = image_parser("cifar10", __doc__, RECIPES, files).parse_args(arguments)
    run(load_data(flags.data_dir), RECIPES[flags.model], flags)


if __name__ == "__main__":
    run_training_command(main)
