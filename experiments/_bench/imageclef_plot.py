"""Errors against abstentions, as the abstention cost varies."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from experiments._runs.command import write_file

_LABELLED_COSTS = (0.02, 0.05, 0.1, 0.2, 0.5)


def plot_trade_off(tasks: dict[str, Any], file: Path) -> None:
    """Draw each task's `"trade_off"`, a panel per task."""
    figure = Figure(figsize=(4.8 * len(tasks), 3.8), layout="constrained")
    panels = figure.subplots(1, len(tasks), squeeze=False)[0]
    for axes, (task, result) in zip(panels, tasks.items(), strict=True):
        points = result["trade_off"]
        abstentions = [point["abstentions"] for point in points]
        errors = [point["errors"] for point in points]
        axes.plot(abstentions, errors, "o-", markersize=4)
        for point in points:
            if point["relative_cost"] in _LABELLED_COSTS:
                place = point["abstentions"], point["errors"]
                label = f"{point['relative_cost']:g}"
                axes.annotate(label, place, xytext=(-3, 7), textcoords="offset points")
        axes.set(title=f"Task {task}", xlabel="abstentions per row", ylabel="wrong nodes per row")
        axes.margins(0.1)
        axes.set_ylim(0, 1.15 * max(errors) or 1)
        axes.grid(alpha=0.3)
    figure.suptitle("Points are labelled with abstain_cost / cost", fontsize="medium")
    write_file(file, lambda partial: figure.savefig(partial, dpi=120))
