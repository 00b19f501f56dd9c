"""Small numerical helpers that stay finite at zero."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def working_dtype(*arrays: Any) -> jnp.dtype:
    """The arrays' common type, and at least float32."""
    is_double = any(jnp.result_type(array) == jnp.float64 for array in arrays)
    return jnp.dtype(jnp.float64 if is_double else jnp.float32)


def rank_tolerance(dtype: Any) -> float:
    """The length under which what is left of a unit vector is rounding, not a new direction."""
    return {8: 1e-12, 4: 1e-5}.get(jnp.dtype(dtype).itemsize, 2e-2)


def is_traced(*values: Any) -> bool:
    """Whether any value is hidden by `jit` or another transformation, and cannot be checked."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def rescale(x: Float[Array, "... d"]) -> tuple[Float[Array, "... d"], Float[Array, "... 1"]]:
    """`x` divided by its largest entry, so that squares cannot underflow, and that divisor."""
    largest = jax.lax.stop_gradient(jnp.max(jnp.abs(x), axis=-1, keepdims=True, initial=0))
    divisor = jnp.where(largest == 0, 1, largest)
    return x / divisor, divisor


def unit_or_zero(x: Float[Array, "... d"], shortest: float | Array = 0.0) -> Float[Array, "... d"]:
    """`x` at unit length, or zero where it is no longer than `shortest`. NaN stays NaN."""
    squared = jnp.sum(x * x, axis=-1, keepdims=True)
    negligible = squared <= shortest**2
    return jnp.where(negligible, 0, x / jnp.sqrt(jnp.where(negligible, 1, squared)))
