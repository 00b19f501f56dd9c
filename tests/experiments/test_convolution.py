import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.signal import correlate

from experiments._networks.cpu import winograd
from experiments._networks.cpu.layers import as_features


def _error(ours, exact):
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact)


# Whole tiles of the largest size; tiles that overhang, on unequal sides; a single pixel.
@pytest.mark.parametrize("shape", [(16, 32), (15, 9), (1, 1)])
@pytest.mark.parametrize("method", [winograd.by_winograd, winograd.by_patches])
def test_the_products_give_scipys_correlation(method, shape):
    random = np.random.default_rng(0)
    x, kernel = random.normal(size=(*shape, 2, 8)), random.normal(size=(3, 3, 8, 3))
    padded = np.pad(x, ((1, 1), (1, 1), (0, 0), (0, 0)))
    exact = [correlate(padded, kernel[:, :, None, :, output], "valid") for output in range(3)]
    ours = jax.jit(method)(x.astype("f4"), kernel.astype("f4"))
    assert _error(ours, np.concatenate(exact, axis=-1)) < 5e-5


@pytest.mark.parametrize("inputs", [3, 8])
def test_the_layer_equals_flaxs_in_value_and_gradient(inputs):
    images = np.random.default_rng(0).normal(size=(5, 16, 7, inputs)).astype("f4")

    def results(apply, layer):
        def loss(layer, images):
            return jnp.sin(apply(layer, images)).mean()

        return jax.tree.leaves(jax.jit(jax.value_and_grad(loss, (0, 1)))(layer, images))

    ours = winograd.convolution(inputs, 4, rngs=nnx.Rngs(0))
    theirs = nnx.Conv(inputs, 4, (3, 3), rngs=nnx.Rngs(0))
    errors = map(
        _error,
        results(lambda layer, x: layer(as_features(x)), ours),
        results(lambda layer, x: layer(x), theirs),
    )
    assert max(errors) < 2e-4


@pytest.mark.parametrize(("setting", "value"), [("default_backend", "gpu"), ("device_count", 2)])
def test_only_a_single_cpu_does_without_xlas_convolution(setting, value, monkeypatch):
    x = np.random.default_rng(0).normal(size=(4, 5, 2, 8)).astype("f4")
    layer = winograd.convolution(8, 4, rngs=nnx.Rngs(0))
    on_a_cpu = layer(x)
    assert "conv_general_dilated" not in str(jax.make_jaxpr(lambda x: layer(x))(x))
    monkeypatch.setattr(jax, setting, lambda: value)
    assert "conv_general_dilated" in str(jax.make_jaxpr(lambda x: layer(x))(x))
    chex.assert_trees_all_close(layer(x), on_a_cpu, atol=1e-4)
