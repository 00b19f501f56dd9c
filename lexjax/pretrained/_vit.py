"""Vision transformers: DINOv2 and ViT."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from lexjax._base import Option, OptionError
from lexjax.pretrained._pixels import ImageBackbone, read_framing
from lexjax.pretrained._source import Source
from lexjax.pretrained._transformer import Layout, Shape, blocks
from lexjax.pretrained._weights import Weights, parameter

_VIT = Layout(
    query="attention.attention.query",
    key="attention.attention.key",
    value="attention.attention.value",
    attention_norm="layernorm_before",
    mlp_norm="layernorm_after",
    norm_first=True,
)
LAYOUTS = {
    "dinov2": _VIT._replace(attention_norm="norm1", mlp_norm="norm2", up="mlp.fc1", down="mlp.fc2"),
    "vit": _VIT,
}


class VisionTransformer(ImageBackbone):
    """Maps images to their class token, after the last layer norm."""

    def __init__(self, source: Source, image_size: int | None) -> None:
        config = source.read("config.json")
        if config.get("use_swiglu_ffn"):
            raise NotImplementedError("SwiGLU layers")
        self.shape = Shape.from_config(config)
        self.framing = read_framing(source, image_size)
        self.patch = config["patch_size"]
        if self.framing.size < self.patch:
            raise OptionError(
                Option("image_size"), f" must be at least {self.patch} for {source.name}."
            )
        weights = Weights(source, f"{config['model_type']}.")
        positions = weights["embeddings.position_embeddings"][0]
        self.width = positions.shape[-1]
        self.patches = weights.linear("embeddings.patch_embeddings.projection")
        self.class_token = parameter(weights["embeddings.cls_token"] + positions[0])
        self.positions = parameter(_regridded(positions[1:], self.framing.size // self.patch))
        self.blocks = blocks(weights, LAYOUTS[config["model_type"]], self.shape)
        self.norm = weights.layer_norm("layernorm", self.shape.epsilon)

    def __call__(self, pixels: UInt8[Array, "rows size size 3"]) -> Float[Array, "rows width"]:
        rows, patch, grid = pixels.shape[0], self.patch, self.framing.size // self.patch
        x = self._normalised(pixels)[:, : grid * patch, : grid * patch]
        x = x.reshape(rows, grid, patch, grid, patch, 3).swapaxes(2, 3).reshape(rows, grid**2, -1)
        x = self.patches(x) + self.positions[...]
        x = jnp.concatenate([jnp.broadcast_to(self.class_token[...], x[:, :1].shape), x], axis=1)
        for block in self.blocks:
            x = block(x)
        return self.norm(x[:, 0])

    def settings(self) -> dict[str, object]:
        """All that decides the output, apart from the weights and the image size."""
        return {**self.shape._asdict(), **self.framing.settings()}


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
