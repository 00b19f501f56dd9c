"""Train a small LH-DNN on scikit-learn's handwritten digits, under a tree of their shapes."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from experiments._data.dataset import Dataset, Split
from experiments._networks.paper import Perceptron
from experiments._networks.recipe import SgdRecipe
from experiments._runs.command import run_training_command
from experiments._runs.flags import training_parser
from experiments._runs.run import run
from experiments._runs.weights import load_run
from lexjax import Taxonomy
from lexjax.training import Model

# By digit.
PATHS = (
    ("looped", "symmetric", "0"),
    ("straight", "upright", "1"),
    ("curved", "flat stroke", "2"),
    ("curved", "two bowls", "3"),
    ("straight", "angled", "4"),
    ("curved", "flat stroke", "5"),
    ("looped", "tailed", "6"),
    ("straight", "angled", "7"),
    ("looped", "symmetric", "8"),
    ("looped", "tailed", "9"),
)

RECIPES = {
    "mlp": SgdRecipe(
        trunk=partial(Perceptron, width=128), epochs=15, rates={1: 2e-2, 11: 4e-3}, batch_size=64
    )
}
BLANK = Dataset.blank("digits", PATHS, 8, 8, 1)


def load(folder: str | os.PathLike[str]) -> tuple[Model, Taxonomy]:
    """The trained network of a finished run, and its tree. It takes images of bytes."""
    return load_run(folder, BLANK, RECIPES)


def load_data() -> Dataset:
    """The 1,797 images of 8 × 8 pixels, with a fixed quarter of them kept for testing."""
    digits = load_digits()
    images = np.round(digits.images[..., None] * 255 / 16).astype(np.uint8)
    train, test = train_test_split(
        np.arange(len(images)), test_size=0.25, random_state=0, stratify=digits.target
    )
    splits = (Split(images[rows], digits.target[rows]) for rows in (train, test))
    return Dataset("digits", PATHS, *splits)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the experiment."""
    flags = training_parser("digits", __doc__, RECIPES).parse_args(arguments)
    run(load_data(), RECIPES[flags.model], flags)


if __name__ == "__main__":
    run_training_command(main)
