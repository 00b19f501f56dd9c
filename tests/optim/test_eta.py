import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lexjax.optim import adaptive_eta

CENTRES = np.array([[0.0, 0.0], [3.0, 4.0]], np.float32)


def bowls(w, _=None):
    """With the first at most r², the second is lowest at r · (0.6, 0.8)."""
    return jnp.sum((w[None] - CENTRES) ** 2, axis=1)


def descend(balance, losses_fn, w, optimizer=None, batches=None, seen_fn=None):
    optimizer = optimizer or optax.sgd(0.05)

    def step(now, batch):
        w, inner, state = now
        slope = jax.grad(lambda w: balance.weights(state) @ losses_fn(w, batch))(w)
        updates, inner = optimizer.update(slope, inner, w)
        return (w + updates, inner, balance.update(state, (seen_fn or losses_fn)(w, batch))), None

    w = jnp.array(w, jnp.float32)
    start = w, optimizer.init(w), balance.init()
    w, _, state = jax.lax.scan(step, start, np.arange(1500) if batches is None else batches)[0]
    return w, state


@pytest.mark.parametrize(
    "optimizer",
    [optax.sgd(0.05), optax.adam(0.02), optax.MultiSteps(optax.sgd(0.1), 4)],
    ids=["sgd", "adam", "accumulated"],
)
def test_the_slack_is_used_and_no_more(optimizer):
    @jax.jit
    def run(radius):
        return descend(adaptive_eta(targets=[radius**2]), bowls, [4, -3], optimizer)

    radii = jnp.array([0.3, 1, 4, 8])
    w, state = jax.vmap(run)(radii)
    np.testing.assert_allclose(w, np.outer(np.minimum(radii, 5), [0.6, 0.8]), atol=0.02)
    assert not state.unmet.any()


def test_three_losses_reach_their_lexicographic_optimum_under_adam_with_minibatches():
    # Each of the first two regressions fixes two of six directions. The third wants zero.
    rng = np.random.default_rng(0)
    fixed, wanted = rng.normal(size=(2, 2, 6)) / 6**0.5, rng.normal(size=(2, 2, 1))
    optimum = np.linalg.pinv(fixed.reshape(4, 6)) @ wanted.ravel()
    mix, batches = rng.normal(size=(2, 512, 2)), rng.integers(512, size=(10_000, 16))
    x = jnp.array([*(mix @ fixed), rng.normal(size=(512, 6))])
    y = jnp.array([*(mix @ wanted)[..., 0], np.zeros(512)])
    x = x.at[2].set(np.linalg.qr(x[2])[0] * 512**0.5)  # So that its loss is the squared length.

    def losses(w, batch):
        return jnp.mean((x[:, batch] @ w - y[:, batch]) ** 2, axis=1)

    @jax.jit
    @jax.vmap
    def error(target):
        adam = optax.adam(optax.cosine_decay_schedule(0.02, len(batches)))
        w, _ = descend(adaptive_eta([target, target]), losses, np.ones(6), adam, batches)
        return jnp.linalg.norm(w - optimum) / np.linalg.norm(optimum)

    # A target leaves room in proportion to its square root, and the third loss uses it.
    targets = jnp.array([1e-1, 1e-2, 1e-3, 1e-4, 0])
    np.testing.assert_array_less(error(targets), 1.2 * targets**0.5 + 0.007)


@pytest.mark.parametrize("optimizer", [optax.sgd(0.05), optax.adam(0.02)], ids=["sgd", "adam"])
def test_the_scale_of_a_later_loss_changes_nothing_even_early(optimizer):
    @jax.jit
    def run(factor):
        def losses(w, _):
            return jnp.append(bowls(w), jnp.abs(w).sum()) * jnp.array([1, factor, 1 / factor])

        return descend(adaptive_eta([9, 9 * factor]), losses, [4, -3], optimizer, np.arange(60))[0]

    plain, *scaled = jax.vmap(run)(jnp.array([1, 1e-6, 0.01, 100, 1e6]))
    np.testing.assert_allclose(scaled, [plain] * 4, atol=1e-3)


@jax.jit
def altered(target, start, offset, wild):
    """A run on the bowls with `offset` added, and at one step `wild` too."""

    def losses(w, step):
        return bowls(w) + offset + jnp.where(step == 200, wild, 0)

    return descend(adaptive_eta([target]), losses, start)


@pytest.mark.parametrize("target", [0.5, 0.0, -1.0])
def test_a_target_out_of_reach_is_reported_and_gives_strict_priority(target):
    w, state = altered(target, (4.0, -3.0), 1.0, 0.0)
    first, second = adaptive_eta([target]).weights(state)
    assert state.unmet.tolist() == [True]
    assert 0 < second < 1e-3 * first
    np.testing.assert_allclose(w, 0, atol=0.01)


def test_a_loss_that_is_still_falling_toward_its_target_leaves_the_next_its_weight():
    balance, steps = adaptive_eta([0.3]), np.arange(1, 1501)

    def last_eta(first):
        losses = jnp.stack([first, jnp.ones_like(first)], axis=1)
        state, _ = jax.lax.scan(lambda s, x: (balance.update(s, x), None), balance.init(), losses)
        return state.weights[1] / state.weights[0]

    # Both are above the target throughout, and end at 0.33.
    falling = 0.2 + 200 / (steps + 40)
    falling, stuck = jax.vmap(last_eta)(jnp.array([falling, np.maximum(falling[-1], 5 / steps)]))
    assert falling > 5 * stuck


def test_a_short_run_meets_its_target_if_its_length_is_given():
    def first_loss(**options):
        def losses(w, _):  # A steep second loss, for which the first η is far too high.
            return jnp.stack([w[0] ** 2 + 1, jnp.exp(-w[0]) + 1e-3])

        balance = adaptive_eta([1.01], **options)
        return losses(descend(balance, losses, [0.2], batches=np.arange(100))[0], None)[0]

    assert first_loss(total_steps=100) == pytest.approx(1.01, rel=0.02)
    assert first_loss() > 1.1


def test_noise_is_not_taken_for_an_unmet_target():
    balance, noise = adaptive_eta([1.0]), np.random.default_rng(0).exponential(size=(2000, 2))

    def step(state, losses):
        return (state := balance.update(state, losses)), state.unmet

    @jax.jit
    def share_unmet(mean):
        return jax.lax.scan(step, balance.init(), mean * noise)[1][1000:].mean()

    assert jax.vmap(share_unmet)(jnp.array([1, 2])).tolist() == pytest.approx([0, 1], abs=0.02)


def test_a_slack_is_over_what_each_loss_reaches_without_the_later_ones():
    def losses(w, _):
        return jnp.append(bowls(w) + jnp.array([4, 0]), (w[0] - 9) ** 2)

    balance = adaptive_eta(slack=[0.25, 0.1], warmup_steps=500)
    w, state = descend(balance, losses, [4, -3], batches=np.arange(2500))
    # The first reaches 4 alone. Within 5, which is a radius of 1, the second reaches 16.
    np.testing.assert_allclose(state.targets, [5, 17.6], rtol=0.01)
    np.testing.assert_allclose(losses(w, None)[:2], state.targets, rtol=0.01)
    assert w[0] > 0.9


def test_the_target_holds_for_held_out_losses():
    w, _ = descend(adaptive_eta([4]), bowls, [4, -3], seen_fn=lambda w, _: bowls(w) + 3)
    np.testing.assert_allclose(w, [0.6, 0.8], atol=0.01)


@pytest.mark.parametrize(
    ("start", "offset", "wild"),
    [
        pytest.param((4.0, -3.0), -10.0, 0.0, id="negative"),
        pytest.param((4.0, -3.0), -1.0, 0.0, id="target 0"),
        pytest.param((0.0, 0.0), 0.0, 0.0, id="first from 0"),
        pytest.param((3.0, 4.000001), 0.0, 0.0, id="last from 0"),
        *(((4.0, -3.0), 0.0, wild) for wild in (np.nan, np.inf, 1e20)),
    ],
)
def test_awkward_losses_reach_the_same_point(start, offset, wild):
    w, state = altered(1 + offset, start, offset, wild)
    np.testing.assert_allclose(w, [0.6, 0.8], atol=0.02)
    chex.assert_tree_all_finite(state)


@pytest.mark.parametrize("targets", [[], [0], [1, 0, 1]])
def test_zero_losses_and_gradients_stay_finite(targets):
    balance = adaptive_eta(targets)
    with jax.debug_nans():
        w, state = descend(balance, lambda w, _: jnp.zeros(len(targets) + 1) * w[0], [4, -3])
    chex.assert_tree_all_finite(state)
    assert w.tolist() == [4, -3]
    assert not state.unmet.any()


def test_no_gradient_flows_through_the_weights_and_the_state_keeps_its_types():
    balance = adaptive_eta([1.0], warmup_steps=1)

    def weight(losses):
        state = balance.update(balance.init(), losses.astype(jnp.bfloat16))
        chex.assert_trees_all_equal_shapes_and_dtypes(state, balance.init())
        return balance.weights(state)[1]

    value, slope = jax.value_and_grad(weight)(jnp.array([1.1, 2.0]))
    assert value > 0.01
    assert not slope.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `targets` or `slack`"),
        ({"targets": [1], "slack": [1]}, "either `targets` or `slack`"),
        ({"slack": [0.1]}, "`slack` needs `warmup_steps`"),
        ({"slack": [-0.1], "warmup_steps": 5}, "at least 0"),
        ({"targets": [1], "warmup_steps": 0.5}, "`warmup_steps` must be a whole number"),
        ({"targets": [1], "total_steps": 0}, "`total_steps` must be a whole number"),
        *(
            ({"targets": bad}, "`targets` must be a list with a finite number")
            for bad in (0.3, [np.nan], [1, np.inf], [1e39], [None], "0.3", ["1"], [[1]], [1, [2]])
        ),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        adaptive_eta(**options)


@pytest.mark.parametrize("losses", [1.0, [1.0], [1.0, 2.0, 3.0], [[1.0, 2.0]]])
def test_losses_of_the_wrong_number_are_refused(losses):
    balance = adaptive_eta([0.3])
    with pytest.raises(ValueError, match=r"`targets` has length 1.*each loss but the last"):
        balance.update(balance.init(), losses)
