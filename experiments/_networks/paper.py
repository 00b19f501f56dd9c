"""The networks: the paper's, with the PyTorch defaults that it ran under, and a perceptron."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

import lexjax
from experiments._networks.layers import USUAL, Layers, for_device
from lexjax.nnx import LexHeads

Images = UInt8[Array, "rows height width channels"]


class Network(nnx.Module):
    """A trunk that ends before its last ReLU, under lex heads, which work in float32."""

    def __init__(self, trunk: Any, tax: lexjax.Taxonomy, *, rngs: nnx.Rngs, **options: Any) -> None:
        self.trunk = trunk
        options |= _torch_inits(trunk.width)
        self.lex = LexHeads(trunk.width, tax, activation=nnx.relu, rngs=rngs, **options)

    def __call__(self, images: Images) -> tuple[Array, ...]:
        return self.lex(self.trunk(images).astype(jnp.float32))


class ConvTrunk(nnx.Module):
    """Bias-free blocks, each with a max pool; `hidden` dense layers; and one of `width`.

    `depths` counts each block's convolutions, by default two.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        channels: Sequence[int],
        width: int,
        depths: Sequence[int] | None = None,
        hidden: Sequence[int] = (),
        layers: Layers | None = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        rows, columns, inputs = image_shape
        layers = layers or for_device()
        stack: list[Any] = []
        for outputs, depth in zip(channels, depths or [2] * len(channels), strict=True):
            stack += [
                *block(layers, inputs, outputs, depth, dtype, rngs, use_bias=False),
                layers.pool,
            ]
            rows, columns, inputs = rows // 2, columns // 2, outputs
        sizes = rows * columns * inputs, *hidden
        stack += [layers.flatten, *dropout_layers(sizes, dtype, rngs, use_bias=False)]
        self.enter = layers.enter
        self.blocks = nnx.Sequential(*stack)
        self.dense = dense(sizes[-1], width, dtype, rngs)
        self.width = width

    def __call__(self, images: Images) -> Float[Array, "rows width"]:
        return self.dense(self.blocks(self.enter(scaled(images))))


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
            dense(math.prod(image_shape), 2 * width, dtype, rngs),
            nnx.relu,
            _batch_norm(2 * width, dtype, rngs),
            nnx.Dropout(0.2, rngs=rngs),
            dense(2 * width, width, dtype, rngs),
        )
        self.width = width

    def __call__(self, images: Images) -> Float[Array, "rows width"]:
        return self.layers(scaled(images).reshape(images.shape[0], -1))


def block(
    layers: Layers,
    inputs: int,
    outputs: int,
    depth: int,
    dtype: DTypeLike,
    rngs: nnx.Rngs,
    *,
    use_bias: bool,
) -> list[Any]:
    """`depth` times a 3×3 convolution, ReLU and batch norm."""
    sizes = [inputs] + [outputs] * (depth - 1)
    return [_ConvLayer(layers, size, outputs, use_bias, dtype, rngs) for size in sizes]


def dropout_layers(
    sizes: Sequence[int], dtype: DTypeLike, rngs: nnx.Rngs, *, use_bias: bool
) -> list[Any]:
    """From each size to the next: a dense layer, ReLU, batch norm and dropout of a half."""
    layers: list[Any] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [dense(inputs, outputs, dtype, rngs, use_bias=use_bias), nnx.relu]
        layers += [_batch_norm(outputs, dtype, rngs), nnx.Dropout(0.5, rngs=rngs)]
    return layers


def dense(inputs: int, outputs: int, dtype: Any, rngs: nnx.Rngs, **options: Any) -> nnx.Linear:
    """A linear layer that starts as PyTorch's does."""
    return nnx.Linear(inputs, outputs, dtype=dtype, rngs=rngs, **_torch_inits(inputs), **options)


def scaled(images: Images) -> Array:
    """The pixels from −1 to 1."""
    return images.astype(jnp.float32) / 127.5 - 1


class _ConvLayer(nnx.Module):
    def __init__(
        self, layers: Layers, inputs: int, outputs: int, use_bias: bool, dtype: Any, rngs: nnx.Rngs
    ) -> None:
        options = {"use_bias": use_bias, "dtype": dtype, **_torch_inits(9 * inputs)}
        self.conv = layers.convolution(inputs, outputs, rngs=rngs, **options)
        self.norm = _batch_norm(outputs, dtype, rngs, layers)

    def __call__(self, x: Array) -> Array:
        return self.norm(nnx.relu(self.conv(x)))


def _batch_norm(
    features: int, dtype: DTypeLike, rngs: nnx.Rngs, layers: Layers = USUAL
) -> nnx.BatchNorm:
    return layers.norm(features, momentum=0.9, epsilon=1e-5, dtype=dtype, rngs=rngs)


def _torch_inits(fan_in: int) -> dict[str, Any]:
    """Uniform in ±1/√fan-in, for biases too."""

    def init(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return {"kernel_init": init, "bias_init": init}
