"""Convolution, batch norm and pooling, restated so that XLA runs their gradients fast on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

Features = Float[Array, "images rows columns channels"]


def convolution(inputs: int, outputs: int, **options: Any) -> nnx.Conv:
    """`nnx.Conv` with a 3×3 kernel, a stride of 1 and "same" padding."""
    if jax.default_backend() == "cpu":
        options["conv_general_dilated"] = _convolve_for_flax
    return nnx.Conv(inputs, outputs, (3, 3), **options)


class BatchNorm(nnx.BatchNorm):
    """`nnx.BatchNorm` as one multiply-add per entry, which halves the sums in its gradient."""

    def __call__(self, x: Array) -> Array:  # type: ignore[override]
        assert self.scale is not None
        assert self.bias is not None
        x, axes = x.astype(jnp.float32), tuple(range(x.ndim - 1))
        mean, variance = self.mean[...], self.var[...]
        if not self.use_running_average:
            mean = x.mean(axes)
            variance = jnp.maximum((x * x).mean(axes) - mean * mean, 0)
            for running, now in ((self.mean, mean), (self.var, variance)):
                blend = self.momentum * running[...] + (1 - self.momentum) * now
                running[...] = jax.lax.stop_gradient(blend)
        factor = self.scale[...] * jax.lax.rsqrt(variance + self.epsilon)
        offset = self.bias[...] - mean * factor
        y = x * jnp.expand_dims(factor, axes) + jnp.expand_dims(offset, axes)
        return y.astype(self.dtype or y.dtype)


@jax.custom_jvp
def pool(x: Features) -> Features:
    """`nnx.max_pool` over 2×2 blocks, whose gradient is several times slower."""
    a, b, c, d = _corners(x)
    return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))


@pool.defjvp
def _pool_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    largest = pool(*primals)
    a, b, c, d = _corners(*primals)
    upper = jnp.maximum(a, b) >= jnp.maximum(c, d)
    first = jnp.where(upper, jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3)).astype(jnp.int8)
    chosen = first[:, :, None, :, None] == jnp.arange(4, dtype=jnp.int8).reshape(1, 1, 2, 1, 2, 1)
    return largest, jnp.where(chosen, _blocks(*tangents), 0).sum((2, 4), largest.dtype)


def _blocks(x: Features) -> Array:
    images, rows, columns, channels = x.shape
    even = x[:, : rows // 2 * 2, : columns // 2 * 2]
    return even.reshape(images, rows // 2, 2, columns // 2, 2, channels)


def _corners(x: Features) -> list[Array]:
    blocks = _blocks(x)
    return [blocks[:, :, row, :, column] for row in (0, 1) for column in (0, 1)]


def _convolve_for_flax(x: Features, kernel: Array, *_: Any, **__: Any) -> Features:
    return (_convolve if x.dtype == jnp.float32 else _same)(x, kernel)


def _same(x: Array, kernel: Array, layout: str = "NHWC") -> Features:
    numbers = layout, "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=numbers)


@jax.custom_jvp
def _convolve(x: Features, kernel: Array) -> Features:
    return _same(x, kernel)


@_convolve.defjvp
def _convolve_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (x, kernel), (x_dot, kernel_dot) = primals, tangents
    # The kernel's gradient reads `x` with images and channels swapped. In float32, one move misses
    # the cache at every entry, so the barrier makes XLA take two.
    halfway = jax.lax.optimization_barrier(x.transpose(1, 2, 3, 0))
    return _convolve(x, kernel), _same(x_dot, kernel) + _same(halfway, kernel_dot, "HWCN")
