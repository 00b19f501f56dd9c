"""The network's layers in JAX, for training. `Network.logits` gives the same values."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lexjax._core import Logits, Protect, lex_heads
from lexjax._models.layers import Params
from lexjax._taxonomy import Taxonomy


def logits_of(
    params: Params,
    dense: Float[Array, "rows features"],
    looked_up: Float[Array, "rows width"],
    tax: Taxonomy,
    *,
    protect: Protect = None,
    dropout: Callable[[int, Array], Array] = lambda layer, units: units,
) -> Logits:
    """Every level's logits. `looked_up` is the sparse features' product with the table."""
    k = shared_features(params, dense, looked_up, dropout)
    return lex_heads(params["heads"], k, tax, activation=jax.nn.gelu, protect=protect)


def shared_features(
    params: Params,
    dense: Float[Array, "rows features"],
    looked_up: Float[Array, "rows width"],
    dropout: Callable[[int, Array], Array] = lambda layer, units: units,
) -> Float[Array, "rows width"]:
    """k, which the heads read."""
    hidden = dropout(0, jax.nn.gelu(_linear(params["hidden"], dense)))
    return dropout(1, _linear(params["shared"], hidden) + looked_up)


def _linear(layer: Params, x: Array) -> Array:
    return x @ layer["kernel"] + jnp.expand_dims(layer["bias"], 0)
