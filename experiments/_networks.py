"""The networks: the paper's, with the PyTorch defaults that it ran under, and a perceptron."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float, UInt8

import lexjax
from lexjax.nnx import LexHeads

Images = UInt8[Array, "rows height width channels"]


class Network(nnx.Module):
    """A trunk that ends before its last ReLU, under lex heads."""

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
        return self.lex(self.trunk(images))


class ConvTrunk(nnx.Module):
    """Blocks of twice (3×3 convolution, ReLU, batch norm) and a max pool; then a dense layer."""

    def __init__(
        self, image_shape: Sequence[int], *, channels: Sequence[int], width: int, rngs: nnx.Rngs
    ) -> None:
        rows, columns, inputs = image_shape
        layers: list[Any] = []
        for outputs in channels:
            layers += [_ConvLayer(inputs, outputs, rngs), _ConvLayer(outputs, outputs, rngs), _pool]
            rows, columns, inputs = rows // 2, columns // 2, outputs
        self.blocks = nnx.Sequential(*layers)
        self.dense = _dense(rows * columns * inputs, width, rngs)
        self.width = width

    def __call__(self, images: Images) -> Float[Array, "rows width"]:
        return self.dense(self.blocks(_scaled(images)).reshape(len(images), -1))


class Perceptron(nnx.Module):
    """Two dense layers, with ReLU, batch norm and dropout between them."""

    def __init__(self, image_shape: Sequence[int], *, width: int, rngs: nnx.Rngs) -> None:
        self.layers = nnx.Sequential(
            _dense(math.prod(image_shape), 2 * width, rngs),
            nnx.relu,
            _batch_norm(2 * width, rngs),
            nnx.Dropout(0.2, rngs=rngs),
            _dense(2 * width, width, rngs),
        )
        self.width = width

    def __call__(self, images: Images) -> Float[Array, "rows width"]:
        return self.layers(_scaled(images).reshape(len(images), -1))


class _ConvLayer(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        init = _torch_init(9 * inputs)
        self.conv = nnx.Conv(inputs, outputs, (3, 3), use_bias=False, kernel_init=init, rngs=rngs)
        self.norm = _batch_norm(outputs, rngs)

    def __call__(self, x: Array) -> Array:
        return self.norm(nnx.relu(self.conv(x)))


def _scaled(images: Images) -> Array:
    return images.astype(jnp.float32) / 127.5 - 1


def _pool(x: Array) -> Array:
    return nnx.max_pool(x, (2, 2), strides=(2, 2))


def _batch_norm(features: int, rngs: nnx.Rngs) -> nnx.BatchNorm:
    return nnx.BatchNorm(features, momentum=0.9, epsilon=1e-5, rngs=rngs)


def _dense(inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Linear:
    init = _torch_init(inputs)
    return nnx.Linear(inputs, outputs, kernel_init=init, bias_init=init, rngs=rngs)


def _torch_init(fan_in: int) -> Initializer:
    """Uniform in ±1/√fan-in, for biases too."""

    def init(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return init
