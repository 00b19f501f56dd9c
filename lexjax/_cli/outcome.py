"""What `lexjax predict` says of the rows when it is done."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from lexjax._base import count, say
from lexjax._cli.inputs import say_unseen
from lexjax._estimator import Answers, Drift, Fitted, Limits, Promises
from lexjax._features import Column


class Outcome:
    """Counts of what became of the rows, over all chunks."""

    def __init__(self, fitted: Fitted, promises: Promises, limits: Limits) -> None:
        self._encoder, self._limits, self._drift = fitted.encoder, limits, Drift(fitted.calibration)
        flags = {"--max-error": promises.max_error, "--min-precision": promises.min_precision}
        self._flags = " and ".join(flag for flag, share in flags.items() if share)
        self._answered = self._stopped = 0
        self._unanswered, self._unseen = Counter[str](), Counter[Column]()

    def add(self, answers: Answers, guess: NDArray[np.int32]) -> None:
        """Count a chunk."""
        answered, strange = guess[:, 0] >= 0, answers.stranger_than(self._limits.strangest)
        self._answered += int(answered.sum())
        self._stopped += int((guess[answered, -1] < 0).sum())
        held_back = {
            f"too much doubt for {self._flags}": int(
                (~(answered | strange | answers.withheld)).sum()
            ),
            "too little likeness to the training rows": int(strange.sum()),
        }
        self._unanswered.update(held_back | answers.why_withheld)
        self._unseen += self._encoder.count_unseen(answers.unseen)
        self._drift.add(answers)

    def say(self, output: object) -> None:
        """Print the counts, and warn if the rows are unlike those of calibration."""
        say(f"Answered {count(self._answered, 'row')}{f' in {output}' if output else ''}.")
        if self._flags:
            say(f"To keep within {self._flags}, {count(self._stopped, 'answer')} stopped early.")
        for reason, rows in (+self._unanswered).items():
            say(f"Left {count(rows, 'row')} with {reason} unanswered.")
        say_unseen(self._unseen)
        self._drift.warn()
