"""Losses that conflict on ImageCLEF A, and whole runs under each rule for combining them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import NDArray

import lexjax
from experiments._runs.ablation_tasks import Rows

BATCH_SIZE, RATE, BLOOP_RATE = 128, 3e-3, 0.01


class Case(NamedTuple):
    """A perceptron and its losses: those of some levels, and then perhaps its weights' size."""

    title: str
    names: tuple[str, ...]
    sizes: tuple[int, ...]  # Of the trunk's layers. ReLU stands between them.
    levels: tuple[int, ...]
    sweeps: tuple[tuple[float, ...], ...]  # The fixed weights to try for each later loss.
    targets: tuple[tuple[float, ...], ...]

    def init(self, seed: int, rows: Rows) -> Any:
        """The trunk's layers, and then a head for each level."""
        shapes = [*itertools.pairwise((rows.x.shape[1], *self.sizes))]
        shapes += [(self.sizes[-1], rows.tax.sizes[level]) for level in self.levels]
        normal = np.random.default_rng(seed).normal
        layers = [(normal(0, n**-0.5, (m, n)), np.zeros((m, 1))) for n, m in shapes]
        return jax.tree.map(np.float32, layers)

    def losses(self, layers: Any, x: Array, y: Array) -> Array:
        """The vector of losses, most important first."""
        trunk, heads = layers[: len(self.sizes)], layers[len(self.sizes) :]
        x = jax.nn.relu(trunk[0][0] @ x.T + trunk[0][1])  # With so few units, rows last is faster.
        for kernel, bias in trunk[1:]:
            x = kernel @ x + bias
        losses = []
        for (kernel, bias), level in zip(heads, self.levels, strict=True):
            labels = jax.nn.one_hot(y[:, level], len(bias), axis=0)
            losses.append(optax.softmax_cross_entropy(kernel @ x + bias, labels, axis=0).mean())
        size = sum(jnp.abs(w).sum() for w, _ in layers) / sum(w.size for w, _ in layers)
        return jnp.stack([*losses, size][: len(self.names)])


CASES = {
    "trunk": Case(
        title="A narrow trunk",
        names=("level 1", "leaves"),
        sizes=(16, 3),
        levels=(0, 2),
        sweeps=((0.03, 0.06, 0.1, 0.2, 0.3, 0.6, 1, 3, 10),),
        targets=((0.3,), (0.35,), (0.4,)),
    ),
    "sparsity": Case(
        title="Accuracy before sparsity",
        names=("level 1", "mean absolute weight"),
        sizes=(32,),
        levels=(0,),
        sweeps=((0.1, 0.3, 0.6, 1, 1.5, 2.5, 4, 6, 10),),
        targets=((0.15,), (0.2,), (0.3,)),
    ),
    "three": Case(
        title="Three losses",
        names=("level 1", "level 2", "mean absolute weight"),
        sizes=(16, 3),
        levels=(0, 1),
        sweeps=((0.1, 0.2, 0.4, 0.8, 1.6), (0.5, 1, 2, 4, 8)),
        targets=((0.3, 0.9), (0.35, 0.85), (0.4, 0.95)),
    ),
}


class Rule(NamedTuple):
    """`step(losses_fn, params, state)` gives the optimiser's direction and the next state."""

    init: Callable[[Any], Any]
    step: Callable[[Callable[[Any], Array], Any, Any], tuple[Any, Any]]


def weighted_sum(weights: Array) -> Rule:
    """The gradient of the sum with these fixed weights. It tallies the losses, as trainers do."""

    def step(fn: Any, params: Any, tally: Array) -> tuple[Any, Array]:
        losses, pullback = jax.vjp(fn, params)
        return pullback(weights)[0], tally + losses

    return Rule(lambda _: jnp.zeros_like(weights), step)


def lexicographic(weights: Array) -> Rule:
    """`lex_value_and_grad` of the weighted losses."""

    def step(fn: Any, params: Any, _: None) -> tuple[Any, None]:
        return lexjax.lex_value_and_grad(lambda p: weights * fn(p))(params)[1], None

    return Rule(lambda _: None, step)


def bloop(weights: Array) -> Rule:
    """Hsieh et al. (2024): the later gradient loses its part along the first's running mean.

    The rule has two levels, so all the later losses count as one.
    """

    def step(fn: Any, params: Any, mean: Any) -> tuple[Any, Any]:
        pullback, pick = jax.vjp(fn, params)[1], jnp.zeros_like(weights).at[0].set(1)
        (first,), (later,) = pullback(pick), pullback(weights - pick)
        mean = optax.incremental_update(first, mean, BLOOP_RATE)
        along = optax.tree.vdot(later, mean) / (optax.tree.vdot(mean, mean) + 1e-30)
        return jax.tree.map(lambda a, b, m: a + b - along * m, first, later, mean), mean

    return Rule(optax.tree.zeros_like, step)


def feedback(setting: Array) -> Rule:
    """`adaptive_eta` with its defaults. `setting` is the targets, then the later losses' factor."""
    factors = jnp.full_like(setting, setting[-1]).at[0].set(1)
    balance = lexjax.optim.adaptive_eta(targets=(factors * setting)[:-1])

    def step(fn: Any, params: Any, state: Any) -> tuple[Any, Any]:
        losses, pullback = jax.vjp(lambda p: factors * fn(p), params)
        return pullback(balance.weights(state))[0], balance.update(state, losses)

    return Rule(lambda _: balance.init(), step)


RULES = {"sum": weighted_sum, "lex": lexicographic, "bloop": bloop, "eta": feedback}


def settings_of(case: Case, rule: str) -> list[Sequence[float]]:
    """What a rule is run with. With three losses, the two slow rules get 3 × 3 weights."""
    if rule == "eta":
        return [(*targets, factor) for targets in case.targets for factor in (1, 100, 0.01)]
    stride = 1 if rule == "sum" else len(case.sweeps)
    factor = 4 if rule == "bloop" else 1  # It needs more weight to move the first loss as far.
    sweeps = ([factor * weight for weight in sweep[::stride]] for sweep in case.sweeps)
    return list(itertools.product([1], *sweeps))


def draw_batches(rows: int, steps: int, seed: int) -> NDArray[np.int32]:
    """The row numbers of each step, in a new order each epoch."""
    random, needed = np.random.default_rng(seed), steps * BATCH_SIZE
    order = np.concatenate([random.permutation(rows) for _ in range(-(-needed // rows))])
    return order[:needed].reshape(steps, BATCH_SIZE).astype(np.int32)


def begin(rule: Rule, params: Any) -> Any:
    """What `advance` carries from step to step."""
    return params, _adam(1).init(params), rule.init(params)


def advance(case: Case, rule: Rule, start: Any, x: Array, y: Array, batches: Array) -> Any:
    """A step of Adam for each batch of row numbers."""

    def step(now: Any, batch: Array) -> tuple[Any, None]:
        params, adam, state = now
        direction, state = rule.step(lambda p: case.losses(p, x[batch], y[batch]), params, state)
        updates, adam = _adam(len(batches)).update(direction, adam)
        return (optax.apply_updates(params, updates), adam, state), None

    return jax.lax.scan(step, start, batches)[0]


def _adam(steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(RATE, steps))
