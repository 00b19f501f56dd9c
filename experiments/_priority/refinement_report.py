"""A refinement's record as a table and as a plot, with 95% intervals over the seeds."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from experiments._priority.refinement_methods import FROZEN, METHODS, PROTECTED, TUNED
from experiments._runs.ablation_tables import interval
from experiments._runs.markdown import markdown_table

Record = dict[str, Any]


def table(record: Record) -> str:
    """Each method's accuracies, and how they differ from the frozen trunk's, paired by seed."""
    scores = _scores(record)
    frozen = scores[FROZEN, 0]
    gain = np.mean(scores[TUNED, 0] - frozen, axis=0)[1]
    rows = [[record["title"], "old task", "forgotten", "new task", "share of the gain", "drift"]]
    for (method, setting), found in scores.items():
        old, new, drift = found.T
        share = f"{np.mean(new - frozen[:, 1]) / gain:.0%}" if gain > 0 else ""
        forgotten = "{:.2f} ± {:.2f}".format(*interval(frozen[:, 0] - old))
        accuracy = "{:.1f} ± {:.1f}".format(*interval(new))
        label = f"{method}, {setting:g}" if setting else method
        cells = f"{old.mean():.1f}", forgotten, accuracy, share, f"{drift.mean():.2f}"
        rows.append([label, *(cell.replace("-", "−").removesuffix(" ± inf") for cell in cells)])
    costs, sizes = record["step_costs"], record["sizes"]
    return (
        f"{markdown_table(rows)}\n\nA protected step costs {np.median(costs):.2f} times a plain "
        f"one ({min(costs):.2f} to {max(costs):.2f} over {len(costs)} rounds). The state holds "
        f"{sizes['guard'] / sizes['trunk']:.1f} numbers for each of {sizes['trunk']:,} weights."
    )


def plot(records: list[Record]) -> Figure:
    """The new task against what is forgotten, with a line through each method's settings."""
    figure = Figure(figsize=(2 + 3.7 * len(records), 4.6), layout="constrained")
    lines: dict[Any, Any] = {}
    for place, record in enumerate(records, 1):
        axes = figure.add_subplot(1, len(records), place)
        _draw(axes, record)
        lines |= {line.get_label(): line for line in axes.containers}
    figure.legend(handles=lines.values(), loc="outside upper center", ncols=2 * len(records))
    figure.supxlabel("points forgotten on the old task (logarithmic above 1)", fontsize="medium")
    figure.supylabel("accuracy on the new task (%)", fontsize="medium")
    return figure


def _draw(axes: Axes, record: Record) -> None:
    scores = _scores(record)
    before = scores[FROZEN, 0][:, 0]
    for method, keys in itertools.groupby(scores, lambda key: key[0]):
        found = {setting: scores[method, setting] for _, setting in keys}
        x, x_error = np.transpose([interval(before - runs[:, 0]) for runs in found.values()])
        y, y_error = np.transpose([interval(runs[:, 1]) for runs in found.values()])
        errors = np.nan_to_num([y_error, x_error], posinf=0)
        color = f"C{METHODS.index(method)}"
        axes.errorbar(x, y, *errors, marker="o", color=color, elinewidth=0.6, label=method)
        style: Any = {"textcoords": "offset points", "color": color, "fontsize": "small"}
        offset = (4, -12) if method == PROTECTED else (-20, 5)  # The lines run close together.
        for setting, *point in zip(found, x, y, strict=True):
            axes.annotate(f"{setting:g}" if setting else "", tuple(point), offset, **style)
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_locator(FixedLocator([-1, 0, 0.5, 1, 3, 10, 30]))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title(record["title"])


def _scores(record: Record) -> dict[tuple[str, float], Any]:
    """For each method and setting, `[seeds, 3]`: both tasks' accuracies, and the drift."""
    found: dict[tuple[str, float], list[Any]] = {}
    for run in record["runs"]:
        scores = [run["old"], run["new"], run["drift"]]
        found.setdefault((run["method"], run["setting"]), []).append(scores)
    return {key: np.array(runs) for key, runs in found.items()}
