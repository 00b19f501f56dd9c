"""Where priority pays: among losses that conflict, and in learning without the old rows."""

import argparse
from collections.abc import Sequence
from typing import Any

from experiments._priority import conflicts, refinement
from experiments._runs import command

PARTS: dict[str, Any] = {"conflicts": conflicts, "refinement": refinement}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one part, which prints its tables and writes its records and plots."""
    parser = argparse.ArgumentParser(prog="python -m experiments.priority", description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    count, path = command.positive_int, command.user_path
    for name, part in PARTS.items():
        own = parts.add_parser(name, help=part.__doc__.splitlines()[0], description=part.__doc__)
        add = own.add_argument
        add("--out", type=path, default="runs/priority", metavar="DIR", help="default: %(default)s")
        add("--seeds", type=count, default=5, metavar="N", help="default: %(default)s")
        add("--page", type=path, metavar="FILE", help="a Markdown page whose tables to replace")
        part.add_arguments(own)
    flags = parser.parse_args(arguments)
    PARTS[flags.part].run(flags)


if __name__ == "__main__":
    command.run_training_command(main)
