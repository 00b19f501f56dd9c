import jax
import numpy as np
import pytest
from scipy.special import softmax

import lexjax


@pytest.mark.parametrize("temperature", [0.4, 3.0])
@pytest.mark.parametrize("partial", [False, True])
def test_a_known_temperature_is_found_and_undone(tax, temperature, partial):
    rng = np.random.default_rng(0)
    logits = rng.normal(scale=1.5, size=(20_000, 4))
    y = tax.encode(tax.leaves)[np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)]
    if partial:
        y[:, 1] = -1
        y[::10] = -1
    p = softmax(temperature * logits, axis=1)
    assert lexjax.fit_temperature(p, y, tax) == pytest.approx(temperature, rel=0.04)
    undone = lexjax.apply_temperature(p, temperature)
    np.testing.assert_allclose(undone, softmax(logits, axis=1), atol=1e-5)


def test_zeros_stay_zero_with_finite_gradients():
    p = np.array([0.8, 0.2, 0])
    np.testing.assert_allclose(jax.jit(lexjax.apply_temperature)(p, 2.0), [2 / 3, 1 / 3, 0], 1e-6)
    assert np.isfinite(jax.grad(lambda t: lexjax.apply_temperature(p, t)[0])(2.0))


def test_rows_with_an_impossible_label_are_counted_and_left_out(tax):
    y = tax.encode(tax.leaves)[[0, 0, 0, 1, 3]]
    with pytest.warns(UserWarning, match="In 1 of 5 rows"):
        assert lexjax.fit_temperature([[0.9, 0.1, 0, 0]] * 5, y, tax) == pytest.approx(2, 1e-4)


def test_rows_without_a_mistake_leave_the_temperature_at_one(tax):
    with pytest.warns(UserWarning, match="too few mistakes"):
        assert lexjax.fit_temperature([[0.7, 0.1, 0.1, 0.1]] * 5, [[0, 0]] * 5, tax) == 1


def test_rows_without_labels_are_an_error(tax):
    with pytest.raises(ValueError, match="Pass labelled rows"):
        lexjax.fit_temperature([[0.7, 0.1, 0.1, 0.1]], [[-1, -1]], tax)


@pytest.mark.parametrize("temperature", [0, -1, np.nan, np.inf, [1, 2]])
def test_a_bad_temperature(temperature):
    with pytest.raises(ValueError, match="above 0"):
        lexjax.apply_temperature([0.5, 0.5], temperature)
