"""A run's curves by epoch."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from experiments._command import write_file

_Record = dict[str, Any]


def plot_run(metrics: dict[str, Any], out: Path) -> None:
    """Write loss.png, accuracy.png and, if any epoch was audited, audit.png."""
    history = metrics["history"]
    figures = {"loss.png": _losses(history), "accuracy.png": _accuracies(history)}
    if audited := [record for record in history if "audit" in record]:
        figures["audit.png"] = _audits(audited)
    for name, figure in figures.items():
        figure.suptitle(f"{metrics['dataset']}, {metrics['model']}")
        write_file(out / name, figure.savefig)


def _losses(history: list[_Record]) -> Figure:
    figure, (axes,) = _panels("training loss")
    for level in range(len(history[0]["losses"])):
        losses = [record["losses"][level] for record in history]
        _curve(axes, history, losses, level, f"level {level + 1}")
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


def _accuracies(history: list[_Record]) -> Figure:
    figure, (axes,) = _panels("test accuracy (%)")
    for level in range(len(history[0]["losses"])):
        for name in ("argmax", "decoded"):
            values = [100 * record["test_accuracy"][name][level] for record in history]
            _curve(axes, history, values, level, f"level {level + 1}, {name}", name == "decoded")
    axes.legend(fontsize="small")
    return figure


def _audits(history: list[_Record]) -> Figure:
    figure, (changes, starved) = _panels(
        "change in the coarser loss\n(+1 undoes its own step)", "rows with no room (%)"
    )
    audits = [record["audit"] for record in history]
    changes.axhline(0, color="black", linewidth=0.8)
    for colour, pair in enumerate(audits[0]["plain"]):
        for name in ("plain", "projected"):
            label = "level {1} on {0}, {name}".format(*pair.split("v"), name=name)
            values = [audit[name][pair] for audit in audits]
            _curve(changes, history, values, colour, label, name == "plain")
    for level in range(1, len(audits[0]["starved"])):
        shares = [100 * audit["starved"][level] / audit["rows"] for audit in audits]
        _curve(starved, history, shares, level, f"level {level + 1}", level % 2 == 0)
    starved.set_ylim(-5, 105)
    changes.legend(fontsize="small")
    starved.legend(fontsize="small")
    return figure


def _panels(*labels: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(5.5 * len(labels) + 1, 4), dpi=130, layout="constrained")
    panels = list(figure.subplots(1, len(labels), squeeze=False)[0])
    for axes, label in zip(panels, labels, strict=True):
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    return figure, panels


def _curve(
    axes: Axes,
    history: list[_Record],
    values: list[float],
    colour: int,
    label: str,
    dashed: bool = False,
) -> None:
    epochs = [record["epoch"] for record in history]
    axes.plot(epochs, values, "x--" if dashed else "o-", color=f"C{colour}", ms=4, label=label)
