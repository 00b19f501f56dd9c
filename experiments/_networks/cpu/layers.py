"""Batch norm and pooling, restated so that XLA runs their gradients fast on a CPU."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

# The pixels' axes lead, so that a convolution can mix them by matrix products.
Features = Float[Array, "rows columns images channels"]


def as_features(x: Float[Array, "images rows columns channels"]) -> Features:
    """From the usual order of axes."""
    return jnp.moveaxis(x, 0, 2)


def flatten(x: Features) -> Float[Array, "images entries"]:
    """A vector per image."""
    return jnp.moveaxis(x, 2, 0).reshape(x.shape[2], -1)


class BatchNorm(nnx.BatchNorm):
    """`nnx.BatchNorm` as one multiply-add per entry, which halves the sums in its gradient."""

    def __call__(self, x: Array) -> Array:  # type: ignore[override]
        assert self.bias is not None
        x, axes = x.astype(jnp.float32), tuple(range(x.ndim - 1))
        mean, variance = self.mean[...], self.var[...]
        if not self.use_running_average:
            mean = x.mean(axes)
            variance = jnp.maximum((x * x).mean(axes) - mean * mean, 0)
            for running, now in ((self.mean, mean), (self.var, variance)):
                blend = self.momentum * running[...] + (1 - self.momentum) * now
                running[...] = jax.lax.stop_gradient(blend)
        scale = 1 if self.scale is None else self.scale[...]
        factor = scale * jax.lax.rsqrt(variance + self.epsilon)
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
    chosen = first[:, None, :, None] == jnp.arange(4, dtype=jnp.int8).reshape(1, 2, 1, 2, 1, 1)
    return largest, jnp.where(chosen, _blocks(*tangents), 0).sum((1, 3), largest.dtype)


def _blocks(x: Features) -> Array:
    rows, columns, images, channels = x.shape
    even = x[: rows // 2 * 2, : columns // 2 * 2]
    return even.reshape(rows // 2, 2, columns // 2, 2, images, channels)


def _corners(x: Features) -> list[Array]:
    blocks = _blocks(x)
    return [blocks[:, row, :, column] for row in (0, 1) for column in (0, 1)]
