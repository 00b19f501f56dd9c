from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

import lexjax
from lexjax.training import Model
from tests.training.networks import NnxNetwork, X, linear_model, linen_model, nnx_model

STORED = Path(__file__).with_name("weights-1.safetensors")


def shifted(model):
    return jax.tree.map(lambda a: a + 0.25 if a.dtype == np.float32 else a, model)


@pytest.mark.parametrize("build", [nnx_model, linen_model, linear_model])
def test_loaded_weights_give_the_same_outputs(build, tmp_path):
    untrained = build()
    model = shifted(untrained)
    model.save(tmp_path / "weights")
    chex.assert_trees_all_equal(untrained.load(tmp_path / "weights")(X), model(X))
    assert not np.allclose(untrained(X)[1], model(X)[1])


def test_every_kind_of_array_survives(tmp_path):
    def model(n):
        numbers = np.arange(6).reshape(2, 3).T + n
        types = (jnp.bfloat16, jnp.float8_e4m3fn, jnp.float16, np.int8, np.float64, bool)
        keys = [jax.random.key(n), jax.random.split(jax.random.key(n, impl="rbg"))]
        return Model(print, [numbers.astype(t) for t in types], (keys, n, np.zeros((0, 2))))

    model(3).save(tmp_path / "weights")
    loaded, expected = model(0).load(tmp_path / "weights"), jax.device_put(model(3))
    chex.assert_trees_all_equal_dtypes(loaded, expected)
    assert jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), loaded, expected))
    assert safetensors.numpy.load_file(tmp_path / "weights")["params.0"].dtype == jnp.bfloat16


def test_format_1_loads_into_a_network_that_was_never_initialised():
    model = Model.from_nnx(nnx.eval_shape(lambda: NnxNetwork(nnx.Rngs(0)))).load(STORED)
    assert model.state["dropout"]["rngs"]["key"][...] == jax.random.key(7)
    np.testing.assert_allclose(model(X[:1])[0], [[-1.7726, 1.37928]], atol=1e-4)


def test_damage_is_noticed(tmp_path):
    whole, file = STORED.read_bytes(), tmp_path / "weights"
    model = nnx_model()
    for content, message in [
        (whole[:-500] + bytes([whole[-500] ^ 1]) + whole[-499:], "is damaged"),
        (whole[:-1], "is cut short"),
        (safetensors.numpy.save({"kernel": X}), "not a lexjax weights file"),
    ]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            model.load(file)


def test_the_two_kinds_of_file_are_told_apart():
    with pytest.raises(ValueError, match="not a lexjax model file"):
        lexjax.LexClassifier.load(STORED)


def test_weights_of_another_network_are_refused():
    wider = NnxNetwork(nnx.Rngs(0))
    wider.dense = nnx.Linear(5, 16, rngs=nnx.Rngs(0))
    with pytest.raises(ValueError, match=r"float32\[4, 16\] in the file, and float32\[5, 16\]"):
        Model.from_nnx(wider).load(STORED)
    with pytest.raises(ValueError, match=r"another network: params.0.bias is missing in the file"):
        linear_model().load(STORED)


def test_arrays_that_would_share_a_name_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"both be saved as 'params\.a\.b'"):
        Model(print, {"a.b": X, "a": {"b": X}}).save(tmp_path / "weights")
