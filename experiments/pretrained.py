"""Measure LexClassifier on pretrained encoders, with its defaults."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from experiments._bench import pretrained_images as images
from experiments._bench import pretrained_texts as texts
from experiments._runs.command import environment, positive_int, run_command, user_path, write_json
from lexjax._core import format_table


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the experiment."""
    parser = argparse.ArgumentParser("python -m experiments.pretrained", description=__doc__)
    tasks = parser.add_subparsers(dest="task", required=True)
    default = "default: %(default)s"

    def task(run: Callable[..., images.Result], data: str) -> Callable[..., Any]:
        own = tasks.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        own.set_defaults(run=run)
        own.add_argument("data", type=user_path, help=data)
        own.add_argument("--out", type=user_path, default=Path("runs/pretrained"), help=default)
        return own.add_argument

    cifar10 = task(images.cifar10, "cifar-10-binary.tar.gz, or its unpacked folder")
    encoders = task(images.encoders, "cifar-10-binary.tar.gz, or its unpacked folder")
    clinc150 = task(texts.clinc150, "the folder of train.csv, test.csv and out_of_scope.csv")
    for add in (cifar10, encoders):
        add("--train-per-class", type=positive_int, default=100, metavar="N", help=default)
    cifar10("--test-per-class", type=positive_int, default=200, metavar="N", help=default)
    cifar10("--encoder", help="default: LexClassifier's")
    encoders("--candidates", nargs="+", default=images.CANDIDATES, metavar="NAME:SIZE")
    clinc150("--encoder", default=texts.ENCODER, help=default)

    flags = vars(parser.parse_args(arguments))
    run, out = flags.pop("run"), flags.pop("out") / f"{flags.pop('task')}.json"
    metrics, table = run(**flags)
    write_json(out, {**metrics, **environment()})
    print(format_table(table))


if __name__ == "__main__":
    run_command(main)
