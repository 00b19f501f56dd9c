import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lexjax
from tests.oracle import ACTIVATIONS, Oracle
from tests.problems import random_problem, row_errors
from tests.trees import tree_of_sizes

TAX = tree_of_sizes(2, 3, 5)
HEADS, K, Y = random_problem(TAX, 32)


def with_nnx(tax=TAX, **options):
    layer = lexjax.nnx.LexHeads(32, tax, rngs=nnx.Rngs(0), **options)
    layer.set_heads(HEADS)
    return layer


def with_linen(tax=TAX, **options):
    params = {f"level_{level}": head for level, head in enumerate(HEADS)}
    return lambda k: lexjax.linen.LexHeads(tax, **options).apply({"params": params}, k)


@pytest.mark.parametrize("build", [with_nnx, with_linen])
class TestBothModules:
    @pytest.mark.parametrize(
        ("activation", "options"), [("relu", {}), ("tanh", {"protect": "loss", "advantage": False})]
    )
    def test_gradients_equal_the_oracles(self, build, activation, options):
        layer = build(activation=ACTIVATIONS[activation], **options)
        found = jax.jit(jax.grad(lambda k: lexjax.level_losses(layer(k), Y, TAX).sum()))(K)
        oracle = Oracle(HEADS, K, Y, TAX, activation, options.get("advantage", True))
        expected = sum(oracle.at_k(level, options.get("protect", "logits")) for level in range(3))
        assert row_errors(found, expected, sum(oracle.plain)).max() < 1e-4

    def test_dtype_sets_the_type_of_the_logits(self, build):
        logits = jax.eval_shape(build(activation=None, dtype=jnp.bfloat16), K)
        assert [level.dtype for level in logits] == [jnp.bfloat16] * 3

    def test_the_activation_has_no_default(self, build):
        with pytest.raises(TypeError, match="activation"):
            build()(K)

    def test_weights_of_another_tree_are_explained(self, build):
        with pytest.raises(ValueError, match="Level 2 of the taxonomy has 4 logits"):
            build(tree_of_sizes(2, 4, 5), activation=None)(K)


def test_nnx_refuses_narrow_features_when_it_is_built():
    with pytest.raises(ValueError, match='protect="loss"'):
        lexjax.nnx.LexHeads(5, TAX, activation=None, rngs=nnx.Rngs(0))


def test_nnx_transformations_reach_every_head():
    layer = with_nnx(activation=nnx.relu)
    gradient = nnx.jit(nnx.grad(lambda layer: lexjax.level_losses(layer(K), Y, TAX).sum()))(layer)
    expected = Oracle(HEADS, K, Y, TAX, "relu").at_heads
    for found, wanted in zip(*map(jax.tree.leaves, (gradient, expected)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_the_names_that_users_checkpoints_hold():
    state = nnx.to_pure_dict(nnx.state(with_nnx(activation=None)))
    shapes = [{"kernel": (32, n), "bias": (n,)} for n in TAX.sizes]
    assert jax.tree.map(np.shape, state) == {"levels": dict(enumerate(shapes))}
    variables = jax.eval_shape(
        lexjax.linen.LexHeads(TAX, activation=None).init, jax.random.key(0), K
    )
    assert jax.tree.map(lambda leaf: leaf.shape, variables) == {
        "params": {f"level_{level}": shape for level, shape in enumerate(shapes)}
    }
