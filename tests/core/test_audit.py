import dataclasses
import json

import jax
import numpy as np
import pytest

import lexjax
from tests.oracle import Oracle
from tests.problems import random_problem
from tests.trees import tree_of_sizes

TAX = tree_of_sizes(2, 4, 7)


@pytest.mark.parametrize("protect", ["logits", "loss"])
def test_changes_equal_finite_differences_of_the_losses(protect):
    heads, x, y = random_problem(TAX, 32)
    weights = np.random.default_rng(1).normal(0, 0.2, (32, 32)).astype(np.float32)
    report = lexjax.audit(
        lambda w: x @ w, weights, heads, y, TAX, activation=jax.nn.relu, protect=protect
    )
    x, weights = x.astype(float), weights.astype(float)
    oracle = Oracle(heads, x @ weights, y, TAX, "relu")

    def losses(step):
        return np.array(Oracle(heads, x @ (weights - step), y, TAX, "relu").losses)

    assert report.gradient_norms[0] == pytest.approx(np.linalg.norm(x.T @ oracle.plain[0]), 1e-4)
    for changes, setting in ((report.plain, None), (report.projected, protect)):
        assert list(changes) == ["1v2", "1v3", "2v3"]
        for pair, change in changes.items():
            coarse, fine = (int(level) - 1 for level in pair.split("v"))
            step = 1e-6 * x.T @ oracle.at_k(fine, setting)
            slope = (losses(step) - losses(-step))[coarse] / 2e-6
            assert change == pytest.approx(slope / report.gradient_norms[coarse] ** 2, abs=1e-5)
    assert json.loads(json.dumps(dataclasses.asdict(report)))["rows"] == 16


def test_starved_rows_are_those_that_pass_no_fine_gradient():
    heads, k, y = random_problem(TAX, 32)
    k = np.where(np.arange(32) < np.arange(16)[:, None], np.abs(k), -np.abs(k))
    report = lexjax.audit(lambda both: both[0], (k, 7), heads, y, TAX, activation=jax.nn.relu)
    oracle = Oracle(heads, k, y, TAX, "relu")
    lengths = [np.linalg.norm(oracle.at_k(level, "logits"), axis=1) for level in range(3)]
    assert report.starved == tuple(np.sum(np.array(lengths) < 1e-10, axis=1)) == (1, 3, 7)
    assert max(map(abs, report.projected.values())) < 1e-5
    assert "1 / 3 / 7 of 16" in str(report)


def test_loss_weights_scale_each_change_and_a_guard_removes_it():
    heads, x, y = random_problem(TAX, 32)
    weights = np.random.default_rng(1).normal(0, 0.2, (32, 32)).astype(np.float32)

    def report(**options):
        options |= {"activation": jax.nn.relu, "protect": None}
        return lexjax.audit(lambda w: x @ w, weights, heads, y, TAX, **options)

    weighted = report(loss_weights=[4, 2, 0.2], learning_rate=0.1)
    ratios = [weighted.projected[pair] / plain for pair, plain in weighted.plain.items()]
    assert ratios == pytest.approx([0.5, 0.05, 0.1], 1e-3)
    key = jax.random.key(0)
    guard = lexjax.optim.protect(lambda w, x: x @ w, weights, x, key=key, tolerance=1e-4, probes=8)
    guarded = report(guard=guard)
    assert guarded.plain == weighted.plain
    assert all(abs(guarded.projected[pair]) < 0.01 * abs(c) for pair, c in guarded.plain.items())
    for bad in ([1, 1], [0, 1, 1], [1, -1, 1], [1, np.nan, 1]):
        with pytest.raises(ValueError, match="`loss_weights` must be 3 finite numbers"):
            report(loss_weights=bad)
