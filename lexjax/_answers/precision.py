"""Thresholds with a promise about the rows that are answered: Learn-then-Test."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from lexjax._answers.conformal import too_few
from lexjax._base import Option, OptionError, check_number

# The share of calibration sets for which a level's promise may fail. It is well below the 10% that
# is stated, since people check the promise on other rows, which have luck of their own. With as
# many of those, the spread is √2 times as wide, and this risk shows as Φ(Φ⁻¹(0.025) / √2) = 8%.
_RISK = 0.025


def precision_thresholds(
    confidence: NDArray[np.floating],
    right: NDArray[np.bool_],
    min_precision: float,
    *get_rows: object,
    first_leaf: int | None = None,
    at_least: float = 0.0,
    trial_rows: float = 1.0,
) -> NDArray[np.floating]:
    """A threshold for each level, such that `min_precision` of that level's answers are right.

    A new row keeps the nodes of its path where `confidence >= thresholds`. Confidence only falls
    along a path and the thresholds only rise, so an answer never resumes after it stops, and the
    rows answered at a level are just those that reach its own threshold. Each level can therefore
    be tested by itself, after Angelopoulos et al., "Learn then Test" (2021), and takes the lowest
    threshold that passes and is not below that of the level above. Each level's promise holds
    with at least 90% confidence, and the last level's is that of the complete answers.

    Args:
        confidence: `[rows, depth]`, the probability of each node on the chosen paths of rows that
            were not trained on. A row with NaN is never answered.
        right: `[rows, depth]`, whether that node is the true one.
        min_precision: A share between 0 and 1.
        get_rows: For the error, the words that say how to get more rows.
        first_leaf: In a ragged tree, the length of the shortest leaf's path. From that level on
            an answer may be complete, so those levels share a threshold, which passes at each.
        at_least: The lowest threshold to consider, which another promise may call for.
        trial_rows: The rows come in groups of this size, which may be right or wrong together.

    Returns:
        `[depth]`, in the type of `confidence`. It is infinite from the first level at which no
        threshold passes, so that nothing is answered there.

    >>> confidence = np.repeat([[1.0, 0.9], [0.8, 0.5]], 200, axis=0)
    >>> right = np.repeat([[True, True], [True, False]], 200, axis=0)
    >>> precision_thresholds(confidence, right, 0.95).round(3).tolist()
    [0.0, 0.5]
    """
    check_number("min_precision", min_precision, lambda share: 0 < share < 1, "between 0 and 1")
    answerable = ~np.isnan(confidence).any(axis=1)
    confidence, right = confidence[answerable], right[answerable]
    rows, depth = confidence.shape
    if rows < trial_rows * (needed := rows_for_precision(min_precision)):
        raise OptionError(
            "To promise ",
            Option("min_precision", min_precision),
            f", at least {too_few(needed, rows, trial_rows)}. ",
            *(get_rows or ["Use more rows"]),
            ", or ask for a lower precision.",
        )
    # Just above a row's confidence, that row plays no part in the test, as independence needs.
    above = np.nextafter(np.unique(confidence), np.inf, dtype=confidence.dtype)
    candidates = np.insert(above, 0, 0)
    levels = zip(confidence.T, right.T, strict=True)
    passed = np.array([_passed(candidates, *level, min_precision, trial_rows) for level in levels])
    shared = slice((first_leaf or depth) - 1, None)
    passed[shared] = passed[shared].all(axis=0)

    thresholds, lowest = np.empty(depth, confidence.dtype), at_least
    for level in range(depth):
        lowest = candidates[passed[level] & (candidates >= lowest)].min(initial=np.inf)
        thresholds[level] = lowest
    return thresholds


def rows_for_precision(min_precision: float) -> int:
    """With fewer, even a model that falls short would too often get them all right."""
    return math.ceil(math.log(_RISK) / math.log(min_precision))


def _passed(
    thresholds: NDArray[np.floating],
    confidence: NDArray[np.floating],
    right: NDArray[np.bool_],
    min_precision: float,
    trial_rows: float,
) -> NDArray[np.bool_]:
    """Which thresholds pass at one level.

    Each gets an exact binomial test of the rows that reach it. A scan runs down the thresholds
    until a test fails, so it can err only at the first bad one, and costs its risk only once. One
    scan from the top would end at a few confident mistakes, so several share the risk, and a scan
    that reaches the next one's start hands its share on (the fallback procedure of Wiens).

    The starts go by rank, to suit any scale of confidence. The bound is then exact if the true
    precision crosses `min_precision` at one threshold. If it crosses at several, the bound holds
    given the rows' confidences.
    """
    from scipy.special import betainc  # It is slow to load, and plain prediction can do without.

    order = np.argsort(confidence)
    answered = len(order) - np.searchsorted(confidence[order], thresholds)
    sizes, test_of = np.unique(answered, return_inverse=True)
    wrong = np.insert(np.cumsum(~right[order[::-1]]), 0, 0)[sizes]
    # The binomial tail, in the form that takes parts of trials (Korn and Graubard, 1998).
    tails = betainc((sizes - wrong) / trial_rows, wrong / trial_rows + 1, min_precision)
    p_values = np.where(sizes > wrong, tails, 1)

    trials = _starts(int(len(order) / trial_rows), min_precision)
    starts = np.searchsorted(sizes, np.floor(trials * trial_rows))
    passed, risk = np.zeros(len(sizes), bool), 0.0
    for start, end in itertools.pairwise([*starts, len(sizes)]):
        risk += _RISK / len(starts)
        passed[start:end] = np.logical_and.accumulate(p_values[start:end] <= risk)
        if not passed[start:end].all():
            risk = 0.0
    return passed[test_of]


def _starts(rows: int, min_precision: float) -> NDArray[np.floating]:
    """How many rows each scan starts with. They about double, up to all of them."""
    needed = rows_for_precision(min_precision)
    # A scan from fewer rows would end at the first mistake or two, and waste its share.
    first = min(np.clip(rows // 2, 2 * needed, 3 * needed), rows)
    return np.geomspace(first, rows, 1 + round(math.log2(rows / first))).round()
