"""The networks: the paper's, with the PyTorch defaults that it ran under, and a perceptron."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn.initializers import Initializer
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

import lexjax
from lexjax.nnx import LexHeads

Images = UInt8[Array, "rows height width channels"]


class Network(nnx.Module):
    """A trunk that ends before its last ReLU, under lex heads, which work in float32."""

    def __init__(self, trunk: Any, tax: lexjax.Taxonomy, *, rngs: nnx.Rngs, **options: Any) -> None:
        self.trunk = trunk
        init = _torch_init(trunk.width)
        self.lex = LexHeads(
            trunk.width,
            tax,
            activation=nnx.relu,
            kernel_init=init,
            bias_init=init,
            rngs=rngs,
            **options,
        )

    def __call__(self, images: Images) -> tuple[Array, ...]:
        return self.lex(self.trunk(images).astype(jnp.float32))


class ConvTrunk(nnx.Module):
    """Blocks of twice (3×3 convolution, ReLU, batch norm) and a max pool; then a dense layer."""

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        channels: Sequence[int],
        width: int,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        rows, columns, inputs = image_shape
        layers: list[Any] = []
        for outputs in channels:
            layers += [_ConvLayer(n, outputs, dtype, rngs) for n in (inputs, outputs)] + [_pool]
            rows, columns, inputs = rows // 2, columns // 2, outputs
        self.blocks = nnx.Sequential(*layers)
        self.dense = _dense(rows * columns * inputs, width, dtype, rngs)
        self.width = width

    def __call__(self, images: Images) -> Float[Array, "rows width"]:
        return self.dense(self.blocks(_scaled(images)).reshape(images.shape[0], -1))


class Perceptron(nnx.Module):
    """Two dense layers, with ReLU, batch norm and dropout between them."""

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        width: int,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        self.layers = nnx.Sequential(
            _dense(math.prod(image_shape), 2 * width, dtype, rngs),
            nnx.relu,
            _batch_norm(2 * width, dtype, rngs),
            nnx.Dropout(0.2, rngs=rngs),
            _dense(2 * width, width, dtype, rngs),
        )
        self.width = width

    def __call__(self, images: Images) -> Float[Array, "rows width"]:
        return self.layers(_scaled(images).reshape(images.shape[0], -1))


class _ConvLayer(nnx.Module):
    def __init__(self, inputs: int, outputs: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        init = _torch_init(9 * inputs)
        self.conv = nnx.Conv(
            inputs, outputs, (3, 3), use_bias=False, dtype=dtype, kernel_init=init, rngs=rngs
        )
        self.norm = _batch_norm(outputs, dtype, rngs)

    def __call__(self, x: Array) -> Array:
        return self.norm(nnx.relu(self.conv(x)))


def _scaled(images: Images) -> Array:
    return images.astype(jnp.float32) / 127.5 - 1


def _pool(x: Array) -> Array:
    """`nnx.max_pool` over 2×2 blocks, whose gradient is several times slower on a CPU."""
    images, rows, columns, channels = x.shape
    x = x[:, : rows // 2 * 2, : columns // 2 * 2].reshape(
        images, rows // 2, 2, columns // 2, 2, channels
    )
    for axis in (4, 2):
        first, second = jnp.unstack(x, axis=axis)
        x = jnp.where(first >= second, first, second)
    return x


def _batch_norm(features: int, dtype: DTypeLike, rngs: nnx.Rngs) -> nnx.BatchNorm:
    return nnx.BatchNorm(features, momentum=0.9, epsilon=1e-5, dtype=dtype, rngs=rngs)


def _dense(inputs: int, outputs: int, dtype: DTypeLike, rngs: nnx.Rngs) -> nnx.Linear:
    init = _torch_init(inputs)
    return nnx.Linear(inputs, outputs, dtype=dtype, kernel_init=init, bias_init=init, rngs=rngs)


def _torch_init(fan_in: int) -> Initializer:
    """Uniform in ±1/√fan-in, for biases too."""

    def init(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return init
