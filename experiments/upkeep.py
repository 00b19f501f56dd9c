"""Measure what follows a first model: checking labels, explaining, trusting and updating."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments._bench import (
    upkeep_check,
    upkeep_explain,
    upkeep_precision,
    upkeep_unfamiliar,
    upkeep_update,
)
from experiments._bench.upkeep_task import DATA_SETS, Task
from experiments._runs.command import environment, run_command, user_path, write_json
from experiments._runs.markdown import markdown_table

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PARTS = {
    "check": upkeep_check.measure,
    "explain": upkeep_explain.measure,
    "precision": upkeep_precision.measure,
    "unfamiliar": upkeep_unfamiliar.measure,
    "update": upkeep_update.measure,
}


def table(results: dict[str, dict[str, dict[str, Any]]]) -> str:
    """A line for each figure, and a column for each data set."""
    lines: dict[tuple[str, str], dict[str, Any]] = {}
    for data, parts in results.items():
        for part, figures in parts.items():
            for name, value in figures.items():
                lines.setdefault((part, name.replace("_", " ")), {})[data] = value
    rows = [
        [*names, *(_shown(line.get(data)) for data in results)] for names, line in lines.items()
    ]
    return markdown_table([["part", "figure", *results], *rows])


def _shown(value: float | list[float] | None) -> str:
    if isinstance(value, list):
        return " / ".join(map(_shown, value))
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else f"{value:,}"


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the table, and write the figures as JSON."""
    parser = argparse.ArgumentParser("python -m experiments.upkeep", description=__doc__)
    add = parser.add_argument
    folders = f"holds the folders {' and '.join(DATA_SETS)}"
    add("--data", type=user_path, required=True, metavar="DIR", help=folders)
    add("--sets", nargs="+", choices=DATA_SETS, default=DATA_SETS, help="default: both")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    encoder = f"a text encoder in place of n-grams; with no name, {ENCODER}"
    add("--encoder", nargs="?", const=ENCODER, metavar="NAME", help=encoder)
    add("--seed", type=int, default=0, help="of the models and of all draws; default: 0")
    add("--out", type=user_path, default=Path("runs/upkeep"), metavar="DIR")
    flags = parser.parse_args(arguments)
    tasks = {name: Task.load(flags.data / name, flags.encoder, flags.seed) for name in flags.sets}

    results: dict[str, dict[str, Any]] = {name: {} for name in tasks}
    record = {"encoder": flags.encoder, "seed": flags.seed, "results": results, **environment()}
    for name, task in tasks.items():
        for part in flags.parts:
            print(f"{name}: {part}", file=sys.stderr)
            # Such as of the unfamiliar rows that a part passes on purpose.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                results[name][part] = PARTS[part](task)
            write_json(flags.out / ("encoder.json" if flags.encoder else "ngrams.json"), record)
    print(table(results))


if __name__ == "__main__":
    run_command(main)
