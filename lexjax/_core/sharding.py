"""What lets code that is written for one device run on a mesh."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.sharding import AbstractMesh, PartitionSpec, auto_axes, use_abstract_mesh
from jaxtyping import Array

_Result = TypeVar("_Result")


def rowwise(fn: Callable[..., _Result]) -> Callable[..., _Result]:
    """Compile a function that treats each row alone. Its keyword-only arguments are static.

    Rows are the leading axes of its first array and of every result. On Explicit mesh axes, JAX
    wants to be told how each gather and product is sharded. Here the compiler decides that, and
    the results' rows are sharded like those of the first array.
    """

    @functools.wraps(fn)
    def on_any_mesh(*args: Any, **static: Any) -> Any:
        call, mesh = functools.partial(fn, **static), explicit_mesh(args)
        if mesh is None:
            return call(*args)
        rows = PartitionSpec(*spec_of(jax.tree.leaves(args)[0])[:-1])
        with use_abstract_mesh(mesh):
            return auto_axes(call, axes=mesh.explicit_axes, out_sharding=rows)(*args)

    return jax.jit(on_any_mesh, static_argnames=inspect.getfullargspec(fn).kwonlyargs)


def explicit_mesh(tree: Any) -> AbstractMesh | None:
    """The mesh of the arrays in `tree`, or else that of `jax.set_mesh`, if it has Explicit axes."""
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree)]
    current = jax.sharding.get_abstract_mesh()
    return next((m for m in (meshes if current.empty else [current]) if m.explicit_axes), None)


def spec_of(x: Array) -> PartitionSpec:
    """The Explicit mesh axes that each axis of `x` is split over."""
    return jax.typeof(x).sharding.spec


def sharded_like(x: Array, model: Array) -> Array:
    """`x` with the Explicit sharding of `model`, as a derivative of `model` must have it."""
    return x if spec_of(x) == spec_of(model) else jax.reshard(x, jax.typeof(model).sharding)


def across(axes: tuple[Any, ...], collective: Callable[..., Array], x: Array) -> Array:
    """A collective such as `psum` over `axes` of a surrounding `shard_map`, if there are any."""
    return collective(x, axes) if axes else x


def varying_axes(tree: Any) -> set[Any]:
    """The axes of a surrounding `shard_map` along which any array of `tree` differs."""
    return {a for leaf in jax.tree.leaves(tree) for a in jax.typeof(leaf).manual_axis_type.varying}


def varying_like(x: Array, tree: Any) -> Array:
    """`x`, typed to differ along the axes of `shard_map` that `tree` differs along."""
    return jax.lax.pcast(x, tuple(sorted(varying_axes(tree) - varying_axes(x))), to="varying")
