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
from lexjax._taxonomy import UNKNOWN, Taxonomy


@dataclass(frozen=True, eq=False)
class Scores:
    """Labelled rows and their answers. `source` is such as "rows of test.csv"."""

    fitted: Fitted
    x: pd.DataFrame
    paths: pd.Series
    answers: Answers
    source: str
    max_error: float | None = None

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
        guesses["majority class"] = leaves[np.full(len(self.y), self.fitted.majority)]
        return {name: self.figures_of(guess)["accuracy"] for name, guess in guesses.items()}

    def figures_of(self, guess: NDArray[np.int32]) -> dict[str, Any]:
        """The main figures of other answers, but for the rows whose picture cannot be read."""
        guess = np.where(self.answers.unreadable[:, None], UNKNOWN, guess)
        return evaluate(self.y, guess, self.tax, per_node=False, confusions=0)

    @property
    def levels(self) -> list[str]:
        """What each level is called."""
        return [name.replace("level_", "level ") for name in self.fitted.level_names]

    @property
    def tax(self) -> Taxonomy:
        """The model's tree."""
        return self.fitted.tax

    @property
    def baseline_note(self) -> str:
        """A sentence on what the flat baseline is, or why there is none."""
        if (flat := self.fitted.baseline) is None:
            if self.fitted.origin:
                return "There is no flat linear baseline, since training had rows of one leaf only."
            return "A model saved from Python has no flat linear baseline, unless baseline=True."
        seen = count(flat.of, "training row")
        seen = f"a sample of {flat.rows:,} of the {seen}" if flat.rows < flat.of else seen
        doubt = " With more time, a linear model may do better." * flat.is_cut_short
        return f"The flat linear baseline is {flat.kind} on the same features of {seen}.{doubt}"

    def __str__(self) -> str:
        figures, (ours, *others) = self.figures, self.accuracies.items()
        columns = {"accuracy": ours[1], **dict(others)}
        if self.max_error:
            columns |= {"answered": figures["coverage"], "answered right": figures["accuracy"]}
        width = max(map(len, self.levels))
        lines = [f"On {figures['rows']:,} {self.source}:", "  ".join([" " * (2 + width), *columns])]
        for i, level in enumerate(self.levels):
            cells = [percent(shares[i]).rjust(len(name)) for name, shares in columns.items()]
            lines.append("  ".join(["", level.ljust(width), *cells]))
        limit = f" at --max-error {self.max_error:g}" if self.max_error else ""
        lines.append(
            f"Wrong answers{limit}: {percent(figures['error'])} of rows. "
            f"Hierarchical F1: {percent(figures['h_f1'])}."
        )
        if partial := int((self.y == UNKNOWN).any(axis=1).sum()):
            note = "A deeper answer is not wrong, but lowers F1."
            lines.append(f"{partial:,} labels are partial. {note}")
        if self.fitted.baseline and self.fitted.baseline.is_cut_short:
            lines.append(self.baseline_note)
        return "\n".join(lines)


def percent(share: float | None) -> str:
    """Such as "97.5%". Only a perfect score shows as 100.0%."""
    if share is None:
        return "–"
    return f"{min(share, 0.999) if share < 1 else share:.1%}"
