"""The transformer block that DINOv2, ViT and the BERT family share."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from lexjax.pretrained._weights import Weights, parameter

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2,
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "gelu_pytorch_tanh": partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
}


class Layout(NamedTuple):
    """What a family of models calls the parts of a block, and where it normalises."""

    block: str = "encoder.layer.{}."
    query: str = "attention.self.query"
    key: str = "attention.self.key"
    value: str = "attention.self.value"
    out: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    mlp_norm: str = "output.LayerNorm"
    norm_first: bool = False


class Shape(NamedTuple):
    """What config.json says of the blocks that the weights do not."""

    depth: int
    heads: int
    activation: str
    epsilon: float

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Shape":
        """Read it, under the usual names or DistilBERT's."""
        activation = config.get("hidden_act", config.get("activation", "gelu"))
        if activation not in _ACTIVATIONS:
            raise NotImplementedError(f"the activation {activation}")
        return cls(
            config.get("n_layers") or config["num_hidden_layers"],
            config.get("n_heads") or config["num_attention_heads"],
            activation,
            config.get("layer_norm_eps", 1e-12),
        )


class Block(nnx.Module):
    """Self-attention, then a perceptron, each added to its input. There is no dropout."""

    def __init__(self, weights: Weights, layout: Layout, shape: Shape, index: int) -> None:
        at = layout.block.format(index)
        self.heads, self.activation = shape.heads, shape.activation
        self.norm_first = layout.norm_first
        self.query = weights.linear(at + layout.query)
        self.key = weights.linear(at + layout.key)
        self.value = weights.linear(at + layout.value)
        self.out = weights.linear(at + layout.out)
        self.up = weights.linear(at + layout.up)
        self.down = weights.linear(at + layout.down)
        self.attention_norm = weights.layer_norm(at + layout.attention_norm, shape.epsilon)
        self.mlp_norm = weights.layer_norm(at + layout.mlp_norm, shape.epsilon)
        self.attention_gain, self.mlp_gain = (  # DINOv2 scales what each branch adds.
            parameter(weights[name][None, None]) if name in weights else None
            for name in (f"{at}layer_scale1.lambda1", f"{at}layer_scale2.lambda1")
        )

    def __call__(
        self,
        x: Float[Array, "rows tokens width"],
        bias: Float[Array, "#rows #heads #tokens tokens"] | None = None,
    ) -> Float[Array, "rows tokens width"]:
        for branch, norm, gain in (
            (partial(self._attend, bias=bias), self.attention_norm, self.attention_gain),
            (self._perceive, self.mlp_norm, self.mlp_gain),
        ):
            change = branch(norm(x) if self.norm_first else x)
            x += change if gain is None else gain[...] * change
            x = x if self.norm_first else norm(x)
        return x

    def _attend(self, x: Array, bias: Array | None) -> Array:
        query, key, value = (
            layer(x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        attention = jax.nn.softmax(scores if bias is None else scores + bias)
        return self.out(jnp.swapaxes(attention @ value, 1, 2).reshape(x.shape))

    def _perceive(self, x: Array) -> Array:
        return self.down(_ACTIVATIONS[self.activation](self.up(x)))


def blocks(weights: Weights, layout: Layout, shape: Shape) -> nnx.List:
    """All the blocks, first to last."""
    return nnx.List([Block(weights, layout, shape, index) for index in range(shape.depth)])
