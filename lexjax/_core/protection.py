"""A view of the features for each level, through which it cannot move the coarser logits."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from lexjax._core.projection import nested_projections
from lexjax._core.sharding import rowwise, sharded_like, varying_like

Activation = Callable[[Array], Array] | None


def protect_logits(
    k: Float[Array, "... width"], kernels: list[Float[Array, "width _"]], activation: Activation
) -> list[Float[Array, "... width"]]:
    """A copy of `k` per kernel, whose gradient leaves the earlier kernels' logits unchanged."""
    if len(kernels) == 1:
        return [k]
    # In shard_map, a custom derivative needs all its arguments to differ along the same axes.
    k = varying_like(k, kernels)
    coarser = [varying_like(stop_gradient(kernel), k) for kernel in kernels[:-1]]
    return [k, *_views(k, stop_gradient(slopes_at(k, activation)), coarser)]


def slopes_at(k: Float[Array, "... width"], activation: Activation) -> Array | None:
    """The activation's derivative at each entry of `k`, or None for no activation."""
    if activation is None:
        return None
    return jax.jvp(activation, (stop_gradient(k),), (jnp.ones_like(k),))[1]


def views_as_defined(k: Array, slopes: Array | None, kernels: list[Array]) -> list[Array]:
    """The definition: P k + stop_gradient(k − P k), with P = I − A⁺A for each finer level.

    The paper projects the activated features. That is the same for ReLU, but only projecting the
    pre-activation is exact for every activation.
    """
    rows, row_slopes = jax.tree.map(lambda x: x.reshape(-1, k.shape[-1]), (k, slopes))
    free_parts = [part.reshape(k.shape) for part in nested_projections(rows, row_slopes, kernels)]
    return [free + stop_gradient(k - free) for free in free_parts]


# Run as it stands, the definition would change the logits by rounding and leave the factorisation
# in prediction. So its value is written as the identity that it is, and only its derivative is run.
@jax.custom_jvp
def _views(k: Array, slopes: Array | None, kernels: list[Array]) -> list[Array]:
    return [k] * len(kernels)


@_views.defjvp
def _views_jvp(primals: tuple, tangents: tuple) -> tuple[list[Array], list[Array]]:
    # Calling `_views` again keeps the projection in higher derivatives.
    projected = _tangents(*primals, tangents[0])
    return _views(*primals), [sharded_like(tangent, primals[0]) for tangent in projected]


@rowwise
def _tangents(k: Array, slopes: Array | None, kernels: list[Array], tangent: Array) -> list[Array]:
    return jax.jvp(lambda k: views_as_defined(k, slopes, kernels), (k,), (tangent,))[1]
