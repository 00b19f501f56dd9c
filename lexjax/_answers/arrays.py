"""The few operations in which NumPy and JAX differ.

A function that prediction needs in NumPy and training needs in JAX is written once. It takes its
array module from its argument, and uses these for the rest. Nothing here loads JAX for NumPy.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

TANH_GELU = 0.044715 * (2 / np.pi) ** 0.5, (2 / np.pi) ** 0.5
_BLOCK = 1024  # Added one by one in float32, 100,000 children would be off by 1e-3.


def array_module(x: Any) -> Any:
    """`numpy` or `jax.numpy`."""
    return x.__array_namespace__()


def linear(layer: dict[str, Any], x: Any) -> Any:
    """`x` through a layer's kernel and bias, along the last axis, as one product of matrices."""
    y = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]) @ layer["kernel"]
    y += layer["bias"][None]
    return y.reshape(*x.shape[:-1], y.shape[-1])


def gelu(x: Any, polynomial: tuple[float, ...] = TANH_GELU) -> Any:
    """x (1 + tanh(x p(x²))) / 2, by default as in `jax.nn.gelu`. The highest power of p is first.

    Step by step, NumPy needs few temporary arrays.
    """
    highest, *others, lowest = polynomial
    squares = x * x
    y = squares * highest
    for factor in others:
        y += factor
        y *= squares
    y += lowest
    y *= x
    y = array_module(x).tanh(y)
    y += 1
    y *= x
    y *= 0.5
    return y


def segment_sum(values: Any, segments: NDArray[Any], size: int) -> Any:
    """Sum the last axis within each of `size` segments, which are sorted and not empty."""
    if isinstance(values, np.ndarray):
        return np.add.reduceat(values, segments.searchsorted(np.arange(size)), axis=-1)
    import jax

    rows, is_first = jax.numpy.moveaxis(values, -1, 0), np.diff(segments, prepend=-1) != 0
    if np.bincount(segments).max() > _BLOCK:
        is_first |= np.arange(len(segments)) % _BLOCK == 0
        rows = jax.ops.segment_sum(rows, np.cumsum(is_first) - 1, int(is_first.sum()), True)
        segments = segments[is_first]
    return jax.numpy.moveaxis(jax.ops.segment_sum(rows, segments, size, True), 0, -1)


def segment_min(rows: Any, segments: Any, size: int) -> Any:
    """The least along the first axis within each of `size` sorted segments, none of them empty."""
    if not isinstance(rows, np.ndarray):
        import jax

        return jax.ops.segment_min(rows, segments, size, indices_are_sorted=True)
    # A pass for each rank takes whole rows, where `minimum.reduceat` would take single numbers.
    starts = np.flatnonzero(np.diff(segments, prepend=-1))
    least, ranks = rows[starts], np.arange(len(segments)) - starts[segments]
    for rank in range(1, ranks.max() + 1):
        own = segments[ranks == rank]
        least[own] = np.minimum(least[own], rows[ranks == rank])
    return least


def with_rows(array: Any, start: int, rows: Any) -> Any:
    """`array` with these `rows` from `start` on. An array of NumPy is changed in place."""
    if isinstance(array, np.ndarray):
        array[start : start + len(rows)] = rows
        return array
    import jax

    return jax.lax.dynamic_update_slice_in_dim(array, rows, start, axis=0)
