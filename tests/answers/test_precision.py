import itertools

import numpy as np
import pytest
from scipy.stats import binom

from lexjax._answers import precision_thresholds
from lexjax._base import OptionError

# Confidence is uniform, and these give the chance of being right. So the true precision of any
# threshold is an integral, which shares nothing with the code under test.
GRID = (np.arange(100_000) + 0.5) / 100_000
CHANCES = {
    "rising": lambda c: 1 - 0.25 * (1 - c) ** 2,
    "just short everywhere": lambda c: np.full_like(c, 0.949),
    "wrong where surest": lambda c: np.where(c > 0.98, 0.6, np.where(c > 0.3, 0.99, 0.6)),
    "waves": lambda c: 0.949 + 0.04 * np.cos(25 * (1 - c)),
}


def draw(chance, rows, rng):
    confidence = rng.random((rows, 1), np.float32)
    return confidence, rng.random((rows, 1)) < chance(confidence)


def simulate(chance, rows, splits, steps=None):
    """The true precision and coverage of each split's threshold, and the best coverage."""
    rng, found = np.random.default_rng(0), []
    rounded = (lambda c: c) if steps is None else (lambda c: np.ceil(c * steps) / steps)
    precision = np.cumsum(chance(GRID)[::-1]) / np.arange(1, len(GRID) + 1)
    for _ in range(splits):
        confidence, right = draw(chance, rows, rng)
        found.append(precision_thresholds(rounded(confidence), right, 0.95)[0])
    answered = len(GRID) - np.searchsorted(rounded(GRID).astype(np.float32), found)
    best = np.flatnonzero(precision >= 0.95).max(initial=0) / len(GRID)
    return np.where(answered, precision[answered - 1], 1), answered / len(GRID), best


@pytest.mark.parametrize(("rows", "steps"), [(100, None), (1500, None), (1500, 8)])
@pytest.mark.parametrize("name", CHANCES)
def test_the_promise_is_broken_in_at_most_a_tenth_of_the_splits(name, rows, steps):
    precision, _, _ = simulate(CHANCES[name], rows, 600, steps)
    assert (precision < 0.95).sum() <= binom.ppf(0.99, 600, 0.1)


def test_most_of_the_allowed_risk_is_used():
    precision, coverage, best = simulate(CHANCES["rising"], 3000, 600)
    assert (precision < 0.95).mean() > 0.01
    assert coverage.mean() > 0.88 * best


@pytest.mark.parametrize(("rows", "chance"), [(150, 0.97), (500, 0.96), (2000, 0.955)])
def test_the_other_half_of_the_rows_seldom_falls_short(rows, chance):
    rng, short = np.random.default_rng(0), 0
    for _ in range(400):
        confidence, right = draw(lambda c: chance + 0.05 * (c - 0.5), 2 * rows, rng)
        limit = precision_thresholds(confidence[:rows], right[:rows], 0.95)
        answered = right[rows:][confidence[rows:] >= limit]
        short += answered.sum() < 0.95 * len(answered)
    assert short <= 40


def test_a_floor_leads_only_to_thresholds_that_pass():
    confidence, right = draw(CHANCES["wrong where surest"], 3000, np.random.default_rng(0))
    assert 0.4 <= precision_thresholds(confidence, right, 0.95, at_least=0.4) < 0.41
    assert precision_thresholds(confidence, right, 0.95, at_least=0.97) == np.inf


def test_confident_mistakes_do_not_end_the_search():
    _, coverage, best = simulate(CHANCES["wrong where surest"], 3000, 100)
    assert coverage.mean() > 0.9 * best  # One scan from the top would answer nothing.


def test_the_scale_of_the_confidence_does_not_matter():
    confidence, right = draw(CHANCES["rising"], 2000, np.random.default_rng(0))
    first, second = (
        c >= precision_thresholds(c, right, 0.95) for c in (confidence, confidence / 64)
    )
    assert 0.5 < first.mean() < 1
    np.testing.assert_array_equal(first, second)


def two_levels(rows, rng):
    """The first level is the less reliable at any confidence, so it needs the higher threshold."""
    coarse = rng.random(rows) ** 0.25
    is_right = rng.random(rows) < np.where(coarse > 0.8, 0.995, 0.5)
    fine = 0.9 * coarse
    right = np.c_[is_right, is_right & (rng.random(rows) < 0.995)]
    return np.c_[coarse, fine].astype(np.float32), right


def test_answers_never_resume_and_each_level_keeps_its_promise():
    rng = np.random.default_rng(0)
    (new, new_right), broken = two_levels(100_000, rng), []
    for _ in range(200):
        confidence, right = two_levels(1000, rng)
        thresholds = precision_thresholds(confidence, right, 0.95)
        answered = new >= thresholds
        assert (answered[:, 0] >= answered[:, 1]).all()
        broken.append((answered & new_right).sum(axis=0) < 0.95 * answered.sum(axis=0))
    assert (np.sum(broken, axis=0) <= binom.ppf(0.99, 200, 0.1)).all()
    # By itself, the last level would have gone on where the first had stopped.
    assert precision_thresholds(confidence[:, 1:], right[:, 1:], 0.95) < thresholds[0] < 0.85
    assert answered[:, 1].mean() > 0.1


def test_a_level_where_nothing_passes_is_not_answered():
    confidence = np.ones((200, 3), np.float32)
    right = np.c_[np.ones(200), np.arange(200) % 2, np.zeros(200)].astype(bool)
    thresholds = precision_thresholds(confidence, right, 0.9)
    assert (thresholds.tolist(), thresholds.dtype) == ([0, np.inf, np.inf], np.float32)


def test_a_shallow_leaf_must_pass_the_threshold_of_complete_answers():
    confidence = np.repeat(np.float32([[1, 1, 0.9], [0.9, 0.6, 0.5]]), 200, axis=0)
    right = np.repeat([[True, True, True], [True, True, False]], 200, axis=0)
    assert precision_thresholds(confidence, right, 0.95).round(3).tolist() == [0, 0, 0.5]
    ragged = precision_thresholds(confidence, right, 0.95, first_leaf=2)
    assert ragged.round(3).tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize("share", [0.5, 0.9, 0.95, 0.99])
def test_the_error_says_just_how_many_rows_are_needed(share):
    needed = next(rows for rows in itertools.count() if share**rows <= 0.025)
    confidence, right = np.linspace(0.5, 1, needed)[:, None], np.ones((needed, 1), bool)
    assert precision_thresholds(confidence, right, share) == 0
    confidence[0] = np.nan
    message = f"min_precision={share}, at least {needed} rows .* are {needed - 1}. Label more, or"
    with pytest.raises(OptionError, match=message):
        precision_thresholds(confidence, right, share, "Label more")


@pytest.mark.parametrize("share", [0, 1, 95, np.nan, "0.9", [0.9]])
def test_the_precision_must_be_a_share(share):
    with pytest.raises(OptionError, match="`min_precision` must be one number, between 0 and 1"):
        precision_thresholds(np.ones((99, 1)), np.ones((99, 1), bool), share)
