import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from experiments import _tuning
from experiments._networks import ConvTrunk, Network
from lexjax.training import Model
from tests.trees import even_tree


def test_the_tuned_bfloat16_gradient_is_near_the_plain_float32_one():
    images = np.random.default_rng(0).integers(256, size=(16, 8, 8, 3), dtype=np.uint8)

    def gradient(dtype, options):
        trunk = ConvTrunk((8, 8, 3), channels=[16], width=16, dtype=dtype, rngs=nnx.Rngs(0))
        model = Model.from_nnx(Network(trunk, even_tree(2, 2), rngs=nnx.Rngs(0)))
        assert model.export(images).out_avals[1].dtype == jnp.float32

        def loss(params):
            return model.apply(params, model.state, images, train=True, key=None)[0][1].sum()

        grads = jax.jit(jax.grad(loss), compiler_options=options)(model.params)
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(grads)])

    plain, tuned = (
        gradient("float32", None),
        gradient("bfloat16", _tuning.compiler_options("bfloat16")),
    )
    assert 1e-4 < np.linalg.norm(tuned - plain) / np.linalg.norm(plain) < 0.1


def test_an_option_that_xla_does_not_know_is_told_apart():
    assert _tuning._is_known("xla_cpu_enable_fast_math", False)
    assert not _tuning._is_known("xla_cpu_no_such_option", False)
