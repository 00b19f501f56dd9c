"""Train a network on CIFAR-100, and print the paper's row of the table beside this run's."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from experiments import cifar10
from experiments._data import tfds
from experiments._data.cifar_files import read_cifar100
from experiments._data.dataset import Dataset
from experiments._networks.bcnn import BranchRecipe
from experiments._networks.fast import FastRecipe, FastTrunk
from experiments._networks.recipe import Published, Recipe, SgdRecipe
from experiments._runs.command import run_training_command
from experiments._runs.flags import image_parser
from experiments._runs.run import run
from experiments._runs.weights import load_run
from lexjax import Taxonomy
from lexjax.training import Model

# The top level is Zhu and Bain's, from B-CNN.
_CLASSES = {
    ("animals", "large_carnivores"): "bear leopard lion tiger wolf",
    ("animals", "large_omnivores_and_herbivores"): "camel cattle chimpanzee elephant kangaroo",
    ("animals", "medium_mammals"): "fox porcupine possum raccoon skunk",
    ("animals", "reptiles"): "crocodile dinosaur lizard snake turtle",
    ("animals", "small_mammals"): "hamster mouse rabbit shrew squirrel",
    ("flora", "flowers"): "orchid poppy rose sunflower tulip",
    ("flora", "fruit_and_vegetables"): "apple mushroom orange pear sweet_pepper",
    ("flora", "trees"): "maple_tree oak_tree palm_tree pine_tree willow_tree",
    ("people", "people"): "baby boy girl man woman",
    ("tiny_animals", "insects"): "bee beetle butterfly caterpillar cockroach",
    ("tiny_animals", "non-insect_invertebrates"): "crab lobster snail spider worm",
    ("tools", "food_containers"): "bottle bowl can cup plate",
    ("tools", "household_electrical_devices"): "clock keyboard lamp telephone television",
    ("tools", "household_furniture"): "bed chair couch table wardrobe",
    ("vehicles", "vehicles_1"): "bicycle bus motorcycle pickup_truck train",
    ("vehicles", "vehicles_2"): "lawn_mower rocket streetcar tank tractor",
    ("views", "large_man-made_outdoor_things"): "bridge castle house road skyscraper",
    ("views", "large_natural_outdoor_scenes"): "cloud forest mountain plain sea",
    ("water_animals", "aquatic_mammals"): "beaver dolphin otter seal whale",
    ("water_animals", "fish"): "aquarium_fish flatfish ray shark trout",
}
# By class number, which follows the alphabet.
PATHS = sorted(
    ((*parent, name) for parent, names in _CLASSES.items() for name in names.split()),
    key=lambda path: path[-1],
)

RECIPES: dict[str, Recipe] = {
    "small": SgdRecipe(
        trunk=cifar10.RECIPES["small"].trunk,
        epochs=20,
        rates={1: 1e-3, 11: 2e-4},
        published=Published((72.21, 60.76, 50.64), (90.56, 85.76, 87.43), 76.86),
    ),
    "large": SgdRecipe(
        trunk=cifar10.RECIPES["large"].trunk,
        epochs=15,
        rates={1: 1e-3, 11: 2e-4},
        published=Published((75.07, 64.00, 52.47), (91.33, 87.62, 88.69), 62.80),
    ),
    "bcnn": BranchRecipe(
        trunk=cifar10.RECIPES["bcnn"].trunk,
        epochs=80,
        rates={1: 1e-3, 56: 2e-4, 71: 5e-5},
        changes=(13, 23, 33),
        published=Published((73.42, 62.81, 52.51), (78.22, 70.37, 75.04), 225.21),
    ),
    "fast": FastRecipe(trunk=partial(FastTrunk, channels=(64, 256, 256)), epochs=12, shift=2),
    "long": FastRecipe(
        trunk=partial(FastTrunk, channels=(64, 192, 512)),
        epochs=28,
        batch_size=500,
        conv_rate=0.06,
        shift=3,
        test_shift=1,
        test_every=7,
    ),
}
BLANK = Dataset.blank("cifar100", PATHS, 32, 32, 3)


def load(folder: str | os.PathLike[str]) -> tuple[Model, Taxonomy]:
    """The trained network of a finished run, and its tree. It takes images of bytes."""
    return load_run(folder, BLANK, RECIPES)


def load_data(data_dir: Path | None) -> Dataset:
    """The data set from the official files, or else through TensorFlow Datasets."""
    splits = read_cifar100(data_dir) if data_dir else tfds.load("cifar100")
    return Dataset("cifar100", PATHS, *splits)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the experiment."""
    files = "cifar-100-binary.tar.gz, its unpacked folder, or the folder above either"
    flags = image_parser("cifar100", __doc__, RECIPES, files).parse_args(arguments)
    run(load_data(flags.data_dir), RECIPES[flags.model], flags)


if __name__ == "__main__":
    run_training_command(main)
