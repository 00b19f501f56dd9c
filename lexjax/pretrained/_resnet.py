"""ResNets, as timm and transformers store them."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8

from lexjax.pretrained._pixels import ImageBackbone, read_framing
from lexjax.pretrained._source import Source
from lexjax.pretrained._weights import Weights, parameter

_EPSILON = 1e-5
_SHOWN_BY_WEIGHTS = ("channels", "layers", "num_classes")
_USUAL = (("global_pool", "avg"), ("in_chans", 3))
_Pair = tuple[str, str]  # The names of a convolution and of its batch norm.


class _Names(NamedTuple):
    first: int  # Where the library starts to count stages and convolutions.
    stem: _Pair
    block: str
    inner: _Pair
    shortcut: _Pair


_TIMM = _Names(
    1, ("conv1", "bn1"), "layer{}.{}.", ("conv{}", "bn{}"), ("downsample.0", "downsample.1")
)
_TRANSFORMERS = _Names(
    0,
    ("embedder.embedder.convolution", "embedder.embedder.normalization"),
    "encoder.stages.{}.layers.{}.",
    ("layer.{}.convolution", "layer.{}.normalization"),
    ("shortcut.convolution", "shortcut.normalization"),
)


class ResNet(ImageBackbone):
    """Maps images to the mean of their last feature maps."""

    def __init__(self, source: Source, image_size: int | None) -> None:
        config = source.read("config.json")
        options = [name for name, on in config.items() if on and name.startswith("downsample_in")]
        options += [
            name
            for name, value in config.get("model_args", {}).items()
            if name not in _SHOWN_BY_WEIGHTS and (name, value) not in _USUAL
        ]
        if options:
            raise NotImplementedError(f"the option {options[0]}")
        if config.get("hidden_act", "relu") != "relu":
            raise NotImplementedError(f"the activation {config['hidden_act']}")
        self.framing = read_framing(source, image_size)
        weights = Weights(source, "resnet.")
        names = _TIMM if "pretrained_cfg" in config else _TRANSFORMERS
        self.stem = _Convolution(weights, *names.stem, stride=2)
        self.blocks = nnx.List(list(_blocks(weights, names)))
        self.width = self.blocks[-1].convolutions[-1].kernel.shape[-1]

    def __call__(self, pixels: UInt8[Array, "rows size size 3"]) -> Float[Array, "rows width"]:
        x = nnx.relu(self.stem(self._normalised(pixels)))
        x = nnx.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
        for block in self.blocks:
            x = block(x)
        return jnp.mean(x, axis=(1, 2))

    def settings(self) -> dict[str, object]:
        """All that decides the output, apart from the weights and the image size."""
        return self.framing.settings()


class _Convolution(nnx.Module):
    """With its batch norm, whose statistics stay fixed: small batches would spoil them."""

    def __init__(self, weights: Weights, convolution: str, norm: str, *, stride: int) -> None:
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        self.kernel = parameter(weights[f"{convolution}.weight"].transpose(2, 3, 1, 0))
        self.scale = parameter(scale)
        self.bias = parameter(weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"])
        self.stride = stride

    def __call__(self, x: Array) -> Array:
        padding, axes = [(len(self.kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(
            x, self.kernel[...], (self.stride, self.stride), padding, dimension_numbers=axes
        )
        return x * self.scale[None, None, None] + self.bias[None, None, None]


class _Block(nnx.Module):
    def __init__(self, weights: Weights, names: _Names, at: str, stride: int) -> None:
        pairs = [[at + name.format(names.first + i) for name in names.inner] for i in range(3)]
        # The first 3 × 3 convolution strides: the second of a bottleneck's three, or the first.
        strides = (1, stride, 1) if f"{pairs[2][0]}.weight" in weights else (stride, 1)
        self.convolutions = nnx.List(
            [_Convolution(weights, *pairs[i], stride=step) for i, step in enumerate(strides)]
        )
        convolution, norm = (at + name for name in names.shortcut)
        projects = f"{convolution}.weight" in weights
        self.shortcut = (
            _Convolution(weights, convolution, norm, stride=stride) if projects else None
        )

    def __call__(self, x: Array) -> Array:
        change = self.convolutions[0](x)
        for convolution in self.convolutions[1:]:
            change = convolution(nnx.relu(change))
        return nnx.relu(change + (x if self.shortcut is None else self.shortcut(x)))


def _blocks(weights: Weights, names: _Names) -> Iterator[_Block]:
    for stage in itertools.count():
        for index in itertools.count():
            at = names.block.format(names.first + stage, index)
            if f"{at}{names.inner[0].format(names.first)}.weight" not in weights:
                break
            yield _Block(weights, names, at, stride=2 if stage and not index else 1)
        if not index:
            return
