"""The one compiled step, for a network on a tree or a graph, and for the linear model beside it.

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

from lexjax._answers import gelu, linear
from lexjax._core import Protect, agreement_loss, lex_heads
from lexjax._labels import UNKNOWN
from lexjax._models.batches import Batch, Entries, PathLabels, SetLabels
from lexjax._models.forward import Params, shared_features
from lexjax._models.outputs import sum_downward
from lexjax._models.recipe import Rates

_MARGIN = 3.0  # By which the linear model's right answer should lead, much as in an SVM.
_FIRST_TABLE_SUM, _FIRST_DIRECT_SUM = 1e-6, 0.1
_INSIDE: Any = {"mode": "promise_in_bounds"}


class Trainable(NamedTuple):
    """The network's `table`, its other `layers`, and the `direct` weights in their `Slots`."""

    layers: Params
    table: Any
    direct: Any


class State(NamedTuple):
    """The weights, with Adam's state for the layers and Adagrad's sums of squares for the rest."""

    weights: Trainable
    adam: Any
    table_sums: Any
    direct_sums: Any


def first_state(weights: Trainable) -> State:
    """Made on the host, where it needs no compilation."""
    shapes = jax.eval_shape(_adam(Rates()).init, weights.layers)
    adam = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    sums = (np.zeros(shape, np.float32) for shape in (len(weights.table), weights.direct.shape))
    return State(weights, adam, *sums)


@functools.partial(jax.jit, static_argnames="protect", donate_argnames="state")
def step(
    state: State,
    batch: Batch,
    nodes: Int[Array, "chunks 8"],
    rates: Rates,
    pace: Array,
    protect: Protect,
) -> tuple[State, Float[Array, "heads"]]:
    """Learn from a batch, at the share `pace` of the full rates. Returns each head's loss too."""
    (layers, table, direct), entries = state.weights, batch.of_table
    looked_up = jnp.zeros((len(batch.weights), table.shape[1]), table.dtype)
    looked_up = looked_up.at[entries.rows].add(_products(table, entries), **_INSIDE)
    (of_layers, of_sums), losses = jax.grad(_network_loss, (0, 1), has_aux=True)(
        layers, looked_up, batch, rates, protect
    )
    updates, adam = _adam(rates).update(of_layers, state.adam, layers)
    layers = jax.tree.map(lambda weight, update: weight + pace * update, layers, updates)

    squares = entries.values**2 * jnp.mean(of_sums**2, axis=1)[entries.rows]
    table_sums = state.table_sums.at[entries.places].add(squares, **_INSIDE)
    sizes = rates.table_rate * jax.lax.rsqrt(_FIRST_TABLE_SUM + table_sums[entries.places])
    moves = _products(of_sums, Entries(None, entries.rows, -pace * sizes * entries.values))
    table = table.at[entries.places].add(moves, **_INSIDE)

    direct_sums = state.direct_sums
    if len(batch.of_direct.places):
        levels = [len(head["bias"]) for head in layers["heads"]]
        direct, direct_sums = _linear_step(state, batch, nodes, levels, pace * rates.direct_rate)
    return State(Trainable(layers, table, direct), adam, table_sums, direct_sums), losses


def _adam(rates: Rates) -> optax.GradientTransformation:
    return optax.adamw(rates.learning_rate, weight_decay=rates.weight_decay)


def _products(table: Float[Array, "rows n"], entries: Entries) -> Float[Array, "entries n"]:
    return table.at[entries.places].get(**_INSIDE) * entries.values[:, None]


def _network_loss(
    layers: Params, looked_up: Array, batch: Batch, rates: Rates, protect: Protect
) -> tuple[Array, Float[Array, "heads"]]:
    """Summed over the rows, with each head's mean beside it."""

    def dropout(layer: int, units: Array) -> Array:
        if rates.dropout is None:
            return units
        key, kept = jax.random.fold_in(jax.random.key(batch.seed), layer), 1 - rates.dropout
        return jnp.where(_uniform(key, units.shape) < kept, units / kept, 0)

    k = shared_features(layers, batch.dense, looked_up, dropout)
    if isinstance(batch.labels, SetLabels):
        losses = _set_losses(layers["heads"], k, batch.labels)
    else:
        losses = _path_losses(layers["heads"], k, batch.labels, rates.smoothing, protect)
    totals = jnp.stack([loss @ batch.weights for loss in losses])
    return totals.sum(), totals / batch.weights.sum()


def _set_losses(heads: list[Params], k: Array, labels: SetLabels) -> list[Array]:
    """Each row's binary cross-entropy, summed over the nodes that count for it."""
    logits = labels.priors[None] + linear(heads[0], gelu(k))
    losses = optax.sigmoid_binary_cross_entropy(logits, labels.targets)
    return [losses.sum(axis=1, where=labels.targets != UNKNOWN)]


def _path_losses(
    heads: list[Params], k: Array, labels: PathLabels, smoothing: Any, protect: Protect
) -> list[Array]:
    """Each level's cross-entropy for each row, on the batch's part of the tree."""
    tree: Any = labels.subtree
    heads = [
        {name: _narrowed(part, columns) for name, part in head.items()}
        for head, columns in zip(heads, tree.columns, strict=True)
    ]
    losses = []
    for level, logits in enumerate(
        lex_heads(heads, k, tree, activation=jax.nn.gelu, protect=protect)
    ):
        boosted = logits + tree.boosts[level][None]
        loss = agreement_loss(boosted, _allowed(labels, level))
        if smoothing is not None:
            uniform = jax.nn.logsumexp(boosted, axis=1) - logits.mean(axis=1)
            loss += smoothing * (uniform - loss)
        losses.append(loss)
    return losses


def _linear_step(
    state: State, batch: Batch, nodes: Array, levels: list[int], rate: Array
) -> tuple[Array, Array]:
    """The linear model's weights and sums of squares, after a step on a loss of its own."""
    direct, entries, chunks = state.weights.direct, batch.of_direct, batch.of_direct.places
    rows, columns = len(batch.weights), 1 + sum(levels)
    cells = entries.rows[:, None] * columns + nodes.at[chunks].get(**_INSIDE)
    scores = jnp.zeros(rows * columns, direct.dtype)
    scores = scores.at[cells].add(_products(direct, entries), **_INSIDE)
    of_scores = jax.grad(_linear_loss)(scores.reshape(rows, columns), batch, levels)
    grads = of_scores.ravel().at[cells].get(**_INSIDE) * entries.values[:, None]
    sums = state.direct_sums.at[chunks].add(grads**2, **_INSIDE)
    sizes = jax.lax.rsqrt(_FIRST_DIRECT_SUM + sums.at[chunks].get(**_INSIDE))
    return direct.at[chunks].add(-rate * sizes * grads, **_INSIDE), sums


def _linear_loss(scores: Float[Array, "rows nodes"], batch: Batch, levels: list[int]) -> Array:
    tree, by_level = batch.labels.subtree, jnp.split(scores, np.cumsum(levels), axis=1)
    scores = jnp.hstack(list(map(_narrowed, by_level, tree.columns)))
    allowed = _allowed(batch.labels, tree.depth - 1)
    margins = jnp.where(allowed, -_MARGIN, 0) + tree.boosts[-1][None]
    return agreement_loss(sum_downward(scores, tree.parents) + margins, allowed) @ batch.weights


def _narrowed(level: Float[Array, "... size"], columns: Int[Array, "some"]) -> Array:
    return level if level.shape[-1] == len(columns) else level.at[..., columns].get(**_INSIDE)


def _allowed(labels: PathLabels, level: int) -> Bool[Array, "rows columns"]:
    places = jnp.arange(labels.subtree.sizes[level])[None]
    return (labels.spans[:, level, :1] <= places) & (places < labels.spans[:, level, 1:])


def _uniform(key: Array, shape: tuple[int, ...]) -> Array:
    """Bytes, since four come for the price of one float, and drawing them is much of a step."""
    words = jax.random.bits(key, (shape[0], -(-shape[1] // 4)), jnp.uint32)
    bytes_ = jax.lax.bitcast_convert_type(words, jnp.uint8).reshape(shape[0], -1)
    return (bytes_[:, : shape[1]].astype(jnp.float32) + 0.5) / 256
