"""Copies and conversions of pytrees whose leaves may be random keys, or sharded."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh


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


def put(leaf: Any, sharding: Any) -> jax.Array:
    """`leaf`, which every process must have, with a sharding that may span them."""
    if sharding.is_fully_addressable or not getattr(leaf, "is_fully_addressable", True):
        return jax.device_put(leaf, sharding)
    data = np.asarray(_data(leaf))
    return _like(leaf, jax.make_array_from_callback(data.shape, sharding, data.__getitem__))


def on_host(leaf: Any) -> np.ndarray:
    """A whole array. All processes must ask for one that is split between them."""
    if isinstance(leaf, jax.Array) and not (leaf.is_fully_addressable or leaf.is_fully_replicated):
        leaf = multihost_utils.process_allgather(leaf, tiled=True)
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype))


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Plain arrays under plain names, which outlive changes to Flax's and Optax's containers."""
    return {name: on_host(_data(leaf)) for name, leaf in _named(tree).items()}


def named_types(tree: Any) -> dict[str, str]:
    """The type and shape of each of `named_arrays`, found without reading them."""
    shapes = jax.eval_shape(lambda leaves: jax.tree.map(_data, leaves), _named(tree))
    return {name: f"{leaf.dtype}{list(leaf.shape)}" for name, leaf in shapes.items()}


def filled(tree: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `named_arrays`: a tree that holds `arrays`, and is placed as `tree` is."""

    def fill(path: Any, leaf: Any) -> Any:
        if not np.size(leaf):
            return jnp.zeros_like(leaf)
        array = arrays[name_of(path)]
        array = _like(leaf, array if _is_key(leaf) else array.view(jnp.result_type(leaf)))
        is_placed = mesh_of(leaf) or getattr(leaf, "committed", False)
        return put(array, leaf.sharding) if is_placed else array

    return copied(jax.tree.map_with_path(fill, tree))


def mesh_of(leaf: Any) -> Mesh | None:
    """The mesh of devices that an array is on, if any."""
    mesh = getattr(getattr(leaf, "sharding", None), "mesh", None)
    return mesh if isinstance(mesh, Mesh) else None


def name_of(path: Any) -> str:
    """A leaf's dotted path."""
    return jax.tree_util.keystr(path, simple=True, separator=".")


def first_difference(one: Mapping[str, str], other: Mapping[str, str]) -> tuple[str, str, str]:
    """The first name whose type differs between two unequal `named_types`, and both types."""
    name = next(name for name in {**one, **other} if one.get(name) != other.get(name))
    return name, one.get(name, "missing"), other.get(name, "missing")


def _named(tree: Any) -> dict[str, Any]:
    named = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        if name_of(path) in named:
            raise ValueError(f"Two arrays would both be saved as {name_of(path)!r}. Rename one.")
        if np.size(leaf):  # Orbax refuses empty arrays.
            named[name_of(path)] = leaf
    return named


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _data(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _like(leaf: Any, data: Any) -> Any:
    if _is_key(leaf):
        return jax.random.wrap_key_data(jnp.asarray(data), dtype=leaf.dtype)
    return data
