"""A publisher's weights as nested dicts, and the transformer block that most encoders share.

Each function takes its array module from its argument: NumPy to predict, and JAX to train.
"""

import abc
import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np
import safetensors

from lexjax._answers import TANH_GELU, array_module, gelu, linear
from lexjax.pretrained._source import WEIGHTS, Source

Params = dict[str, Any]

# In x², the polynomial for which (1 + tanh(x · polynomial)) / 2 is the normal distribution function
# to within 2e-6. NumPy has no erf, and SciPy's would take as long as the matrix products.
_EXACT = 1.4253918e-6, -3.6699531e-5, -8.7798486e-5, 0.036392245, 0.79786973
_GELUS = {"gelu": _EXACT, "gelu_new": TANH_GELU, "gelu_pytorch_tanh": TANH_GELU}


class Weights:
    """The arrays of a safetensors file, by their names in PyTorch."""

    def __init__(self, source: Source, prefix: str) -> None:
        self._source = source
        try:
            self._file = safetensors.safe_open(source.weights(), "numpy")
        except safetensors.SafetensorError as error:
            raise source.damaged(WEIGHTS, error) from None
        # A file that also holds a task's head puts `prefix` before the backbone's names. The
        # oldest BERTs keep TensorFlow's names in their layer norms.
        self._stored = {
            name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): name
            for name in self._file.keys()  # noqa: SIM118
        }

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise ValueError(
                f"The encoder {self._source.name} lacks the weights {name}, which its "
                f"config.json calls for. Take both it and {WEIGHTS} from one model."
            )
        return self._file.get_tensor(self._stored[name]).astype(np.float32, copy=False)

    def linear(self, name: str) -> Params:
        """A linear layer, or a convolution that sees each patch once, on flattened patches."""
        weight = self[f"{name}.weight"]
        kernel = np.moveaxis(weight, 1, -1).reshape(len(weight), -1).T
        bias = self[f"{name}.bias"] if f"{name}.bias" in self else np.zeros(len(weight), "f4")
        return {"kernel": np.ascontiguousarray(kernel), "bias": bias}

    def layer_norm(self, name: str) -> Params:
        """A layer norm."""
        return {"scale": self[f"{name}.weight"], "bias": self[f"{name}.bias"]}


class Architecture(abc.ABC):
    """A network without its weights, as its JSON files describe it. It runs in three parts.

    Attributes:
        kind: What it takes: "text" or "image".
        processor: What makes its input of one of those.
    """

    kind: ClassVar[str]
    processor: Any

    def __eq__(self, other: object) -> bool:
        """Equal ones share their compiled programs."""
        return isinstance(other, Architecture) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @functools.cached_property
    def _key(self) -> str:
        return f"{type(self)} {self.settings()} {getattr(self.processor, 'size', None)}"

    @abc.abstractmethod
    def read(self, source: Source) -> Params:
        """The weights. Those under "blocks" can be indexed by their number."""

    @abc.abstractmethod
    def settings(self) -> dict[str, object]:
        """All that decides the output, apart from the weights and the image size."""

    @abc.abstractmethod
    def width(self, params: Params) -> int:
        """The length of its vectors."""

    @abc.abstractmethod
    def prepare(self, items: Any) -> np.ndarray:
        """One array of a list of items."""

    @abc.abstractmethod
    def checked(self, prepared: Any) -> Any:
        """The input of `stem`, from what `prepare` gave."""

    @abc.abstractmethod
    def stem(self, params: Params, inputs: Any) -> Any:
        """The input of the first block."""

    @abc.abstractmethod
    def blocks(self, params: Params, x: Any, inputs: Any, some: range) -> Any:
        """`x` through `some` of the blocks."""

    @abc.abstractmethod
    def pooled(self, params: Params, x: Any, inputs: Any) -> Any:
        """`[items, width]`, from the output of the last block."""

    def __call__(self, params: Params, inputs: Any, start: int = 0, stop: int | None = None) -> Any:
        """The items' vectors; or with a `stop`, the output of so many blocks.

        With a `start`, the `inputs` of an image network are the output of so many blocks.
        """
        x = inputs if start else self.stem(params, inputs)
        x = self.blocks(params, x, inputs, range(start, stop or len(params["blocks"])))
        return x if stop else self.pooled(params, x, inputs)


class Layout(NamedTuple):
    """What a family of models calls the parts of a block."""

    block: str = "encoder.layer.{}."
    query: str = "attention.self.query"
    key: str = "attention.self.key"
    value: str = "attention.self.value"
    out: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    mlp_norm: str = "output.LayerNorm"


class BlockConfig(NamedTuple):
    """What config.json says of the blocks that the weights do not."""

    depth: int
    heads: int
    activation: str
    epsilon: float

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "BlockConfig":
        """Read it, under the usual names or DistilBERT's."""
        activation = config.get("hidden_act", config.get("activation", "gelu"))
        if activation not in (*_GELUS, "relu"):
            raise NotImplementedError(f"the activation {activation}")
        return cls(
            config.get("n_layers") or config["num_hidden_layers"],
            config.get("n_heads") or config["num_attention_heads"],
            activation,
            config.get("layer_norm_eps", 1e-12),
        )


def read_blocks(weights: Weights, layout: Layout, config: BlockConfig) -> list[Params]:
    """All the blocks, first to last."""
    blocks = []
    for at in map(layout.block.format, range(config.depth)):
        block: Params = {
            name: (weights.layer_norm if name.endswith("norm") else weights.linear)(at + theirs)
            for name, theirs in zip(layout._fields[1:], layout[1:], strict=True)
        }
        for name, number in ("attention_gain", 1), ("mlp_gain", 2):  # DINOv2 has these.
            if (theirs := f"{at}layer_scale{number}.lambda1") in weights:
                block[name] = weights[theirs][None, None]
        blocks.append(block)
    return blocks


def block(
    params: Params,
    config: BlockConfig,
    x: Any,
    bias: Any = None,
    *,
    norm_first: bool = False,
    kept: int | None = None,
) -> Any:
    """Self-attention, then a perceptron, each added to its input `[rows, tokens, width]`.

    The `bias` adds to the attention's scores. Only the first `kept` tokens get an output.
    """
    for part in "attention", "mlp":
        norm = params[f"{part}_norm"]
        seen = layer_norm(norm, x, config.epsilon) if norm_first else x
        if part == "attention":
            change, x = _attended(params, config.heads, seen, bias, kept), x[:, :kept]
        else:
            change = linear(params["down"], _activated(linear(params["up"], seen), config))
        if f"{part}_gain" in params:
            change *= params[f"{part}_gain"]
        change += x
        x = change if norm_first else layer_norm(norm, change, config.epsilon)
    return x


def layer_norm(layer: Params, x: Any, epsilon: float) -> Any:
    """Along the last axis, in single precision: these networks have far outlying features."""
    rows = x.reshape(-1, width := x.shape[-1]).astype(np.float32, copy=False)
    rows = rows - rows.sum(axis=1, keepdims=True) / width
    rows *= ((rows * rows).sum(axis=1, keepdims=True) / width + epsilon) ** -0.5
    rows *= layer["scale"][None]
    rows += layer["bias"][None]
    return rows.reshape(x.shape).astype(x.dtype, copy=False)


def _attended(params: Params, heads: int, x: Any, bias: Any, kept: int | None) -> Any:
    def by_head(name: str, tokens: Any) -> Any:
        return linear(params[name], tokens).reshape(*tokens.shape[:2], heads, size).swapaxes(1, 2)

    size, asking = x.shape[-1] // heads, x[:, :kept]
    scores = (by_head("query", asking) * size**-0.5) @ by_head("key", x).mT
    if bias is not None:
        scores += bias
    mixed = _softmax(scores) @ by_head("value", x)
    return linear(params["out"], mixed.swapaxes(1, 2).reshape(asking.shape))


def _softmax(scores: Any) -> Any:
    if not isinstance(scores, np.ndarray):
        import jax

        return jax.nn.softmax(scores.astype(np.float32)).astype(scores.dtype)
    scores -= scores.max(axis=-1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=-1, keepdims=True)
    return scores


def _activated(x: Any, config: BlockConfig) -> Any:
    if config.activation == "relu":
        return array_module(x).maximum(x, 0)
    return gelu(x, _GELUS[config.activation])
