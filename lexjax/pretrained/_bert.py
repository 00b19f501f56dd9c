"""The BERT family, with the pooling of sentence-transformers."""

from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from lexjax.pretrained._source import Source
from lexjax.pretrained._tokens import read_reading
from lexjax.pretrained._transformer import Layout, Shape, blocks
from lexjax.pretrained._weights import Weights, parameter

PADDING = -1
LAYOUTS = {
    "bert": Layout(),
    "distilbert": Layout(
        block="transformer.layer.{}.",
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        out="attention.out_lin",
        attention_norm="sa_layer_norm",
        up="ffn.lin1",
        down="ffn.lin2",
        mlp_norm="output_layer_norm",
    ),
    "mpnet": Layout(
        query="attention.attn.q",
        key="attention.attn.k",
        value="attention.attn.v",
        out="attention.attn.o",
        attention_norm="attention.LayerNorm",
    ),
    "roberta": Layout(),
    "xlm-roberta": Layout(),
}
_TOKEN_TYPES = "embeddings.token_type_embeddings.weight"
_DISTANCES = "encoder.relative_attention_bias.weight"
_UNSEEN = -1e30  # Finite, so that a row with no tokens gives no NaN.


class Bert(nnx.Module):
    """Maps token numbers, with -1 as padding, to one vector for each text."""

    kind = "text"

    def __init__(self, source: Source) -> None:
        config = source.read("config.json")
        family = config["model_type"]
        if config.get("position_embedding_type", "absolute") != "absolute":
            raise NotImplementedError(f"{config['position_embedding_type']} positions")
        if config.get("is_decoder"):
            raise NotImplementedError("a causal mask")
        # RoBERTa and its kin count positions from just after their padding token's number.
        first = 0 if family in ("bert", "distilbert") else config.get("pad_token_id", 1) + 1
        self.shape = Shape.from_config(config)
        self.reading = read_reading(source, config["max_position_embeddings"] - first)
        weights = Weights(source, f"{family.removeprefix('xlm-')}.")
        positions = weights["embeddings.position_embeddings.weight"][None, first:]
        if _TOKEN_TYPES in weights:  # All of a single text's tokens have the first type.
            positions = positions + weights[_TOKEN_TYPES][0]
        self.width = positions.shape[-1]
        self.words = parameter(weights["embeddings.word_embeddings.weight"])
        self.positions = parameter(positions)
        self.distances = parameter(weights[_DISTANCES].T) if family == "mpnet" else None
        self.norm = weights.layer_norm("embeddings.LayerNorm", self.shape.epsilon)
        self.blocks = blocks(weights, LAYOUTS[family], self.shape)

    def prepare(self, texts: Iterable[str]) -> Int[np.ndarray, "rows tokens"]:
        """The input for these texts, padded to the longest."""
        rows = [] if isinstance(texts, str) else list(texts)
        if not rows or not all(isinstance(text, str) for text in rows):
            raise ValueError(f"`texts` must be a list of one or more strings; got {texts!r:.60}.")
        tokens = self.reading(rows)
        length = max(map(len, tokens))
        return np.stack([padded(row, length) for row in tokens])

    def __call__(self, tokens: Int[Array, "rows tokens"]) -> Float[Array, "rows width"]:
        if tokens.ndim != 2 or tokens.dtype.kind != "i" or tokens.shape[1] > self.reading.length:
            raise ValueError(
                f"The backbone takes integers [rows, at most {self.reading.length}], but got "
                f"{tokens.dtype} {list(tokens.shape)}. Pass the result of its `prepare`."
            )
        length, real = tokens.shape[1], tokens != PADDING
        bias = jnp.where(real, np.float32(0), _UNSEEN)[:, None, None]
        if self.distances is not None:
            bias += self.distances[...][None, :, _distance_buckets(length)]
        x = self.norm(self.words[...][tokens] + self.positions[:, :length])
        for block in self.blocks:
            x = block(x, bias)
        return self._pooled(x, real[..., None])

    def settings(self) -> dict[str, object]:
        """All that decides the output, apart from the weights."""
        return {**self.shape._asdict(), **self.reading.settings()}

    def _pooled(self, x: Array, real: Array) -> Array:
        if self.reading.pooling == "cls":
            x = x[:, 0]
        elif self.reading.pooling == "max":
            x = jnp.max(x, axis=1, where=real, initial=_UNSEEN)
        else:
            x = jnp.sum(x, axis=1, where=real) / jnp.maximum(real.sum(axis=1, dtype=x.dtype), 1)
        if self.reading.normalize:
            x /= jnp.sqrt(jnp.maximum(jnp.sum(x**2, axis=1, keepdims=True), 1e-24))
        return x


def padded(tokens: list[int], length: int) -> Int[np.ndarray, " length"]:
    """One text's tokens, filled up to `length`."""
    return np.array(tokens + [PADDING] * (length - len(tokens)), np.int32)


def _distance_buckets(length: int) -> Int[np.ndarray, "length length"]:
    """MPNet's 16 buckets each way: one for each distance below 8, then two for each doubling."""
    offset = np.arange(length)[None] - np.arange(length)[:, None]
    starts = [*range(1, 8), *(8 * 2 ** (step / 2) for step in range(8))]
    return np.searchsorted(starts, np.abs(offset), side="right") + 16 * (offset > 0)
