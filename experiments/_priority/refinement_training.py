"""One loop, under `lax.scan`, for the old models and for every way of refining them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from lexjax._core import Activation

Layer = dict[str, Array]


class Rows(NamedTuple):
    """Inputs, and the numbers of their classes."""

    x: Any
    y: Any


class Schedule(NamedTuple):
    """Adam, with a rate that falls along a cosine."""

    steps: int
    batch_size: int
    rate: float

    def adam(self) -> optax.GradientTransformation:
        """The optimiser."""
        return optax.adam(optax.cosine_decay_schedule(self.rate, self.steps))


@dataclasses.dataclass(frozen=True)
class Network:
    """A trunk, as `features(trunk, x)` before its last activation, under linear heads."""

    features: Callable[[Any, Any], Array]
    activation: Activation

    def activated(self, k: Array) -> Array:
        """What a head takes."""
        return k if self.activation is None else self.activation(k)

    def logits(self, head: Layer, k: Array) -> Array:
        """A head's logits at the features `k`."""
        return self.activated(k) @ head["kernel"] + head["bias"][None]

    def embed(self, trunk: Any, x: Any) -> Array:
        """The features of many rows, in batches of one size so that one program serves."""
        batches = np.resize(np.arange(len(x)), (-(-len(x) // 100), 100))
        features = jax.jit(self.features)
        return jnp.asarray(np.concatenate([features(trunk, x[rows]) for rows in batches])[: len(x)])


def dense(key: Array, *shape: int) -> Layer:
    """A new layer, whose last axis is its outputs."""
    return {"kernel": jax.nn.initializers.lecun_normal()(key, shape), "bias": jnp.zeros(shape[-1])}


def cross_entropy(logits: Array, y: Array) -> Array:
    """The mean over the rows."""
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()


def train(
    loss: Callable[..., Array],
    optimizer: optax.GradientTransformation,
    params: Any,
    state: optax.OptState,
    columns: tuple[Any, ...],
    schedule: Schedule,
    key: Array,
) -> Any:
    """The weights after steps down `loss(params, *batch)`, on random rows of `columns`."""

    def step(carry: tuple[Any, Any], rows: Array) -> tuple[tuple[Any, Any], None]:
        params, state = carry
        gradient = jax.grad(loss)(params, *(jnp.asarray(column)[rows] for column in columns))
        updates, state = optimizer.update(gradient, state, params)
        return (optax.apply_updates(params, updates), state), None

    batches = jax.random.randint(key, (schedule.steps, schedule.batch_size), 0, len(columns[0]))
    return jax.lax.scan(step, (params, state), batches)[0][0]


@functools.partial(jax.jit, static_argnames=("network", "schedule"))
def train_plainly(network: Network, params: Any, rows: Rows, schedule: Schedule, key: Array) -> Any:
    """`params["trunk"]` and `params["head"]` after training on `rows`."""

    def loss(params: Any, x: Array, y: Array) -> Array:
        k = network.features(params["trunk"], x)
        return cross_entropy(network.logits(params["head"], k), y)

    adam = schedule.adam()
    return train(loss, adam, params, adam.init(params), rows, schedule, key)


def train_head(network: Network, head: Layer, k: Rows, schedule: Schedule, key: Array) -> Layer:
    """A head after training on features that stay as they are."""
    alone = dataclasses.replace(network, features=_as_given)
    return train_plainly(alone, {"trunk": None, "head": head}, k, schedule, key)["head"]


def _as_given(_: None, k: Array) -> Array:
    return k
