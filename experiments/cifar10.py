"""Train the paper's LH-DNN on CIFAR-10, and print its row of the table beside this run's."""

from collections.abc import Sequence
from functools import partial

from experiments import _tfds
from experiments._cifar_files import read_cifar10
from experiments._command import run_training_command, user_path
from experiments._data import Dataset
from experiments._flags import training_parser
from experiments._networks import ConvTrunk
from experiments._recipe import Published, Recipe
from experiments._run import run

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

RECIPES = {
    "small": Recipe(
        trunk=partial(ConvTrunk, channels=(64, 128, 256), width=256),
        epochs=20,
        rates={1: 3e-3, 9: 5e-4},
        published=Published((97.20, 87.67, 83.43), (98.57, 96.83, 98.45), 74.72),
    ),
    "large": Recipe(
        trunk=partial(ConvTrunk, channels=(64, 128, 256, 512), width=512),
        epochs=20,
        rates={1: 3e-3, 9: 5e-4},
        published=Published((97.36, 88.74, 84.59), (98.96, 97.84, 98.80), 83.17),
    ),
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the experiment."""
    parser = training_parser("cifar10", __doc__, RECIPES)
    parser.add_argument(
        "--data-dir",
        type=user_path,
        metavar="DIR",
        help="cifar-10-binary.tar.gz, its unpacked folder, or the folder above either; "
        "default: download through TensorFlow Datasets",
    )
    flags = parser.parse_args(arguments)
    splits = read_cifar10(flags.data_dir) if flags.data_dir else _tfds.load("cifar10")
    run(Dataset("cifar10", PATHS, *splits), RECIPES[flags.model], flags)


if __name__ == "__main__":
    run_training_command(main)
