"""A refinement's record as a table and as a plot, with 95% intervals over the seeds."""

import itertools
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments._priority.refinement_methods import FROZEN, TUNED
from experiments._runs.ablation_tables import interval
from experiments._runs.markdown import markdown_table

Record = dict[str, Any]


def table(record: Record) -> str:
    """Each method's accuracies, and how they differ from the frozen trunk's, paired by seed."""
    scores = _scores(record)
    frozen = scores[FROZEN, 0]
    gain = np.mean(scores[TUNED, 0] - frozen, axis=0)[1]
    rows = [[record["title"], "old task", "points forgotten", "new task", "share of the gain"]]
    for (method, setting), found in scores.items():
        old, new = found.T
        share = f"{np.mean(new - frozen[:, 1]) / gain:.0%}" if gain > 0 else ""
        forgotten = "{:.2f} ± {:.2f}".format(*interval(frozen[:, 0] - old))
        accuracy = "{:.1f} ± {:.1f}".format(*interval(new))
        label = f"{method}, {setting:g}" if setting else method
        cells = f"{old.mean():.1f}", forgotten, accuracy, share
        rows.append([label, *(cell.replace("-", "−") for cell in cells)])
    costs = record["step_costs"]
    return (
        f"{markdown_table(rows)}\n\nA protected step costs {np.median(costs):.2f} times a plain "
        f"one ({min(costs):.2f} to {max(costs):.2f} over {len(costs)} rounds)."
    )


def plot(record: Record) -> Figure:
    """The new task against what is forgotten, with a line through each method's settings."""
    figure, scores = Figure(figsize=(6.4, 4), layout="constrained"), _scores(record)
    axes, before = figure.subplots(), scores[FROZEN, 0][:, 0]
    for method, keys in itertools.groupby(scores, lambda key: key[0]):
        found = {setting: scores[method, setting] for _, setting in keys}
        x, x_error = np.transpose([interval(before - runs[:, 0]) for runs in found.values()])
        y, y_error = np.transpose([interval(runs[:, 1]) for runs in found.values()])
        errors = np.nan_to_num([y_error, x_error], posinf=0)
        line = axes.errorbar(x, y, *errors, marker="o", elinewidth=0.6, label=method)[0]
        style = {"textcoords": "offset points", "color": line.get_color(), "fontsize": "small"}
        for setting, *point in zip(found, x, y, strict=True):
            axes.annotate(f"{setting:g}" if setting else "", tuple(point), (4, 4), **style)
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("points forgotten on the old task (logarithmic above 1)")
    axes.set(ylabel="accuracy on the new task (%)", title=record["title"])
    axes.legend(fontsize="small", loc="lower right")
    return figure


def _scores(record: Record) -> dict[tuple[str, float], Any]:
    """For each method and setting, `[seeds, 2]`: the old and the new task's accuracy."""
    found: dict[tuple[str, float], list[Any]] = {}
    for run in record["runs"]:
        found.setdefault((run["method"], run["setting"]), []).append([run["old"], run["new"]])
    return {key: np.array(runs) for key, runs in found.items()}
