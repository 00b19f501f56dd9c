"""Gather finished runs into the paper's tables and curves, ours beside the published.

Only a recipe that ran unchanged, at full length on all the data, stands beside the paper's row.
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from experiments._runs import command, plots
from experiments._runs.ablation_tables import effects_table
from experiments._runs.catalogue import BENCHMARKS
from experiments._runs.gathering import Record, Records, departures, gather
from experiments._runs.markdown import fill_page, markdown_table
from experiments._runs.table import joined

_COLUMNS = ["accuracy 1 / 2 / 3", "coherency 1v2 / 2v3 / 1v3", "epochs", "seconds", "parameters"]


def sections(records: Records) -> dict[str, str]:
    """The tables in Markdown, by the name of their place in a page."""
    return {
        **{name: _benchmark(name, records) for name in BENCHMARKS},
        "first-steps": _first_steps(records.first_steps),
        "ablation": "\n\n".join(map(effects_table, records.ablations)) or "Not run.",
    }


def reproductions(dataset: str, records: Records) -> list[Record]:
    """The full runs on a data set, in the order of its recipes."""
    runs = [run for run in records.runs if run["dataset"] == dataset and not departures(run)]
    models = list(BENCHMARKS[dataset].recipes)
    return sorted(runs, key=lambda run: (models.index(run["model"]), run["settings"]["seed"]))


def _benchmark(dataset: str, records: Records) -> str:
    benchmark, full = BENCHMARKS[dataset], reproductions(dataset, records)
    rows = [[benchmark.title, "from", *_COLUMNS]]
    for model, recipe in benchmark.recipes.items():
        name, count = f"`{model}`", f"{benchmark.parameters(model):,}"
        if paper := recipe.published:
            figures = joined(paper.accuracy), joined(paper.coherency), str(recipe.epochs)
            rows.append([name, "the paper", *figures, f"{paper.seconds:.0f}, GH200", count])
        ours = [row for run in full if run["model"] == model for row in _rows(run, [])]
        rows += ours or [[name, "lexjax", "not run at full length", "", "", "", count]]
    rows.append(["HD-CapsNet", "Noor et al.", joined(benchmark.capsule_accuracy), "", "", "", ""])
    parts = [markdown_table(rows)]

    runs = [run for run in records.runs if run["dataset"] == dataset]
    if others := [row for run in runs if run not in full for row in _rows(run, departures(run))]:
        parts.append(markdown_table([["not reproductions", "with", *_COLUMNS], *others]))
    if any(run.get("shared_machine") for run in runs):
        parts.append("≤ marks a time that other jobs on the same machine inflated.")
    return "\n\n".join(parts)


def _rows(run: Record, changes: list[str]) -> list[list[str]]:
    settings, rows = run["settings"], []
    seed = [f"seed {settings['seed']}"] if settings["seed"] else []
    source = changes or ["lexjax"]
    source = [*source, *seed, *([settings["dtype"]] if "dtype" in settings else [])]
    bound = "≤ " if run.get("shared_machine") else ""
    seconds = f"{bound}{run['train_seconds']:,.0f}, {run['device']}"
    costs = [str(settings["epochs"]), seconds, f"{run['parameters']:,}"]
    for reading in ("argmax", "decoded"):
        shares = run[reading]["accuracy"], run[reading]["coherency"].values()
        figures = [joined(100 * share for share in column) for column in shares]
        rows.append([f"`{run['model']}`", ", ".join([*source, reading]), *figures, *costs])
        source, costs = source if not changes else ["the same"], [""] * len(costs)
    return rows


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
        if runs := reproductions(dataset, records):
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
