"""The results of `compare`: tables and plots, with intervals that are paired by seed."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lexjax._base import check_choice
from lexjax._core import format_table

if TYPE_CHECKING:  # These are slow to load, so each function that needs one imports it.
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Reading: TypeAlias = Literal["argmax", "decoded"]

COVERAGES = np.linspace(0, 1, 101)  # Where a record keeps the risk of its risk-coverage curve.

# The usual figures after the levels' accuracies, and their names in papers.
_USUAL = {
    "full_path_accuracy": "FPA",
    "tree_inconsistency": "TICE",
    "mistake_severity": "severity",
    "haurc": "hAURC",
}
_SHARES = re.compile(
    r"(accuracy|macro_f1|weighted_f1|coherency)_[\dv]+|h_(precision|recall|f1)|error|haurc"
    r"|full_path_accuracy|tree_inconsistency"
)
_NOT_SCORES = {"rows", "coverage", "below_label", "confusions", "risks"}
# What pandas leaves in a name, though pdfLaTeX would misprint it or stop at it.
_LATEX = {"±": r"$\pm$", "−": "$-$"} | {mark: f"${mark}$" for mark in "+<>|"}
_LATEX |= {
    letter: "$\\{}$".format(unicodedata.name(letter).split()[-1].lower().replace("lam", "lamb"))
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}


def interval(values: ArrayLike) -> tuple[float, float]:
    """The mean, and half the width of Student's 95% interval, which for one value is infinite.

    NaN is left out, as the severity is of a run with no mistakes.
    """
    from scipy import stats

    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return float(values[0]) if len(values) else np.nan, np.inf
    return float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found.

    Its methods take a `reading`. "decoded" is the path of `lexjax.predict`, which reads all
    networks alike. "argmax" is each level's own largest logit, as most papers report it.

    By argmax, a level whose head the loss never trains is answered by the sums of its leaves'
    probabilities. Those often beat a level's own head, so judge methods by the decoded reading. The
    intervals cover the seeds and not the draw of the test rows; for that, see `evaluate_rows`.

    Attributes:
        runs: A record for each method and seed, which `json.dumps` accepts. What `on_run`
            returned is under "own".
    """

    runs: list[dict[str, Any]]

    def scores(self, *, reading: Reading = "decoded") -> pd.DataFrame:
        """Every figure as a column, such as "accuracy_1", with a row for each method and seed."""
        import pandas as pd

        check_choice("reading", reading, ("argmax", "decoded"))
        rows = [
            {"method": run["method"], "seed": run["seed"]} | usual_scores(run, reading) | run["own"]
            for run in self.runs
        ]
        return pd.DataFrame(rows).set_index(["method", "seed"]).astype(float)

    def table(
        self,
        *,
        metrics: Sequence[str] | None = None,
        reading: Reading = "decoded",
        against: str | None = None,
        latex: bool = False,
    ) -> str:
        """Each method's means over the seeds, and then its differences from one method.

        Both have Student's 95% interval. A difference is paired by seed, and has a star if its
        interval excludes zero. Shares are in per cent.

        Args:
            metrics: Columns of `scores`. By default each level's accuracy, the mistake severity
                and the hAURC; and by argmax, full-path accuracy (FPA) and inconsistency (TICE).
            reading: "decoded" or "argmax".
            against: The method to subtract; by default the first.
            latex: Whether to give a `tabular` for the booktabs package, in place of plain text.
        """
        import pandas as pd

        shown, base = self._shown(metrics, reading, against)
        rows = {name: [_cell(own[m]) for m in own] for name, own in shown.items()}
        for name, gains in _differences(shown, base).items():
            rows[f"{name} − {base}"] = [_cell(gains[m], signed=True) for m in gains]
        header, seeds = list(shown[base].columns), len(shown[base])
        if latex:
            frame = pd.DataFrame.from_dict(rows, orient="index", columns=header)
            text = frame.to_latex(escape=True, column_format="l" + "r" * len(header))
            text = re.sub(r"(?m)^[\[*]", r"{\g<0>}", text)  # Or the last row's end would take it.
            return text.translate(str.maketrans(_LATEX))
        title = f"{reading}, {seeds} seed{'s' * (seeds > 1)}"
        # A space in place of a missing star keeps the digits aligned.
        body = [[name, *(c if "*" in c else f"{c} " for c in row)] for name, row in rows.items()]
        return format_table([[title, *(f"{name} " for name in header)], *body])

    def plot(
        self,
        *,
        metrics: Sequence[str] | None = None,
        reading: Reading = "decoded",
        against: str | None = None,
    ) -> Figure:
        """Draw the differences of `table` in a new pyplot figure: each seed, and their interval."""
        from matplotlib import pyplot

        shown, base = self._shown(metrics, reading, against)
        differences, columns = _differences(shown, base), shown[base].columns
        if not differences:
            raise ValueError(f"There is only {base!r}, and so no difference to draw. Add a method.")
        down = -(-len(columns) // 5)
        across = -(-len(columns) // down)
        size = 1.2 + 2.2 * across, 0.3 + down * (0.8 + 0.3 * len(differences))
        figure, panels = pyplot.subplots(
            down, across, figsize=size, sharey=True, squeeze=False, layout="constrained"
        )
        for ax, metric in zip(panels.flat, columns, strict=False):
            ax.axvline(0, color="0.5", linewidth=0.8)
            for place, gains in enumerate(each[metric] for each in differences.values()):
                mean, half = interval(gains)
                ax.plot(gains, np.full(len(gains), place + 0.22), ".", color="0.6", markersize=4)
                ax.errorbar(mean, place, xerr=half if half < np.inf else None, fmt="o", color="C0")
            ax.set_yticks(range(len(differences)), list(differences))
            ax.set(ylim=(len(differences) - 0.4, -0.6), xlabel=metric)
            ax.locator_params("x", nbins=4)
        for ax in panels.flat[len(columns) :]:
            ax.remove()
        figure.suptitle(f"Difference from {base}, with 95% intervals ({reading})")
        return figure

    def plot_risk_coverage(self, ax: Axes | None = None, *, reading: Reading = "decoded") -> Axes:
        """Draw each method's mean hierarchical risk-coverage curve, on `ax` or in a new figure."""
        from matplotlib import pyplot
        from matplotlib.ticker import PercentFormatter

        check_choice("reading", reading, ("argmax", "decoded"))
        if ax is None:
            _, ax = pyplot.subplots(figsize=(6, 4), layout="constrained")
        for place, name in enumerate(dict.fromkeys(run["method"] for run in self.runs)):
            risks = [run[reading]["risks"] for run in self.runs if run["method"] == name]
            style = ("-", "--", ":")[place // 10 % 3]  # The colours repeat after ten.
            ax.plot(COVERAGES, np.mean(risks, axis=0), style, label=name)
        ax.set(xlabel="hierarchical coverage", ylabel="rows with a wrong answer", xlim=(0, 1))
        ax.set_ylim(bottom=0)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(alpha=0.3)
        ax.legend(loc="upper left")
        return ax

    def __repr__(self) -> str:
        return self.table()

    def _shown(
        self, metrics: Sequence[str] | None, reading: Reading, against: str | None
    ) -> tuple[dict[str, pd.DataFrame], str]:
        """Each method's figures by seed, as they are printed, and the method to subtract."""
        scores = self.scores(reading=reading)
        if metrics is None:
            # A decoded answer is always a path, so the first two would say nothing new of it.
            usual = list(_USUAL)[0 if reading == "argmax" else 2 :]
            metrics = [*scores.filter(regex=r"^accuracy_\d+$"), *usual]
        metrics = [metrics] if isinstance(metrics, str) else list(metrics)
        for metric in metrics:
            check_choice("metrics", metric, list(scores))
        scales = [100 if _SHARES.fullmatch(metric) else 1 for metric in metrics]
        labels = [_USUAL.get(name, re.sub(r"^accuracy_(?=\d)", "level ", name)) for name in metrics]
        scores = (scores[metrics] * scales).set_axis(labels, axis=1)
        shown = {name: scores.xs(name) for name in scores.index.unique("method")}
        if against is not None and against not in shown:
            raise ValueError(f"`against` must be one of {', '.join(shown)}; got {against!r}.")
        return shown, against or next(iter(shown))


def usual_scores(run: dict[str, Any], reading: Reading) -> dict[str, Any]:
    """The figures of a record that `Comparison.scores` shows, apart from the user's own."""
    figures = {name: x for name, x in run[reading].items() if name not in _NOT_SCORES}
    return flattened(figures) | {"seconds": run["seconds"]}


def flattened(scores: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """A name for each number in nested dicts and lists, such as "accuracy_1"."""
    found = dict[str, Any]()
    for key, value in scores.items():
        name, value = f"{prefix}{key}", dict(enumerate(value, 1)) if type(value) is list else value
        found |= flattened(value, f"{name}_") if isinstance(value, dict) else {name: value}
    return found


def _differences(shown: dict[str, pd.DataFrame], base: str) -> dict[str, pd.DataFrame]:
    return {name: own - shown[base] for name, own in shown.items() if name != base}


def _cell(values: ArrayLike, *, signed: bool = False) -> str:
    mean, half = interval(values)
    if np.isnan(mean):
        return "n/a"
    text = f"{mean:{'+' * signed}z.2f}".replace("-", "−")
    if half < np.inf:
        text += f" ± {half:.2f}"
    return text + "*" * (signed and abs(mean) > half)
