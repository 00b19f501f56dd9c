import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.linalg
from flax import linen, nnx

from lexjax.optim import protect, protect_from
from lexjax.training import Model, fit

KEY = jax.random.key(0)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


X = normal(0, 6, 20)
PARAMS = {"kernel": normal(1, 20, 3), "new": normal(2, 4)}
STEP = {"kernel": normal(3, 20, 3), "new": normal(4, 4)}


def linear(params, x):
    return x @ params["kernel"]


def first_update(guard, params, step):
    return guard.update(step, guard.init(params))[0]


@pytest.fixture(scope="module")
def guard():
    return protect(linear, PARAMS, X, key=KEY)


@pytest.mark.parametrize("width", [20, 200], ids=["full basis", "reflections"])
def test_a_small_tolerance_gives_the_null_space_projection(width):
    x, kernel, step = normal(0, 6, width), normal(1, width, 3), normal(2, width, 3)
    guard = protect(lambda w, x: x @ w, kernel, x, key=KEY, tolerance=1e-4, probes=16)
    free = scipy.linalg.null_space(x.astype(float))
    np.testing.assert_allclose(first_update(guard, kernel, step), free @ free.T @ step, atol=1e-3)


def test_long_training_uses_the_tolerance_and_no_more(guard):
    x, y = normal(5, 8, 20), 5 * normal(6, 8, 3)
    optimizer = optax.chain(optax.adam(0.05), guard)

    def loss(params):
        return jnp.mean((linear(params, x) - y) ** 2)

    def step(carry, _):
        updates, state = optimizer.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    (params, state), _ = jax.lax.scan(step, (PARAMS, optimizer.init(PARAMS)), length=2000)
    old = linear(PARAMS, X)
    drift = np.sqrt(np.mean((linear(params, X) - old) ** 2)) / old.std()
    assert drift == pytest.approx(float(state[1]["drift"]), 0.2)
    assert 0.04 < state[1]["drift"] <= 0.08
    assert loss(params) < 1e-3 * loss(PARAMS)


def test_updates_that_add_up_are_taken_back_to_the_tolerance(guard):
    state, total = guard.init(PARAMS), 0
    for _ in range(60):
        update, state = guard.update(STEP, state)
        total += update["kernel"]
    drift = np.sqrt(np.mean((X @ total) ** 2)) / linear(PARAMS, X).std()
    assert drift == pytest.approx(0.08, 0.2)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_outputs_scale_does_not_matter(guard, scale):
    scaled = protect(lambda params, x: scale * linear(params, x), PARAMS, X, key=KEY)
    found, expected = (first_update(g, PARAMS, STEP)["kernel"] for g in (scaled, guard))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_new_weights_and_zeros_pass_unchanged(guard):
    np.testing.assert_array_equal(first_update(guard, PARAMS, STEP)["new"], STEP["new"])
    update, state = guard.update(jax.tree.map(np.zeros_like, STEP), guard.init(PARAMS))
    assert not update["kernel"].any()
    assert all(np.isfinite(array).all() for array in state.values())


def test_a_scalar_is_guarded_and_a_wide_unused_array_is_not():
    params = {"gain": np.float32(2), "wide": normal(0, 300, 2)}
    guard = protect(lambda params, x: params["gain"] * x, params, X, key=KEY, probes=64)
    update = first_update(guard, params, params)
    assert update["gain"] == pytest.approx(0.08 * 2, 0.25)
    np.testing.assert_array_equal(update["wide"], params["wide"])


def test_unseen_rows_of_a_table_are_free_and_its_memory_is_linear():
    table, step, seen = normal(0, 3000, 4), normal(1, 3000, 4), np.arange(5, 3000, 50)
    guard = protect(lambda t, rows: t[rows], table, seen, key=KEY, tolerance=1e-4, probes=16)
    expected = step * ~np.isin(np.arange(3000), seen)[:, None]
    np.testing.assert_allclose(first_update(guard, table, step), expected, atol=1e-3)
    assert sum(map(np.size, guard.init(table).values())) <= 2 * table.size + 64 * 3004 + 3


def test_a_saved_state_goes_on_in_a_grown_model(guard, tmp_path):
    _, state = guard.update(STEP, guard.init(PARAMS))
    np.savez(tmp_path / "guard.npz", **state)
    step = {"kernel": np.hstack([STEP["kernel"], normal(7, 20, 2)]), "head": normal(8, 5)}
    with np.load(tmp_path / "guard.npz") as saved:
        found = first_update(protect_from(saved, step), step, step)
    expected = np.hstack([guard.update(STEP, state)[0]["kernel"], step["kernel"][:, 3:]])
    np.testing.assert_allclose(found["kernel"], expected, atol=1e-6)
    np.testing.assert_array_equal(found["head"], step["head"])


class Reader(nnx.Module):
    def __init__(self, rngs):
        self.embed, self.norm = nnx.Embed(9, 4, rngs=rngs), nnx.LayerNorm(4, rngs=rngs)
        self.conv = nnx.Conv(4, 4, 3, rngs=rngs)
        self.attend = nnx.MultiHeadAttention(2, 4, decode=False, use_bias=False, rngs=rngs)

    def __call__(self, tokens):
        return self.attend(self.norm(self.conv(self.embed(tokens))))[:, 0, :2]


def test_every_kind_of_layer_under_the_nnx_optimizer():
    model, tokens = Reader(nnx.Rngs(0)), np.random.default_rng(0).integers(0, 5, (8, 3))
    graph, params = nnx.split(nnx.clone(model))
    outputs = jax.jit(lambda params, x: nnx.merge(graph, params)(x))
    guard = protect(outputs, params, tokens, key=KEY, probes=32)
    optimizer = nnx.Optimizer(model, optax.chain(optax.scale(1), guard), wrt=nnx.Param)
    step = jax.tree.map(lambda w: 0.3 * normal(w.size, *w.shape), params)
    nnx.jit(nnx.Optimizer.update)(optimizer, model, step)
    old, new = outputs(params, tokens), outputs(nnx.state(model), tokens)
    unguarded = outputs(jax.tree.map(np.add, params, step), tokens)
    assert np.abs(new - old).max() < 0.05 * np.abs(unguarded - old).max()
    np.testing.assert_allclose(
        (model.embed.embedding[...] - params["embed"]["embedding"][...])[5:],
        step["embed"]["embedding"][5:],
        atol=1e-3,
    )


def test_an_equinox_model_in_bfloat16_with_pytrees_of_rows_and_outputs():
    model = eqx.nn.MLP(20, 2, 4, 1, jnp.tanh, dtype=jnp.bfloat16, key=KEY)

    def outputs(model, x):
        with jax.numpy_rank_promotion("allow"):
            return {"y": jax.vmap(model)(x["rows"]), "class": jnp.zeros(6, int)}

    guard = protect(outputs, model, {"rows": X}, key=KEY, probes=16)
    arrays = eqx.filter(model, eqx.is_array)
    step = jax.tree.map(lambda w: jnp.asarray(normal(1, *w.shape), w.dtype), arrays)
    update = first_update(guard, arrays, step)
    old, new, unguarded = (
        outputs(m, {"rows": X})["y"]
        for m in (model, eqx.apply_updates(model, update), eqx.apply_updates(model, step))
    )
    assert update.layers[0].weight.dtype == jnp.bfloat16
    assert np.abs(new - old).max() < 0.05 * np.abs(unguarded - old).max()


def test_fit_guards_a_linen_model_and_resumes_with_the_guards_state(tmp_path):
    module, x, y = linen.Dense(3), normal(5, 8, 20), 5 * normal(6, 8, 3)
    model = Model.from_linen(module, module.init(KEY, X))

    def outputs(params, x):
        return model.apply(params, model.state, x, train=False, key=None)[0]

    def losses(outputs, y, weights):
        return jnp.mean((outputs - y) ** 2)[None]

    optimizer = optax.chain(optax.adam(0.5), protect(outputs, model.params, X, key=KEY))
    run = functools.partial(fit, model, optimizer, np.tile(x, (9, 1)), np.tile(y, (9, 1)), None)
    run = functools.partial(run, batch_size=4, losses_fn=losses, progress=False)
    whole, _ = run(epochs=2)
    run(epochs=1, checkpoint_dir=tmp_path)
    resumed, _ = run(epochs=2, checkpoint_dir=tmp_path, resume=True)
    np.testing.assert_array_equal(resumed(x), whole(x))
    assert np.sqrt(np.mean((whole(X) - model(X)) ** 2)) < 0.12 * model(X).std()
    assert losses(whole(x), y, None) < 0.2 * losses(model(x), y, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outputs_fn": lambda params, x: x}, "do not depend on the weights"),
        ({"outputs_fn": lambda params, x: linear(params, x).argmax(1)}, "logits, not classes"),
        ({"x": X * np.nan}, "outputs hold NaN"),
        ({"x": X[:0]}, "one or more rows"),
        ({"x": (X, X[:2])}, "as many rows"),
        ({"tolerance": 0}, "`tolerance` must be"),
        ({"rank": 0}, "`rank` must be"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"outputs_fn": linear, "params": PARAMS, "x": X, "key": KEY, "probes": 2}
    with pytest.raises(ValueError, match=message):
        protect(**arguments | change)


def test_another_pytree_is_refused(guard):
    state, narrow = guard.init(PARAMS), PARAMS | {"kernel": X}
    for other in (narrow, PARAMS | {"more": X}, {"kernel": PARAMS["kernel"]}):
        for call in (guard.init, functools.partial(guard.update, state=state)):
            with pytest.raises(ValueError, match="not of the pytree that was protected"):
                call(other)
    with pytest.raises(ValueError, match=r"protects 'kernel' of shape \[20, 3\]"):
        protect_from(state, narrow)
    for broken in (((), state), {n: a for n, a in state.items() if n != "basis1:kernel"}):
        with pytest.raises(ValueError, match="not a whole state"):
            protect_from(broken, PARAMS)
