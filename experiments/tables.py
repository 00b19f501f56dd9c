"""Gather finished runs into the paper's tables and curves, ours beside the published.

Only a recipe that ran unchanged, at full length on all the data and from committed code, stands
beside the paper's row.
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from experiments._runs import command, plots
from experiments._runs.ablation_tables import effects_table
from experiments._runs.catalogue import BENCHMARKS, parameter_count
from experiments._runs.difference_tables import bcnn_table, parts_table
from experiments._runs.gathering import Record, Records, departures, gather
from experiments._runs.markdown import fill_page, markdown_table
from experiments._runs.table import joined

_COLUMNS = ["accuracy 1 / 2 / 3", "coherency 1v2 / 2v3 / 1v3", "epochs", "seconds", "parameters"]


def sections(records: Records) -> dict[str, str]:
    """The tables in Markdown, by the name of their place in a page."""
    return {
        **{name: _benchmark(name, records) for name in BENCHMARKS},
        "against-bcnn": bcnn_table(records.runs),
        "parts": parts_table(records.runs),
        "first-steps": _first_steps(records.first_steps),
        "ablation": "\n\n".join(map(effects_table, records.ablations)) or "Not run.",
    }


def reproductions(dataset: str, records: Records) -> list[Record]:
    """The full runs on a data set, in the order of its recipes and then of their seeds."""
    runs = [run for run in records.runs if run["dataset"] == dataset and not departures(run)]
    models = list(BENCHMARKS[dataset].recipes)
    return sorted(runs, key=lambda run: (models.index(run["model"]), run["settings"]["seed"]))


def _benchmark(dataset: str, records: Records) -> str:
    benchmark, full = BENCHMARKS[dataset], reproductions(dataset, records)
    rows, not_run = [[benchmark.title, "from", *_COLUMNS]], []
    for model, recipe in benchmark.recipes.items():
        if paper := recipe.published:
            figures = joined(paper.accuracy), joined(paper.coherency), str(recipe.epochs)
            costs = f"{paper.seconds:.0f}, GH200", f"{parameter_count(dataset, model):,}"
            rows.append([f"`{model}`", "the paper", *figures, *costs])
        rows += (ours := _rows([run for run in full if run["model"] == model]))
        not_run += [] if ours else [f"`{model}`"]
    rows += [[name, source, joined(shares), *[""] * 4] for name, source, shares in benchmark.peers]
    parts = [markdown_table(rows)]

    runs = [run for run in records.runs if run["dataset"] == dataset]
    if others := _rows([run for run in runs if run not in full]):
        parts.append(markdown_table([["not reproductions", "with", *_COLUMNS], *others]))
    if not_run:
        parts.append(f"These have no reproduction at full length: {', '.join(not_run)}.")
    if any(run.get("shared_machine") for run in runs):
        parts.append("≤ marks a time that other jobs on the same machine inflated.")
    return "\n\n".join(parts)


def _rows(runs: list[Record]) -> list[list[str]]:
    """Two rows for each group of runs that differ only in their seed."""
    groups: dict[tuple[Any, ...], list[Record]] = {}
    for run in runs:
        kind = run["model"], run["device"], run["settings"].get("dtype"), run.get("commit")
        groups.setdefault((*kind, *departures(run)), []).append(run)
    return [row for group in groups.values() for row in _mean_rows(group)]


def _mean_rows(runs: list[Record]) -> list[list[str]]:
    first, rows = runs[0], []
    settings, changes = first["settings"], departures(first)
    source = list(changes or ["lexjax"])
    if len(runs) > 1 or settings["seed"]:
        source.append(f"mean of {len(runs)}" if len(runs) > 1 else f"seed {settings['seed']}")
    source += [settings["dtype"]] if "dtype" in settings else []
    source += [f"at {first['commit']:.7}"] if first.get("commit") else []
    costs = [str(settings["epochs"]), _seconds(runs), f"{first['parameters']:,}"]
    for reading in ("argmax", "decoded"):
        accuracy = [run[reading]["accuracy"] for run in runs]
        coherency = [list(run[reading]["coherency"].values()) for run in runs]
        figures = [joined(100 * np.mean(shares, axis=0)) for shares in (accuracy, coherency)]
        rows.append([f"`{first['model']}`", ", ".join([*source, reading]), *figures, *costs])
        source, costs = ["the same"] if changes else ["lexjax"], [""] * len(costs)
    return rows


def _seconds(runs: list[Record]) -> str:
    """The mean time, without the records that say under `untimed` why theirs does not count."""
    timed = [run for run in runs if "untimed" not in run]
    if not timed:
        return "not timed"
    bound = "≤ " if any(run.get("shared_machine") for run in timed) else ""
    return f"{bound}{np.mean([run['train_seconds'] for run in timed]):,.0f}, {timed[0]['device']}"


def _first_steps(checks: list[Record]) -> str:
    rows = [
        ["data", "model", "steps × batch", "first losses 1 / 2 / 3", "last losses", "their sum"]
    ]
    for check in checks:
        names = BENCHMARKS[check["dataset"]].title, f"`{check['model']}`"
        length, trend = f"{check['steps']} × {check['batch_size']}", "falls"
        losses = joined(check["first"]), joined(check["last"])
        rows.append([*names, length, *losses, trend if check["falls"] else "does not fall"])
    return markdown_table(rows) if checks else "Not run."


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the tables, and draw the curves."""
    parser = argparse.ArgumentParser(prog="python -m experiments.tables", description=__doc__)
    add, path = parser.add_argument, command.user_path
    add("runs", nargs="*", type=path, default=[path("runs")], metavar="DIR", help="default: runs")
    add("--out", type=path, default="runs", metavar="DIR", help="for the curves; default: runs")
    add("--page", type=path, metavar="FILE", help="a Markdown page whose marked tables to replace")
    flags = parser.parse_args(arguments)

    records = gather(flags.runs)
    tables, curves = sections(records), {}
    for dataset in BENCHMARKS:
        first_seeds = {run["model"]: run for run in reversed(reproductions(dataset, records))}
        if runs := list(reversed(first_seeds.values())):
            curves[dataset] = flags.out / f"{dataset}-curves.png"
            plots.plot_side_by_side(runs, curves[dataset])
    print(*(f"## {name}\n\n{table}" for name, table in tables.items()), sep="\n\n")
    for dataset, file in curves.items():
        print(f"\nThe curves of {dataset} are in {file}")
        if flags.page:
            link = Path(os.path.relpath(file, flags.page.parent)).as_posix()
            tables[dataset] += f"\n\n![Training loss and test accuracy by epoch]({quote(link)})"
    if flags.page:
        fill_page(flags.page, tables)


if __name__ == "__main__":
    command.run_command(main)
