"""Encoders of images: DINOv2, ViT and ResNets."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lexjax._answers import array_module, linear
from lexjax._base import Option, OptionError
from lexjax.pretrained._images import ImageArchitecture, read_image_processor
from lexjax.pretrained._layers import (
    BlockConfig,
    Layout,
    Params,
    Weights,
    block,
    layer_norm,
    read_blocks,
)
from lexjax.pretrained._source import Source

_VIT = Layout(
    query="attention.attention.query",
    key="attention.attention.key",
    value="attention.attention.value",
    attention_norm="layernorm_before",
    mlp_norm="layernorm_after",
)
VIT_LAYOUTS = {
    "dinov2": _VIT._replace(attention_norm="norm1", mlp_norm="norm2", up="mlp.fc1", down="mlp.fc2"),
    "vit": _VIT,
}

_EPSILON = 1e-5
_SHOWN_BY_WEIGHTS = ("channels", "layers", "num_classes")
_USUAL = (("global_pool", "avg"), ("in_chans", 3))
_Pair = tuple[str, str]  # The names of a convolution and of its batch norm.


class VisionTransformer(ImageArchitecture):
    """Maps images to their class token, after the last layer norm."""

    def __init__(self, source: Source, image_size: int | None) -> None:
        config = source.read("config.json")
        if config.get("use_swiglu_ffn"):
            raise NotImplementedError("SwiGLU layers")
        self.config = BlockConfig.from_config(config)
        self.processor = read_image_processor(source, image_size)
        self.family, self.patch = config["model_type"], config["patch_size"]
        if self.processor.size < self.patch:
            raise OptionError(
                Option("image_size"), f" must be at least {self.patch} for {source.name}."
            )

    def read(self, source: Source) -> Params:
        weights = Weights(source, f"{self.family}.")
        positions = weights["embeddings.position_embeddings"][0]
        grid = self.processor.size // self.patch
        return {
            "patches": weights.linear("embeddings.patch_embeddings.projection"),
            "class_token": weights["embeddings.cls_token"] + positions[0],
            "positions": _regridded(positions[1:], grid).astype(np.float32),
            "blocks": read_blocks(weights, VIT_LAYOUTS[self.family], self.config),
            "norm": weights.layer_norm("layernorm"),
        }

    def settings(self) -> dict[str, object]:
        return {**self.config._asdict(), **self.processor.settings()}

    def width(self, params: Params) -> int:
        return params["positions"].shape[-1]

    def stem(self, params: Params, inputs: Any) -> Any:
        rows, patch, grid = inputs.shape[0], self.patch, self.processor.size // self.patch
        x = self._normalised(inputs, params["positions"].dtype)[:, : grid * patch, : grid * patch]
        x = x.reshape(rows, grid, patch, grid, patch, 3).swapaxes(2, 3).reshape(rows, grid**2, -1)
        x = linear(params["patches"], x) + params["positions"]
        xp = array_module(x)
        return xp.concatenate([xp.broadcast_to(params["class_token"], x[:, :1].shape), x], axis=1)

    def blocks(self, params: Params, x: Any, inputs: Any, some: range) -> Any:
        for index in some:
            kept = 1 if index == self.config.depth - 1 else None  # Only the class token is read.
            own = params["blocks"][index]
            x = block(own, self.config, x, norm_first=True, kept=kept)
        return x

    def pooled(self, params: Params, x: Any, inputs: Any) -> Any:
        return layer_norm(params["norm"], x[:, 0].astype(np.float32), self.config.epsilon)


def _regridded(positions: np.ndarray, grid: int) -> np.ndarray:
    """The position embeddings of a square of patches, interpolated to another square."""
    old = math.isqrt(len(positions))
    matrix = _bicubic(old, grid)
    square = positions.reshape(old, old, -1)
    return np.einsum("ai,bj,ijw->abw", matrix, matrix, square, optimize=True).reshape(
        1, grid**2, -1
    )


def _bicubic(old: int, new: int) -> np.ndarray:
    """PyTorch's interpolation, as a matrix. JAX's has another kernel and other edges."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75  # Keys' cubic convolution.
    shares = np.where(d <= 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), shares)
    return matrix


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


class ResNet(ImageArchitecture):
    """A ResNet as timm or transformers store it. It gives the mean of the last feature maps."""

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
        self.processor = read_image_processor(source, image_size)
        self.names = _TIMM if "pretrained_cfg" in config else _TRANSFORMERS

    def read(self, source: Source) -> Params:
        weights = Weights(source, "resnet.")
        stem = _read_convolution(weights, *self.names.stem)
        return {"stem": stem, "blocks": list(_read_residual_blocks(weights, self.names))}

    def settings(self) -> dict[str, object]:
        return self.processor.settings()

    def width(self, params: Params) -> int:
        last = params["blocks"][len(params["blocks"]) - 1]["convolutions"]
        return len(last[len(last) - 1]["bias"])

    def stem(self, params: Params, inputs: Any) -> Any:
        x = self._normalised(inputs, params["stem"]["kernel"].dtype)
        # Nothing is negative here, so a margin of zeros changes no maximum.
        windows = _windows(_relu(_convolved(params["stem"], x, 2)), 3, 2)
        return functools.reduce(array_module(x).maximum, windows)

    def blocks(self, params: Params, x: Any, inputs: Any, some: range) -> Any:
        for index in some:
            own = params["blocks"][index]
            stride = 2 if index and "shortcut" in own else 1
            # The first 3 × 3 convolution strides: the second of a bottleneck's three, or the first.
            strides = (1, stride, 1) if len(own["convolutions"]) == 3 else (stride, 1)
            change = x
            for at, step in enumerate(strides):
                change = _convolved(own["convolutions"][at], _relu(change) if at else change, step)
            x = _relu(change + (_convolved(own["shortcut"], x, stride) if "shortcut" in own else x))
        return x

    def pooled(self, params: Params, x: Any, inputs: Any) -> Any:
        return x.astype(np.float32).mean(axis=(1, 2))


def _read_convolution(weights: Weights, convolution: str, norm: str) -> Params:
    """With its batch norm, whose statistics stay fixed: small batches would spoil them."""
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
    return {
        "kernel": np.ascontiguousarray(weights[f"{convolution}.weight"].transpose(2, 3, 1, 0)),
        "scale": scale,
        "bias": weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"],
    }


def _read_residual_blocks(weights: Weights, names: _Names) -> Iterator[Params]:
    def present(at: str, pairs: list[list[str]]) -> list[Params]:
        found = [(at + one, at + other) for one, other in pairs if f"{at}{one}.weight" in weights]
        return [_read_convolution(weights, *pair) for pair in found]

    inner = [[name.format(names.first + i) for name in names.inner] for i in range(3)]
    for stage in itertools.count():
        for index in itertools.count():
            at = names.block.format(names.first + stage, index)
            if not (convolutions := present(at, inner)):
                break
            shortcuts = present(at, [list(names.shortcut)])
            yield {"convolutions": convolutions} | ({"shortcut": shortcuts[0]} if shortcuts else {})
        if not index:
            return


def _convolved(layer: Params, x: Any, stride: int) -> Any:
    kernel, size = layer["kernel"], len(layer["kernel"])
    if isinstance(x, np.ndarray):
        taps = np.stack(_windows(x, size, stride), axis=3)
        x = np.tensordot(taps, kernel.reshape(size**2, *kernel.shape[2:]), 2)
    else:
        import jax

        padding, axes = [(size // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=axes)
    return x * layer["scale"][None, None, None] + layer["bias"][None, None, None]


def _windows(x: Any, size: int, stride: int) -> list[Any]:
    """For each tap of a square window, what it sees of `x` within a margin of zeros."""
    (height, width), margin = x.shape[1:3], (size // 2,) * 2
    x = array_module(x).pad(x, [(0, 0), margin, margin, (0, 0)])
    taps = itertools.product(range(size), repeat=2)
    return [x[:, i : i + height : stride, j : j + width : stride] for i, j in taps]


def _relu(x: Any) -> Any:
    return x * (x > 0)
