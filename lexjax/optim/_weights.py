"""The weights of any pytree by name, and functions of them that run on any mesh."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import auto_axes, use_abstract_mesh
from jaxtyping import Array

from lexjax._core import explicit_mesh

Named = dict[str, Array]


def named_weights(tree: Any) -> Named:
    """The arrays of floats, under names such as "layers/0/kernel"."""
    found = [(_name(path), x) for path, x in jax.tree.leaves_with_path(tree) if _is_weight(x)]
    if len(dict(found)) < len(found):
        raise ValueError('Two weights have the same path. Rename the keys that hold a "/".')
    return dict(found)


def with_weights(tree: Any, weights: Named) -> Any:
    """`tree`, with `weights` in place of those that have their names."""
    return jax.tree.map_with_path(lambda path, x: weights.get(_name(path), x), tree)


def on_any_mesh(fn: Callable[..., Any], specs: Any, *args: Any) -> Any:
    """`fn(*args)`. On Explicit axes the compiler shards the products, and `specs` the results."""
    if (mesh := explicit_mesh(args)) is None:
        return fn(*args)
    with use_abstract_mesh(mesh):
        return auto_axes(fn, axes=mesh.explicit_axes, out_sharding=specs)(*args)


def _is_weight(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.size > 0


def _name(path: tuple[Any, ...]) -> str:
    # `nnx.Optimizer` takes the arrays out of their variables, and they must keep their names.
    keys = path[:-1] if path[-1:] == (jax.tree_util.GetAttrKey("value"),) else path
    return jax.tree_util.keystr(keys, simple=True, separator="/")
