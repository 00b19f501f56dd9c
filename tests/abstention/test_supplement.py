"""The formulas of Garcia et al.'s supplement as printed, against the losses that they stand for."""

import itertools

import numpy as np

from lexjax import Taxonomy
from lexjax.abstention import decode, h_loss, ha_loss, reject_loss
from tests.abstention import oracles

EDGE = Taxonomy.from_paths([("parent", "child")])


def test_the_printed_constraint_forbids_answering_and_allows_two_abstentions():
    printed = {r for r in itertools.product((0, 1), repeat=2) if sum(r) <= 1}
    assert (1, 1) not in printed
    assert (0, 0) in printed

    scores = np.sort(np.random.default_rng(0).uniform(size=(200, 2)))[:, ::-1]
    _, r = decode(scores, EDGE, 1.0, abstain_cost=0.1)
    assert set(map(tuple, r.tolist())) == {(1, 1), (0, 1), (1, 0)}
    _, r = decode(scores, EDGE, 1.0, abstain_cost=0.0)
    assert (r.sum(axis=1) >= 1).all()


def test_the_printed_coefficients_are_off_by_the_cost_on_10_of_an_edges_30_states():
    states = itertools.product(
        zip(*oracles.all_answers(EDGE), strict=True), oracles.all_targets(EDGE)
    )
    vectors = np.array([(*answer, targets) for answer, targets in states]).swapaxes(0, 1)
    (hp, h), (rp, r), (yp, y) = vectors.swapaxes(1, 2)
    cost, skip, after = 1, 10, 100
    claim = (1 - 2 * y) * (2 * yp - 1) + (1 - yp) * (1 - 2 * y)
    printed = (
        (-cost * claim + after * (1 - 2 * y)) * h
        + (cost * claim + after * (2 * y - 1)) * h * rp
        + (cost * y * (2 * yp - 1) + skip * (1 - 2 * yp)) * hp * r
        + cost * claim * h * r
        + (cost * y * (1 - yp) + skip * (yp - 1)) * r
        + (cost * y * (1 - 2 * yp) + skip * (2 * yp - 1)) * hp
        + (cost * y * (1 - yp) - after * y) * rp
        + cost * y * (2 * yp - 1) * hp * rp
        + (cost * y * (2 * yp - 1) + skip * (1 - yp) + after * y)
    )
    loss = ha_loss(*vectors, EDGE, [0, cost], abstain_cost=[0, skip], after_cost=[0, after])
    assert (len(y), y.sum()) == (30, 10)
    # The slip is in the constant term, so it moves the loss but not its minimiser.
    np.testing.assert_array_equal(printed - loss, cost * y)


def test_the_printed_expansion_of_the_reject_loss_charges_right_answers():
    h, r, y = np.indices((2, 2, 2))
    printed = r * (1 - (h - y) ** 2) + (1 - r) * 0.25
    np.testing.assert_array_equal(printed, reject_loss(1 - h, r, y, abstain_cost=0.25))


def test_the_printed_canonical_form_of_the_h_loss_holds():
    vectors = np.array(list(itertools.product(oracles.all_targets(EDGE), repeat=2))).swapaxes(0, 1)
    (hp, h), (yp, y) = vectors.swapaxes(1, 2)
    np.testing.assert_array_equal(h * (yp - 2 * y) + hp * y, h_loss(*vectors, EDGE, [0, 1]))
