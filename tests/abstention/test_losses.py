import jax
import numpy as np
import pytest

from lexjax import Taxonomy
from lexjax.abstention import h_loss, ha_loss, node_vectors, node_weights, reject_loss
from tests.abstention import oracles


@pytest.mark.parametrize("seed", range(3))
def test_ha_loss_is_its_definition_for_every_answer_and_target(seed):
    rng = np.random.default_rng(seed)
    tax = oracles.small_tree(rng, 5)
    cost, abstain_cost, after_cost = costs = oracles.random_costs(rng, tax)
    (h, r), targets = oracles.all_answers(tax), oracles.all_targets(tax)
    pairs = np.broadcast_arrays(h[:, None], r[:, None], targets)
    found = ha_loss(*pairs, tax, cost, abstain_cost=abstain_cost, after_cost=after_cost)
    np.testing.assert_allclose(found, oracles.loss_table(h, r, targets, tax, *costs), atol=1e-6)


def test_h_loss_charges_only_the_first_mistake_of_a_branch(tax):
    truth = node_vectors([("bike", "tyre")] * 4, tax)
    h = node_vectors([("bike", "tyre"), ("bike", "bell"), ("car", "door"), ()], tax)
    assert h_loss(h, truth, tax, node_weights(tax)).tolist() == [0, 0.5, 1, 0.5]
    assert jax.jit(h_loss)(h, truth, tax, 1).tolist() == [0, 2, 2, 1]


def test_after_cost_defaults_to_cost():
    tax = Taxonomy.from_paths([("a", "b")])
    assert ha_loss([0, 1], [0, 1], [1, 0], tax, [1, 4], abstain_cost=0.5) == 4.5


def test_the_reject_loss_is_the_ha_loss_of_one_node():
    h, r, y = np.indices((2, 2, 2)).reshape(3, 8, 1)
    found = reject_loss(h, r, y, abstain_cost=0.25)
    assert found[:, 0].tolist() == [0.25, 0.25, 0, 1, 0.25, 0.25, 1, 0]
    one_node = ha_loss(h, r, y, Taxonomy.from_paths(["a"]), 1, abstain_cost=0.25)
    np.testing.assert_array_equal(found[:, 0], one_node)


def test_abstaining_needs_a_cost(tax):
    zeros, r = np.zeros(6), np.array([0, 1, 1, 1, 1, 1])
    with pytest.raises(ValueError, match="no `abstain_cost`"):
        ha_loss(zeros, r, zeros, tax, 1.0)
    assert jax.jit(ha_loss)(zeros, r, zeros, tax, 1.0) == np.inf


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": [[1, 0, 0, 0, 1, 0]]}, "Row 0 .* car > door .* not closed under parents"),
        ({"targets": [[0.5, 0, 0, 0, 0, 0]]}, "0.5 at bike, but every entry must be 0 or 1"),
        ({"targets": [[0, 1]]}, r"shape \[1, 2\].*node_vectors"),
        ({"h": np.zeros((2, 6))}, r"shapes differ: `h` has \[2, 6\]"),
        ({"r": np.full((1, 6), -1)}, "`r` has -1"),
        ({"cost": -2}, "not negative"),
    ],
)
def test_bad_input_names_its_cause(tax, changes, message):
    zeros = np.zeros((1, 6))
    with pytest.raises(ValueError, match=message):
        ha_loss(**{"h": zeros, "r": zeros + 1, "targets": zeros, "tax": tax, "cost": 1, **changes})


def test_the_reject_loss_refuses_signs_and_negative_costs():
    with pytest.raises(ValueError, match="`targets` holds -1"):
        reject_loss([1], [1], [-1], abstain_cost=0.2)
    with pytest.raises(ValueError, match="not negative"):
        reject_loss([1], [1], [1], abstain_cost=-0.2)
    with pytest.raises(ValueError, match=r"`abstain_cost` has shape \[2\]"):
        reject_loss([1], [1], [1], abstain_cost=[0.1, 0.2])
