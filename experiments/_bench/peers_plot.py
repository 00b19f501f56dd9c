"""Accuracy against the time to fit, with a panel for each data set."""

import textwrap
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from experiments._bench.peers_data import CUTS, KINDS, TEXTS
from experiments._bench.peers_models import MODELS
from experiments._bench.peers_records import Means, finished
from experiments._bench.peers_tables import TITLES
from experiments._runs.command import write_file

_MARKS = {
    "lexjax": "*",
    "release": "*",
    "hiclass": "s",
    "svm": "o",
    "fasttext": "^",
    "omikuji": "D",
}
_COLOURS = dict(zip(_MARKS, ("C3", "C7", "C2", "C0", "C1", "C4"), strict=True))
_COLUMNS = 4


def plot(means: Means, file: Path) -> None:
    """Draw the sets that have runs, if any has."""
    # In a whole run, each cut then lies under its set.
    sets = [data for data in dict.fromkeys((*TEXTS, *CUTS, *KINDS)) if data in means]
    if not sets:
        return
    columns, rows = min(len(sets), _COLUMNS), -(-len(sets) // _COLUMNS)
    figure = Figure(figsize=(max(3 * columns, 7), 2.6 * rows + 0.8), layout="constrained")
    for place, data in enumerate(sets, start=1):
        axes = figure.add_subplot(rows, columns, place, xscale="log")
        for model, mean in finished(means[data]).items():
            axes.plot(mean["fit_seconds"], 100 * mean["accuracy"][-1], **_style(model))
        if absent := [MODELS[model].title for model, m in means[data].items() if "stopped" in m]:
            note = textwrap.fill(f"unfinished: {', '.join(absent)}", 34)
            axes.set_xlabel(note, fontsize="small", color="dimgrey")
        axes.set_title(TITLES[data].replace("\\", ""), fontsize="medium")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.15)
        axes.grid(alpha=0.3)
    shown = [model for model in MODELS if any(model in means[data] for data in sets)]
    marks = [Line2D([], [], label=MODELS[model].title, **_style(model)) for model in shown]
    figure.legend(handles=marks, loc="outside upper center", ncols=len(marks), frameon=False)
    figure.supxlabel("time to fit (s)", fontsize="medium")
    figure.supylabel("accuracy at the last level (%)", fontsize="medium")
    write_file(file, lambda partial: figure.savefig(partial, dpi=100))


def _style(model: str) -> dict[str, Any]:
    size = 13 if _MARKS[model] == "*" else 7
    return {"marker": _MARKS[model], "color": _COLOURS[model], "markersize": size, "linestyle": ""}
