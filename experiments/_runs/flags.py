"""The command line of the experiments that train a network."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from experiments._networks.recipe import Recipe
from experiments._runs.command import positive_int, user_path


def training_parser(
    name: str, description: str | None, recipes: Mapping[str, Recipe]
) -> argparse.ArgumentParser:
    """A parser for the experiment `name`. The first recipe is the default."""
    parser = argparse.ArgumentParser(prog=f"python -m experiments.{name}", description=description)
    add = parser.add_argument
    add("--model", choices=recipes, default=next(iter(recipes)), help="default: %(default)s")
    add("--out", type=user_path, metavar="DIR", help=f"for results; default: runs/{name}-MODEL")
    add("--epochs", type=positive_int, metavar="N", help="default: the recipe's")
    add("--train-size", type=positive_int, metavar="N", help="train on N rows only")
    add("--test-size", type=positive_int, metavar="N", help="test on N rows only")
    add(
        "--validate",
        type=positive_int,
        metavar="N",
        help="for tuning: hold out N training rows, and score on them instead of the test set",
    )
    add("--seed", type=_seed, default=0, metavar="N", help="default: %(default)s")
    add("--resume", action="store_true", help="go on from the last checkpoint under --out")
    add(
        "--protect",
        choices=["logits", "loss", "none"],
        help="what a finer level's gradient must leave unchanged; default: logits",
    )
    add("--no-advantage", dest="advantage", action="store_false", help="do not add parents' logits")
    add(
        "--gradient",
        choices=["sum", "lexicographic"],
        default="sum",
        help="follow the summed loss, or lex_value_and_grad; default: %(default)s",
    )
    add(
        "--dtype",
        choices=["float32", "bfloat16"],
        default="float32",
        help="of the trunk's arithmetic; weights and heads stay float32; default: %(default)s",
    )
    add(
        "--distributed",
        action="store_true",
        help="join the other processes of a Slurm or Open MPI job, or of a TPU pod",
    )
    add(
        "--shared-machine",
        action="store_true",
        help="record that other jobs slowed the run, so that tables give its time as a bound",
    )
    add(
        "--audit",
        action="store_true",
        help="record and plot the levels' interference by epoch, and verify the trained heads",
    )
    return parser


def image_parser(
    name: str, description: str | None, recipes: Mapping[str, Recipe], files: str
) -> argparse.ArgumentParser:
    """`training_parser` for a data set that is downloaded, or read from these `files`."""
    parser = training_parser(name, description, recipes)
    text = f"{files}; default: download through TensorFlow Datasets"
    parser.add_argument("--data-dir", type=user_path, metavar="DIR", help=text)
    return parser


def output_folder(flags: argparse.Namespace, name: str) -> Path:
    """Where the run's results go."""
    return flags.out or Path("runs", f"{name}-{flags.model}")


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 to 2³² − 1; got {text!r}")
    return int(text)
