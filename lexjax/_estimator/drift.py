"""Whether new rows are still like the calibration rows, on which every promise rests."""

import math

import numpy as np
from numpy.typing import NDArray

from lexjax._base import Option, warn
from lexjax._estimator.answers import Answers
from lexjax._estimator.promises import Calibration

FEWEST_ROWS = 20  # Fewer are someone's examples, and no sample of anything.
_TAIL, _MANY_MORE = 0.05, 3
_FALSE_ALARMS = 1e-4


class Drift:
    """Counts the rows that are stranger than all but a twentieth of the calibration rows."""

    def __init__(self, calibration: Calibration) -> None:
        self._ordinary: NDArray[np.float32] = calibration.ordinary
        self._rank = max(1, int((len(self._ordinary) + 1) * _TAIL))
        self._rows = self._strange = 0

    def add(self, answers: Answers) -> None:
        """Count these rows too, but for those that get no answer anyway."""
        if answers.strangeness is not None and len(self._ordinary):
            scores = answers.strangeness[~answers.withheld]
            self._rows += len(scores)
            self._strange += int(np.count_nonzero(scores > self._ordinary[-self._rank]))

    def warn(self) -> None:
        """Warn if they are many more than expected, and chance does not explain it."""
        rows, strange, old = self._rows, self._strange, len(self._ordinary)
        expected = self._rank / (old + 1)
        if rows < FEWEST_ROWS or strange <= _MANY_MORE * expected * rows:
            return
        if chance_of(strange, rows, self._rank, old) < _FALSE_ALARMS:
            warn(
                f"{strange:,} of {rows:,} rows ({strange / rows:.0%}) are unfamiliar to the model, "
                f"where its calibration expects {expected:.0%}. On such data ",
                Option("max_error"),
                " and ",
                Option("min_precision"),
                " do not hold. Label some of these rows, and use ",
                Option("calibrate"),
                ".",
            )


def chance_of(strange: int, rows: int, rank: int, old: int) -> float:
    """That at least `strange` of `rows` new scores exceed the `rank`-th highest of `old` ones.

    If all come from one source, every order of them is as likely. The event is that fewer than
    `rank` old ones are among the highest `strange + rank - 1`, which is a hypergeometric tail. So
    the test allows for the luck of the calibration rows too.
    """
    top = strange + rank - 1
    orders = _log_choose(old + rows, top)
    return sum(
        math.exp(_log_choose(old, among) + _log_choose(rows, top - among) - orders)
        for among in range(max(0, top - rows), rank)
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
