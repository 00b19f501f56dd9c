import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lexjax import project
from tests.oracle import projector


def test_dependent_rows():
    np.testing.assert_allclose(project([[1, 0, 0], [2, 0, 0]], [3, 4, 5]), [0, 4, 5], atol=1e-6)


@pytest.mark.parametrize("count", [0, 2])
def test_rows_of_zeros_leave_the_vector(count):
    assert project(np.zeros((count, 3)), [3.0, 4, 5]).tolist() == [3, 4, 5]


def test_rows_of_any_scale_and_broadcast_axes():
    rng = np.random.default_rng(0)
    rows, v = rng.normal(size=(5, 3, 8)), rng.normal(size=(2, 5, 8))
    expected = np.einsum("rij,brj->bri", np.stack([projector(a) for a in rows]), v)
    scaled = rows * np.array([1e-25, 1, 1e25])[:, None]
    np.testing.assert_allclose(project(scaled, v), expected, atol=1e-5)
    np.testing.assert_allclose(jax.jit(jax.vmap(project))(scaled, v[0]), expected[0], atol=1e-5)


def test_the_result_keeps_the_type_of_the_vector():
    assert project(jnp.eye(3)[:1], jnp.ones(3, jnp.bfloat16)).dtype == jnp.bfloat16


def test_gradients_are_finite_at_zero_rows():
    gradients = jax.grad(lambda *a: project(*a).sum(), (0, 1))(jnp.zeros((2, 3)), jnp.ones(3))
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_shapes_that_do_not_fit():
    with pytest.raises(ValueError, match=r"rows\[None\]"):
        project(jnp.ones(3), jnp.ones(3))
