"""Copies and conversions of pytrees whose leaves may be random keys."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def copied(tree: Any) -> Any:
    """Arrays that a step can consume without harm to the originals, or the other way round."""

    def copy(leaf: Any) -> jax.Array:
        array = jnp.array(leaf)
        # A weak type, as a Python number has, would harden in the first step and recompile it.
        return array.astype(array.dtype) if getattr(array, "weak_type", False) else array

    return jax.tree.map(copy, tree)


def map_data(fn: Callable[[Any], Any], tree: Any) -> Any:
    """`jax.tree.map`, where `fn` sees the integers inside a random key."""
    return jax.tree.map(lambda leaf: _like(leaf, fn(_data(leaf))), tree)


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Plain arrays under plain names, which outlive changes to Flax's and Optax's containers."""
    return {
        _name(path): np.array(_data(leaf))
        for path, leaf in jax.tree.leaves_with_path(tree)
        if leaf.size  # Orbax refuses empty arrays.
    }


def filled(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `named_arrays`: a tree like `tree` that holds `arrays`."""

    def fill(path: Any, leaf: jax.Array) -> Any:
        return _like(leaf, arrays[_name(path)]) if leaf.size else leaf

    return copied(jax.tree.map_with_path(fill, tree))


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _data(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _like(leaf: Any, data: Any) -> Any:
    if _is_key(leaf):
        return jax.random.wrap_key_data(jnp.asarray(data), impl=jax.random.key_impl(leaf))
    return data
