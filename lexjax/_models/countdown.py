"""How much of a run is left, and the rate that follows from it."""

import time


class Countdown:
    """A run ends after its `steps`, or after a `share` of the time until the `deadline`.

    That time counts from the first step's end. Compiling the step takes seconds, and would
    otherwise use up a short limit, or bring the rate down before anything is learnt.
    """

    def __init__(self, steps: int, deadline: float, share: float = 1.0) -> None:
        self.left = 1.0
        self._steps, self._deadline, self._share = steps, deadline, share
        self._done, self._start = 0, 0.0

    @property
    def rate(self) -> float:
        """As a share of the full rate. Over the second half of the run it falls to nothing."""
        return min(1, 2 * self.left)

    def tick(self) -> None:
        """Count a step."""
        now, self._done = time.monotonic(), self._done + 1
        if self._done == 1:
            self._start = now
        allowed = self._share * (self._deadline - self._start)
        spent = (now - self._start) / allowed if allowed > 0 else 1
        self.left = max(1 - max(self._done / self._steps, spent), 0)
