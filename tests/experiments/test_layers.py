import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from experiments import _layers
from lexjax.training import Model


@pytest.mark.parametrize("size", [4, 7])
def test_pooling_equals_flaxs_in_value_and_gradient(size):
    x = np.random.default_rng(0).integers(3, size=(2, size, 6, 3)).astype("f4")  # With many ties.
    ours, pullback = jax.vjp(_layers.pool, x)
    theirs, their_pullback = jax.vjp(lambda x: nnx.max_pool(x, (2, 2), (2, 2)), x)
    assert np.array_equal(ours, theirs)
    assert np.array_equal(pullback(ours + 1), their_pullback(ours + 1))


@pytest.mark.parametrize("train", [True, False])
def test_convolution_and_batch_norm_equal_flaxs(train):
    x = np.random.default_rng(0).normal(size=(5, 6, 7, 3)).astype("f4")

    def results(convolution, norm):
        layers = (
            convolution(3, 4, rngs=nnx.Rngs(0)),
            nnx.relu,
            norm(4, momentum=0.8, rngs=nnx.Rngs(0)),
        )
        model = Model.from_nnx(nnx.Sequential(*layers))
        params, state = jax.tree.map(lambda leaf: leaf + 0.3, (model.params, model.state))

        def loss(params, x):
            y, after = model.apply(params, state, x, train=train, key=None)
            return jnp.sin(y).mean(), after

        return jax.jit(jax.value_and_grad(loss, (0, 1), has_aux=True))(params, x)

    theirs = results(lambda *sizes, rngs: nnx.Conv(*sizes, (3, 3), rngs=rngs), nnx.BatchNorm)
    chex.assert_trees_all_close(results(_layers.convolution, _layers.BatchNorm), theirs, atol=1e-5)
