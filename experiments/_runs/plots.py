"""A run's curves by epoch."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from experiments._runs.command import write_file

_Record = dict[str, Any]
_BESIDE: dict[str, Any] = {"fontsize": "small", "loc": "center left", "bbox_to_anchor": (1, 0.5)}


def plot_run(metrics: dict[str, Any], out: Path) -> None:
    """Write loss.png, accuracy.png and, if any epoch was audited, audit.png."""
    history = metrics["history"]
    figures = {}
    for name, draw in (("loss.png", _losses), ("accuracy.png", _accuracies)):
        figures[name], ((axes,),) = _panels(1, 1)
        draw(axes, metrics)
    if audited := [record for record in history if "audit" in record]:
        figures["audit.png"] = _audits(audited)
    for name, figure in figures.items():
        figure.suptitle(f"{metrics['dataset']}, {metrics['model']}")
        write_file(out / name, figure.savefig)


def plot_side_by_side(runs: list[_Record], file: Path) -> None:
    """Write a row of loss and accuracy for each run, as in the paper's figures 13 to 18."""
    figure, rows = _panels(len(runs), 2)
    for run, row in zip(runs, rows, strict=True):
        for axes, draw in zip(row, (_losses, _accuracies), strict=True):
            draw(axes, run)
            axes.set_title(f"{run['dataset']}, {run['model']}")
    for column in rows.T:  # One scale, so that the networks can be compared.
        lows, highs = zip(*(axes.get_ylim() for axes in column), strict=True)
        for axes in column:
            axes.set_ylim(min(lows), max(highs))
    write_file(file, figure.savefig)


def _mark_loss_weights(axes: Axes, run: _Record, height: float, edge: str) -> None:
    """A line before each epoch at which a B-CNN changes the weights of its losses."""
    for epoch, weights in run["settings"].get("loss_weights", {}).items():
        if 1 < int(epoch) <= len(run["history"]):
            axes.axvline(int(epoch) - 0.5, color="grey", linestyle=":")
            text = " / ".join(f"{weight:g}" for weight in weights)
            style: dict[str, Any] = {"rotation": 90, "fontsize": "x-small", "color": "dimgrey"}
            place = axes.get_xaxis_transform()
            axes.text(int(epoch), height, f"weights {text}", transform=place, va=edge, **style)


def _losses(axes: Axes, run: _Record) -> None:
    history = run["history"]
    for level in range(len(history[0]["losses"])):
        losses = [record["losses"][level] for record in history]
        _curve(axes, history, losses, level, f"level {level + 1}")
    axes.set(ylabel="training loss", ylim=(0, None))
    axes.legend(**_BESIDE)
    _mark_loss_weights(axes, run, 0.98, "top")  # Falling curves leave the top free.


def _accuracies(axes: Axes, run: _Record) -> None:
    history = [record for record in run["history"] if "test_accuracy" in record]
    for level in range(len(history[0]["losses"])):
        for name in ("argmax", "decoded"):
            values = [100 * record["test_accuracy"][name][level] for record in history]
            _curve(axes, history, values, level, f"level {level + 1}, {name}", name == "decoded")
    axes.set_ylabel("test accuracy (%)")
    axes.legend(**_BESIDE)
    _mark_loss_weights(axes, run, 0.02, "bottom")


def _audits(history: list[_Record]) -> Figure:
    figure, ((changes, starved),) = _panels(1, 2)
    changes.set_ylabel("change in the coarser loss\n(+1 undoes its own step)")
    starved.set_ylabel("rows with no room (%)")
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


def _panels(rows: int, columns: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(5.5 * columns + 1, 3 * rows + 1), dpi=130, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False)
    for axes in panels.flat:
        axes.set_xlabel("epoch")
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
