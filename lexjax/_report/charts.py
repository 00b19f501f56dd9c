"""The error against coverage, and the calibration, as inline SVG."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from lexjax._answers.metrics import contradictions
from lexjax._cli.answers import Answers
from lexjax._report.markup import Html, join, tag
from lexjax._taxonomy import UNKNOWN

_LEFT, _TOP, _WIDTH, _HEIGHT = 58, 10, 396, 220
_COLOURS = 8
_POINTS, _BINS, _FEWEST_IN_BIN = 150, 10, 20

Points = NDArray[np.float64]  # [points, 2]


def coverage_lines(answers: Answers, y: NDArray[np.int32]) -> list[Points]:
    """Per level, the shares answered and wrong: some of the points of `coverage_curve`."""
    confidence = np.nan_to_num(answers.confidence, nan=-1)
    first_wrong = np.max(confidence, axis=1, where=contradictions(y, answers.path), initial=-1)
    spread = np.linspace(0, 1, _POINTS) ** 2  # Denser among the unsure rows, where the curve bends.
    thresholds = np.unique([0, *np.quantile(confidence.clip(0), spread, method="lower"), 2])

    def reaching(values: NDArray[Any]) -> NDArray[np.float64]:
        return 1 - np.searchsorted(np.sort(values), thresholds) / len(values)

    return [np.column_stack([reaching(level), reaching(first_wrong)]) for level in confidence.T]


def calibration_bins(answers: Answers, y: NDArray[np.int32]) -> list[NDArray[np.float64]]:
    """Per level and bin of confidence: the mean confidence, the share right, and the rows."""
    levels = []
    for said, confidence, truth in zip(answers.path.T, answers.confidence.T, y.T, strict=True):
        judged = (truth != UNKNOWN) & ~answers.unreadable
        bins = np.minimum(confidence[judged] * _BINS, _BINS - 1).astype(int)
        # A few rows say little, so a small bin joins the next one up, though not the crowded last.
        sizes = np.bincount(bins, minlength=_BINS)
        for low in range(_BINS - 2):
            if sizes[low] < _FEWEST_IN_BIN:
                bins[bins == low] += 1
                sizes[low + 1] += sizes[low]
        sums = [np.bincount(bins, values[judged]) for values in (confidence, said == truth)]
        rows = np.bincount(bins)
        levels.append(
            np.column_stack([*(sum_[rows > 0] / rows[rows > 0] for sum_ in sums), rows[rows > 0]])
        )
    return levels


def chart(
    lines: Sequence[Points], names: Sequence[str], x_title: str, y_title: str, *, diagonal: bool
) -> Html:
    """A line for each level, on axes of shares. With `diagonal`, each point is marked as well."""
    top = 1 if diagonal else max(0.01, *(line[:, 1].max() for line in lines))
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, top)

    def at(x: float, y: float) -> tuple[float, float]:
        return round(_LEFT + x * _WIDTH, 1), round(_TOP + (1 - y / ticks[-1]) * _HEIGHT, 1)

    def path(kind: str, points: Any) -> Html:
        return tag(
            f"polyline.{kind}", points=" ".join("{},{}".format(*at(*xy[:2])) for xy in points)
        )

    marks = []
    for y in ticks:
        marks.append(path("grid", [(0, y), (1, y)]))
        marks.append(tag("text.end", f"{100 * y:.3g}%", x=_LEFT - 8, y=at(0, y)[1] + 4))
    marks += [
        tag("text", f"{x:.0%}", x=at(x, 0)[0], y=_TOP + _HEIGHT + 18) for x in np.linspace(0, 1, 6)
    ]
    marks.append(tag("text", x_title, x=_LEFT + _WIDTH / 2, y=_TOP + _HEIGHT + 38))
    marks.append(tag("text", y_title, transform=f"translate(12 {_TOP + _HEIGHT / 2}) rotate(-90)"))
    marks += [path("ideal", [(0, 0), (1, 1)])] if diagonal else []
    for level, line in enumerate(lines):
        colour = f"c{level % _COLOURS}"
        marks.append(path(f"line.{colour}", line))
        for x, y, rows in line if diagonal else ():
            hint = tag("title", f"{rows:,.0f} rows: {x:.1%} sure, {y:.1%} right")
            marks.append(tag(f"circle.{colour}", hint, cx=at(x, y)[0], cy=at(x, y)[1], r=3.5))
    legend = (tag("span", tag(f"i.c{level % _COLOURS}"), name) for level, name in enumerate(names))
    box = f"0 0 {_LEFT + _WIDTH + 18} {_TOP + _HEIGHT + 44}"
    picture = tag("svg", marks, viewBox=box, role="img", aria_label=f"{y_title} against {x_title}")
    return join(tag("div.legend", legend), picture)
