"""A model's figures on labelled rows, beside those of two simple baselines."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._answers import evaluate
from lexjax._base import count
from lexjax._estimator import Answers, Fitted, Labels
from lexjax._taxonomy import UNKNOWN, Path, Taxonomy, node_id, show_node, show_titled_path


@dataclass(frozen=True, eq=False)
class Scores:
    """Labelled rows and their answers. `source` is such as "rows of test.csv".

    `repeats_note` says so if the model was trained on them.
    """

    fitted: Fitted
    x: pd.DataFrame
    paths: pd.Series
    answers: Answers
    source: str
    max_error: float | None = None
    repeats_note: str = ""

    @cached_property
    def y(self) -> NDArray[np.int32]:
        """The encoded labels."""
        return Labels(self.paths, None, len(self.paths)).encoded(self.tax, strict=False)

    @cached_property
    def guess(self) -> NDArray[np.int32]:
        """The answers, which stop early if there is a `max_error`."""
        return self.answers.guess(self.fitted.calibration.threshold(self.max_error))

    @cached_property
    def figures(self) -> dict[str, Any]:
        """What `lexjax.evaluate` gives."""
        return evaluate(self.y, self.guess, self.tax)

    @cached_property
    def accuracies(self) -> dict[str, list[float | None]]:
        """Per level, for the model and each baseline. None of them stops early here."""
        leaves = self.tax.encode(self.tax.leaves)
        guesses = {"lexjax": self.answers.guess()}
        if self.answers.flat is not None:
            guesses["flat linear"] = leaves[self.answers.flat]
        guesses["majority class"] = np.tile(self.fitted.majority, (len(self.y), 1))
        return {name: self.figures_of(guess)["accuracy"] for name, guess in guesses.items()}

    @property
    def labelled(self) -> list[int]:
        """Per level, the rows whose label reaches it. Its accuracy is a share of these."""
        return (self.y != UNKNOWN).sum(axis=0).tolist()

    @property
    def answered(self) -> list[float | None]:
        """Per level, the share of those same rows that have an answer there."""
        counts = ((self.y != UNKNOWN) & (self.guess != UNKNOWN)).sum(axis=0).tolist()
        return [n / rows if rows else None for n, rows in zip(counts, self.labelled, strict=True)]

    @property
    def unanswered_notes(self) -> list[str]:
        """A sentence for each reason that rows get no answer."""
        return [
            f"{reason.capitalize()} in {count(rows, 'row')}: counted as not answered."
            for reason, rows in self.answers.why_withheld.items()
            if rows
        ]

    @property
    def partial_notes(self) -> list[str]:
        """Sentences on the labels that end at an inner node, if there are any."""
        if not (partial := len(self.y) - self.labelled[-1]):
            return []
        below = round(self.figures["below_label"] * len(self.y))
        return [
            f"The label is partial in {count(partial, 'row')}, and the answer goes below it in "
            f"{below:,}. That is not counted as wrong, but lowers F1.",
            "If such labels are complete answers, fit with --short-labels final.",
        ]

    def figures_of(self, guess: NDArray[np.int32]) -> dict[str, Any]:
        """The main figures of other answers, but for the rows that the model gives none."""
        guess = np.where(self.answers.withheld[:, None], UNKNOWN, guess)
        return evaluate(self.y, guess, self.tax, per_node=False, confusions=0)

    @property
    def levels(self) -> list[str]:
        """What each level is called."""
        return [name.replace("level_", "level ") for name in self.fitted.level_names]

    @property
    def tax(self) -> Taxonomy:
        """The model's tree."""
        return self.fitted.tax

    def show(self, node: Path) -> str:
        """A node in full. A code tells where it lies, so its ancestors' titles are spared."""
        node = tuple(node)
        is_code = node in self.tax.titles and node_id(self.tax, node) == node[-1]
        return (show_node if is_code else show_titled_path)(self.tax, node)

    @property
    def baseline_note(self) -> str:
        """A sentence on what the flat baseline is, or why there is none."""
        if (flat := self.fitted.baseline) is None:
            if self.fitted.origin:
                return (
                    "There is no flat linear baseline, since training had rows of one label only."
                )
            return "A model saved from Python has no flat linear baseline, unless baseline=True."
        seen = count(flat.of, "training row")
        seen = f"a sample of {flat.rows:,} of the {seen}" if flat.rows < flat.of else seen
        doubt = " With more time, a linear model may do better." * flat.is_cut_short
        return f"The flat linear baseline is {flat.kind} on the same features of {seen}.{doubt}"

    def __str__(self) -> str:
        figures, (ours, *others) = self.figures, self.accuracies.items()
        shares = {"accuracy": ours[1], **dict(others)}
        if self.max_error:
            shares |= {"answered": self.answered, "answered right": figures["accuracy"]}
        columns = {name: list(map(percent, column)) for name, column in shares.items()}
        if self.labelled[-1] < len(self.y):
            columns["of labelled rows"] = [f"{rows:,}" for rows in self.labelled]
        width = max(map(len, self.levels))
        lines = [f"On {figures['rows']:,} {self.source}:", "  ".join([" " * (2 + width), *columns])]
        for i, level in enumerate(self.levels):
            cells = [column[i].rjust(len(name)) for name, column in columns.items()]
            lines.append("  ".join(["", level.ljust(width), *cells]))
        limit = f" at --max-error {self.max_error:g}" if self.max_error else ""
        lines.append(
            f"Wrong answers{limit}: {percent(figures['error'])} of rows. "
            f"Hierarchical F1: {percent(figures['h_f1'])}."
        )
        lines += self.partial_notes
        if self.fitted.baseline and self.fitted.baseline.is_cut_short:
            lines.append(self.baseline_note)
        return "\n".join(lines)


def percent(share: float | None) -> str:
    """Such as "97.5%". Only a perfect score shows as 100.0%."""
    if share is None:
        return "–"
    return f"{min(share, 0.999) if share < 1 else share:.1%}"
