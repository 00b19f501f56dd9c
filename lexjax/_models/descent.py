"""One compiled step for the network and the linear model, each on a loss of its own.

Its cost follows the batch's entries. The tables get no gradient of their own shape: each entry
takes the gradient of the sum that it went into, and moves its row by Adagrad.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from lexjax._core import agreement_loss
from lexjax._models.feed import Batch, Entries, Subtree
from lexjax._models.layers import Params
from lexjax._models.recipe import StepSettings
from lexjax._models.traced import drop, logits_of

_MARGIN = 3.0  # By which the linear model's right answer should lead, much as in an SVM.
_FIRST_TABLE_SUM, _FIRST_DIRECT_SUM = 1e-6, 0.1
_INSIDE: Any = {"mode": "promise_in_bounds"}


class Weights(NamedTuple):
    """The network's `table`, its other `layers`, and the `direct` weights in their `Slots`."""

    layers: Params
    table: Any
    direct: Any


class State(NamedTuple):
    """The weights, with Adam's state for the layers and Adagrad's sums of squares for the rest."""

    weights: Weights
    adam: Any
    table_sums: Any
    direct_sums: Any


def first_state(weights: Weights, settings: StepSettings) -> State:
    """Made on the host, where it needs no compilation."""
    shapes = jax.eval_shape(_adam(settings).init, weights.layers)
    adam = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    sums = (np.zeros(shape, np.float32) for shape in (len(weights.table), weights.direct.shape))
    return State(weights, adam, *sums)


@functools.partial(jax.jit, static_argnames="settings", donate_argnames="state")
def step(
    state: State, batch: Batch, nodes: Int[Array, "chunks 8"], rate: Array, settings: StepSettings
) -> tuple[State, Float[Array, "depth"]]:
    """Learn from a batch, at this share of the full `rate`. Returns the network's losses too."""
    (layers, table, direct), of_table, of_direct = state.weights, batch.of_table, batch.of_direct
    rows, columns = len(batch.weights), 1 + sum(len(head["bias"]) for head in layers["heads"])
    looked_up = jnp.zeros((rows, table.shape[1]), table.dtype)
    looked_up = looked_up.at[of_table.rows].add(_products(table, of_table), **_INSIDE)
    (of_layers, of_sums), losses = jax.grad(_network_loss, (0, 1), has_aux=True)(
        layers, looked_up, batch, settings
    )
    updates, adam = _adam(settings).update(of_layers, state.adam, layers)
    layers = jax.tree.map(lambda weight, update: weight + rate * update, layers, updates)

    squares = of_table.values**2 * jnp.mean(of_sums**2, axis=1)[of_table.rows]
    table_sums = state.table_sums.at[of_table.places].add(squares, **_INSIDE)
    rates = settings.table_rate * jax.lax.rsqrt(_FIRST_TABLE_SUM + table_sums[of_table.places])
    moves = _products(of_sums, Entries(None, of_table.rows, -rate * rates * of_table.values))
    table = table.at[of_table.places].add(moves, **_INSIDE)

    direct_sums, chunks = state.direct_sums, of_direct.places
    if len(chunks):
        cells = of_direct.rows[:, None] * columns + nodes.at[chunks].get(**_INSIDE)
        scores = jnp.zeros(rows * columns, direct.dtype)
        scores = scores.at[cells].add(_products(direct, of_direct), **_INSIDE)
        sizes = [len(head["bias"]) for head in layers["heads"]]
        of_scores = jax.grad(_linear_loss)(scores.reshape(rows, columns), batch, sizes)
        grads = of_scores.ravel().at[cells].get(**_INSIDE) * of_direct.values[:, None]
        direct_sums = direct_sums.at[chunks].add(grads**2, **_INSIDE)
        rates = jax.lax.rsqrt(_FIRST_DIRECT_SUM + direct_sums.at[chunks].get(**_INSIDE))
        direct = direct.at[chunks].add(-rate * settings.direct_rate * rates * grads, **_INSIDE)
    return State(Weights(layers, table, direct), adam, table_sums, direct_sums), losses


def _adam(settings: StepSettings) -> optax.GradientTransformation:
    return optax.adamw(settings.learning_rate, weight_decay=settings.weight_decay)


def _products(table: Float[Array, "rows n"], entries: Entries) -> Float[Array, "entries n"]:
    return table.at[entries.places].get(**_INSIDE) * entries.values[:, None]


def _network_loss(
    layers: Params, looked_up: Array, batch: Batch, settings: StepSettings
) -> tuple[Array, Float[Array, "depth"]]:
    """Summed over the rows, with each level's mean beside it."""
    tree: Any = batch.subtree
    heads = [
        {name: _narrowed(part, columns) for name, part in head.items()}
        for head, columns in zip(layers["heads"], tree.columns, strict=True)
    ]
    narrow, losses = layers | {"heads": heads}, []

    def dropout(layer: int, units: Array) -> Array:
        share = settings.dropout
        return drop(jax.random.key(batch.seed), share, layer, units) if share else units

    levels = logits_of(
        narrow, batch.dense, looked_up, tree, protect=settings.protect, dropout=dropout
    )
    for level, logits in enumerate(levels):
        boosted = logits + tree.boosts[level][None]
        loss = agreement_loss(boosted, _allowed(batch, level))
        if settings.smoothing:
            uniform = jax.nn.logsumexp(boosted, axis=1) - logits.mean(axis=1)
            loss += settings.smoothing * (uniform - loss)
        losses.append(loss @ batch.weights)
    totals = jnp.stack(losses)
    return totals.sum(), totals / batch.weights.sum()


def _linear_loss(scores: Float[Array, "rows nodes"], batch: Batch, sizes: list[int]) -> Array:
    """A leaf's logit is the sum of the scores on its path."""
    tree: Subtree = batch.subtree
    logits = jnp.zeros((len(scores), 1), scores.dtype)
    levels = jnp.split(scores, np.cumsum(sizes), axis=1)
    for own, columns, parents in zip(levels, tree.columns, tree.parents, strict=False):
        logits = logits[:, parents] + _narrowed(own, columns)
    allowed = _allowed(batch, tree.depth - 1)
    logits += jnp.where(allowed, -_MARGIN, 0) + tree.boosts[-1][None]
    return agreement_loss(logits, allowed) @ batch.weights


def _narrowed(level: Float[Array, "... size"], columns: Int[Array, "some"]) -> Array:
    return level if level.shape[-1] == len(columns) else level.at[..., columns].get(**_INSIDE)


def _allowed(batch: Batch, level: int) -> Bool[Array, "rows columns"]:
    places = jnp.arange(batch.subtree.sizes[level])[None]
    return (batch.spans[:, level, :1] <= places) & (places < batch.spans[:, level, 1:])
