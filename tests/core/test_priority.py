import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from lexjax import lex_split, lex_value_and_grad
from tests.oracle import projector, unit_rows
from tests.problems import inherited


# These pass on the given gradients with no matrix product, so no tolerance depends on the device.
@jax.jit
def by_split(gradients):
    def loss(k):
        return jnp.sum(gradients * jnp.stack(lex_split(k, len(gradients))))

    return jax.grad(loss)(jnp.zeros(gradients.shape[1]))


@jax.jit
def by_weights(gradients):
    direction = lex_value_and_grad(lambda w: jnp.sum(gradients * w[None], axis=1))
    return direction(jnp.zeros(gradients.shape[1]))[1]


@pytest.mark.parametrize("direction", [by_split, by_weights])
class TestGivenGradients:
    @pytest.mark.parametrize("count", [4, 11])  # The basis of the second is stacked.
    def test_random_ones_match_the_pseudo_inverse(self, direction, count):
        g = np.random.default_rng(0).normal(size=(count, 19))
        expected = g[0] + sum(projector(unit_rows(g[:i])) @ g[i] for i in range(1, count))
        np.testing.assert_allclose(direction(jnp.asarray(g)), expected, atol=1e-5)

    @pytest.mark.parametrize("scale", [1e-25, 1.0, 1e25])
    def test_nearly_parallel_ones_leave_the_first_its_whole_step(self, direction, scale):
        first, *noise = np.random.default_rng(0).normal(size=(3, 256))
        g = scale * np.stack([first, *(1e4 * first + each for each in noise)])
        d = np.asarray(direction(jnp.asarray(g)), float) / scale
        assert d @ first == pytest.approx(first @ first, rel=1e-5)
        assert d @ noise[1] > 200

    def test_a_zero_coarse_gradient_leaves_the_fine_one_unchanged(self, direction):
        g = jnp.array([[0, 0, 0], [0.1, -0.7, 0.3]])
        assert direction(g).tolist() == g[1].tolist()

    def test_all_zero(self, direction):
        assert direction(jnp.zeros((3, 2))).tolist() == [0, 0]

    @pytest.mark.parametrize("factor", [-3.0, 1e6])
    def test_a_parallel_gradient_adds_nothing(self, direction, factor):
        g = jnp.array([0.1, -0.7, 0.3])
        assert direction(jnp.stack([g, factor * g])).tolist() == g.tolist()

    @pytest.mark.parametrize("scale", [1e-30, 1e-6, 1.0])
    def test_a_small_coarse_gradient_is_still_protected(self, direction, scale):
        g = jnp.array([[scale, 0], [-2.0, 1]])
        np.testing.assert_allclose(direction(g), [scale, 1], atol=1e-7)


def test_one_leaf_of_low_precision_does_not_blunt_the_others():
    def losses(w):
        return [w["a"][0], 100 * w["a"][0] + w["a"][1]]

    _, d = lex_value_and_grad(losses)({"a": jnp.zeros(2), "b": jnp.zeros(1, jnp.bfloat16)})
    np.testing.assert_allclose(d["a"], [1, 1], atol=1e-5)


def deep_losses(params, x, targets):
    for weights in params["trunk"]:
        x = jnp.tanh(x @ weights)
    return jnp.mean((jnp.tanh(x @ params["branches"]) - targets) ** 2, axis=(1, 2))


def test_the_first_loss_gets_its_whole_step_in_a_deep_network_and_a_batch():
    normal = np.random.default_rng(0).normal
    params = {"trunk": list(normal(0, 0.3, (4, 16, 16))), "branches": normal(0, 0.3, (3, 16, 2))}
    batch = normal(size=(32, 16)), normal(size=(3, 32, 2))
    params["branches"][1] = params["branches"][0]  # With opposite targets, the two conflict.
    batch[1][1] = -batch[1][0]
    losses, d = jax.jit(lex_value_and_grad(deep_losses))(params, *batch)
    gradients = jax.jit(jax.jacrev(deep_losses))(params, *batch)
    first, summed, step = (
        np.asarray(ravel_pytree(tree)[0], float)
        for tree in (*(jax.tree.map(take, gradients) for take in (lambda g: g[0], sum)), d)
    )
    np.testing.assert_allclose(losses, deep_losses(params, *batch), rtol=inherited(1e-5))
    assert step @ first / (first @ first) == pytest.approx(1, abs=inherited(1e-4, 0.1))
    assert abs(summed @ first / (first @ first) - 1) > 1e-2
    assert d["branches"][2].any()


def test_a_decaying_rate_reaches_the_lexicographic_optimum_and_the_sum_does_not():
    # First lie on the line w₀ + w₁ = 1; then be nearest to (3, 1).
    def losses(w):
        return jnp.stack([(w.sum() - 1) ** 2, jnp.sum((w - jnp.array([3.0, 1])) ** 2)])

    def descend(direction):
        rate = optax.exponential_decay(0.1, 500, 0.1)
        return jax.lax.fori_loop(0, 3000, lambda i, w: w - rate(i) * direction(w), jnp.zeros(2))

    np.testing.assert_allclose(
        descend(lambda w: lex_value_and_grad(losses)(w)[1]), [1.5, -0.5], atol=1e-3
    )
    np.testing.assert_allclose(descend(jax.grad(lambda w: losses(w).sum())), [2, 0], atol=1e-3)


@pytest.mark.parametrize(("argnums", "has_aux"), [(1, False), (1, True), ((0, 1), True)])
def test_results_are_laid_out_as_in_jax(argnums, has_aux):
    def wrap(combine):
        def fn(a, b, *, scale):
            losses = combine([scale * a["x"] ** 2, jnp.sum(b**2)])
            return (losses, {"note": a}) if has_aux else losses

        return fn

    args, options = ({"x": 2.0}, jnp.ones(2)), {"argnums": argnums, "has_aux": has_aux}
    found = lex_value_and_grad(wrap(list), **options)(*args, scale=3)
    expected = jax.value_and_grad(wrap(sum), **options)(*args, scale=3)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    np.testing.assert_allclose(ravel_pytree(found[1])[0], ravel_pytree(expected[1])[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lex_value_and_grad(jnp.sum)(jnp.ones(2)), "Do not sum the losses"),
        (lambda: lex_value_and_grad(lambda w: w, has_aux=True)(jnp.ones(2)), "a pair"),
        (lambda: lex_value_and_grad(lambda w: w)(jnp.arange(2)), "must be floats"),
        (lambda: lex_split(jnp.ones(2), 0), "at least 1"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
