"""Copies and conversions of pytrees whose leaves may be random keys, or sharded."""

from collections.abc import Callable, Mapping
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
    arrays = {name: np.array(_data(leaf)) for name, leaf in _named(tree).items()}
    canonical = jax.dtypes.canonicalize_dtype
    return {name: a.astype(canonical(a.dtype), copy=False) for name, a in arrays.items()}


def named_types(tree: Any) -> dict[str, str]:
    """The type and shape of each of `named_arrays`, found without reading them."""
    shapes = jax.eval_shape(lambda leaves: jax.tree.map(_data, leaves), _named(tree))
    return {name: f"{leaf.dtype}{list(leaf.shape)}" for name, leaf in shapes.items()}


def filled(tree: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `named_arrays`: a tree like `tree` that holds `arrays`."""

    def fill(path: Any, leaf: jax.Array) -> Any:
        if not np.size(leaf):
            return jnp.zeros_like(leaf)
        array = arrays[_name(path)]
        return _like(leaf, array if _is_key(leaf) else array.view(jnp.result_type(leaf)))

    return copied(jax.tree.map_with_path(fill, tree))


def differences(was: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, str]:
    """A phrase for each name whose value has changed."""
    return {
        name: f"{name} was {was.get(name)!r} and is now {now.get(name)!r}"
        for name in {**was, **now}
        if was.get(name) != now.get(name)
    }


def _named(tree: Any) -> dict[str, Any]:
    named = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        if _name(path) in named:
            raise ValueError(f"Two arrays would both be saved as {_name(path)!r}. Rename one.")
        if np.size(leaf):  # Orbax refuses empty arrays.
            named[_name(path)] = leaf
    return named


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _data(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _like(leaf: Any, data: Any) -> Any:
    if _is_key(leaf):
        return jax.random.wrap_key_data(jnp.asarray(data), dtype=leaf.dtype)
    return data
