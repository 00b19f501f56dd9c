"""The comparison's figures as Markdown tables, and a plot of accuracy against the time to fit."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.peers.data import CUTS, FEW_ROWS, NOISES, SETS, SIZES
from benchmarks.peers.jobs import Means, Record, finished
from benchmarks.peers.models import MODELS, PEERS
from benchmarks.peers.sources import SOURCES
from experiments._runs.command import write_file
from experiments._runs.markdown import markdown_table

TITLES = {name: source.title for name, source in SOURCES.items()}
TITLES |= {name: f"{TITLES[whole]}, {FEW_ROWS} a class" for name, whole in CUTS.items()}
TITLES |= {name: f"generated, {leaves:,} leaves" for name, (_, leaves) in SIZES.items()}
TITLES |= {name: f"HWU64 and {count} random columns" for name, count in NOISES.items()}

_COLUMNS = {
    "fit_seconds": "fit (s)",
    "peak_mebibytes": "peak (MiB)",
    "file_megabytes": "file (MB)",
    "rows_per_second": "rows a second",
    "one_row_milliseconds": "one row (ms)",
}
_NOTE = """\
A row is right at a level if it is right at all those above too. For the library records, which
have several labels a row, the two figures are average precision and micro F1."""

_MARKS = dict(zip(MODELS, "**sox^DPv<", strict=True))
_COLOURS = {model: f"C{colour}" for model, colour in zip(MODELS, "3720914568", strict=True)}
_PANELS_A_ROW = 4


def report(means: Means) -> str:
    """All the tables for which there are runs."""
    tables = _leads(means), _mean_leads(means), _speeds(means), _figures(means)
    return "\n\n".join([*filter(None, tables), _NOTE])


def outcome(record: Record) -> str:
    """The accuracy at the first and the last level, or why there is none."""
    if "stopped" not in record:
        return " / ".join(f"{100 * record['accuracy'][level]:.2f}" for level in (0, -1))
    if record["stopped"] == "error":
        return "failed"
    return f"stopped at {record['limit']:g} {'s' if record['stopped'] == 'time' else 'GiB'}"


def _figures(means: Means) -> str:
    lines = []
    for data, models in means.items():
        for place, (model, mean) in enumerate(models.items()):
            title = "" if place else f"{TITLES[data]}: {mean['rows']:,.0f} rows"
            shown = {} if "stopped" in mean else mean
            cells = [_number(shown[key]) if key in shown else "" for key in _COLUMNS]
            runs = str(mean.get("runs", ""))
            lines.append([title, MODELS[model].title, runs, outcome(mean), *cells])
    return _table(["data", "model", "runs", "first / last level (%)", *_COLUMNS.values()], lines)


def _peers(models: dict[str, Record]) -> dict[str, Record]:
    return {model: mean for model, mean in finished(models).items() if model in PEERS}


def _best(models: dict[str, Record], level: int) -> str | None:
    """The most accurate peer that finished, if lexjax did too."""
    peers = _peers(models) if "lexjax" in finished(models) else {}
    return max(peers, key=lambda model: peers[model]["accuracy"][level], default=None)


def _lead(models: dict[str, Record], level: int) -> float:
    ours, theirs = models["lexjax"], models[_best(models, level) or ""]
    return 100 * (ours["accuracy"][level] - theirs["accuracy"][level])


def _leads(means: Means) -> str:
    lines = []
    for data, models in means.items():
        if best := _best(models, -1):
            ours, theirs = models["lexjax"], models[best]
            leads = " / ".join(f"{_lead(models, level):+z.2f}" for level in (0, -1))
            times = " and ".join(_number(mean["fit_seconds"]) for mean in (ours, theirs))
            lines.append([TITLES[data], outcome(ours), MODELS[best].title, leads, times])
    header = ["data", "lexjax (%)", "best peer", "lead (points)", "fit: lexjax and peer (s)"]
    return _table(header, lines)


def _mean_leads(means: Means) -> str:
    lines = []
    for title, sets in (("whole sets", SOURCES), (f"{FEW_ROWS} rows a class", CUTS)):
        if leads := [_lead(means[data], -1) for data in sets if _best(means.get(data, {}), -1)]:
            count = f"{len(leads)} of {len(sets)}"
            lines.append(f"- Mean at the last level, {title} ({count}): {np.mean(leads):+z.2f}")
    return "\n".join(lines)


def _speeds(means: Means) -> str:
    lines, keys = [], ("fit_seconds", "one_row_milliseconds")
    for data, models in means.items():
        if {"lexjax", "release"} <= models.keys():
            ratios = [_ratio(models["release"], models["lexjax"], key) for key in keys]
            lines.append([TITLES[data], *ratios])
    return _table(["data", "times as fast to fit", "times as fast for one row"], lines)


def _ratio(above: Record, below: Record, key: str) -> str:
    """A fit that was stopped gives only a bound."""
    if key not in above or key not in below or "stopped" in below:
        return ""
    if above.get("stopped") == "error":
        return ""
    return ("over " if "stopped" in above else "") + _number(above[key] / below[key])


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header: list[str], lines: list[list[str]]) -> str:
    return markdown_table([header, *lines]) if lines else ""


def plot(means: Means, file: Path) -> None:
    """Draw the sets that have runs, if any has."""
    sets = [data for data in SETS if data in means]
    if not sets:
        return
    columns, rows = min(len(sets), _PANELS_A_ROW), -(-len(sets) // _PANELS_A_ROW)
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
    figure.legend(
        handles=marks, loc="outside upper center", ncols=min(len(marks), 5), frameon=False
    )
    figure.supxlabel("time to fit (s)", fontsize="medium")
    figure.supylabel("accuracy at the last level (%)", fontsize="medium")
    write_file(file, lambda partial: figure.savefig(partial, dpi=100))


def _style(model: str) -> dict[str, Any]:
    size = 13 if _MARKS[model] == "*" else 7
    return {"marker": _MARKS[model], "color": _COLOURS[model], "markersize": size, "linestyle": ""}
