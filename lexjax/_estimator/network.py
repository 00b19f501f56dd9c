"""The estimator's network: k = sparse · table + gelu(dense · W₁) · W₂, under lex heads."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray
from scipy.special import softmax

from lexjax._core.heads import Logits, Protect, lex_heads
from lexjax._estimator.features import Features
from lexjax._taxonomy import Taxonomy

Params = dict[str, Any]

_TABLE_SCALE = 0.01  # A rare feature keeps its first weights, so they must be next to nothing.
_CELLS = 2**22  # Of the largest array of a batch, in prediction.


def init_params(rng: np.random.Generator, features: Features, width: int, tax: Taxonomy) -> Params:
    """Weights on the host, where making them needs no compilation."""

    def layer(inputs: int, outputs: int, scale: float | None = None) -> Params:
        kernel = rng.random((inputs, outputs), np.float32)
        kernel -= 0.5
        kernel *= 12**0.5 * (scale or max(inputs, 1) ** -0.5)
        return {"kernel": kernel, "bias": np.zeros(outputs, np.float32)}

    hidden = 2 * min(width, 512) if features.dense.shape[1] else 0
    return {
        "table": layer(features.sparse.shape[1], width, _TABLE_SCALE)["kernel"],
        "hidden": layer(features.dense.shape[1], hidden),
        "shared": layer(hidden, width),
        "heads": [layer(width, size) for size in tax.sizes],
    }


def logits_of(
    params: Params,
    dense: Float[Array, "rows features"],
    looked_up: Float[Array, "rows width"],
    tax: Taxonomy,
    *,
    protect: Protect = None,
    dropout: Callable[[int, Array], Array] = lambda layer, units: units,
) -> Logits:
    """Every level's logits. `looked_up` is the sparse features' product with the table."""
    hidden = dropout(0, jax.nn.gelu(_linear(params["hidden"], dense)))
    k = dropout(1, _linear(params["shared"], hidden) + looked_up)
    return lex_heads(params["heads"], k, tax, activation=jax.nn.gelu, protect=protect)


@dataclasses.dataclass(frozen=True)
class Network:
    """Trained weights, and the temperature that calibrates them."""

    params: Params
    tax: Taxonomy
    temperature: float = 1.0

    @property
    def chunk_size(self) -> int:
        """The most rows to predict at once: a power of two, and fewer for a large tree."""
        return 2 ** int(np.log2(np.clip(_CELLS / sum(self.tax.sizes), 16, 4096)))

    def rounded(self) -> "Network":
        """With the table at the precision of the model file, which that makes half as long."""
        table = self.params["table"].astype(np.float16).astype(np.float32)
        return dataclasses.replace(self, params={**self.params, "table": table})

    def leaf_logits(self, features: Features) -> NDArray[np.float32]:
        """The last level's logits, before the temperature."""
        layers = {name: part for name, part in self.params.items() if name != "table"}

        def batch(rows: Features) -> Array:
            # SciPy takes any number of non-zeros, for which XLA would compile again.
            looked_up = rows.sparse @ self.params["table"]
            return _leaf_logits(layers, *map(padded, (rows.dense, looked_up)), self.tax)

        logits = np.empty((len(features.dense), len(self.tax.leaves)), np.float32)
        for start in range(0, len(logits), self.chunk_size):
            place = slice(start, start + self.chunk_size)
            logits[place] = np.asarray(batch(features.take(place)))[: len(logits[place])]
        return logits

    def probabilities(self, features: Features) -> NDArray[np.float32]:
        """Calibrated leaf probabilities."""
        return softmax(self.leaf_logits(features) / np.float32(self.temperature), axis=1)


def padded(rows: NDArray[Any]) -> NDArray[Any]:
    """`rows`, with copies of the last up to a power of two, so that few shapes are compiled."""
    size = max(16, 1 << (len(rows) - 1).bit_length())
    return np.pad(rows, [(0, size - len(rows)), (0, 0)], "edge" if rows.size else "constant")


@jax.jit
def _leaf_logits(layers: Params, dense: Array, looked_up: Array, tax: Taxonomy) -> Array:
    # An accelerator's default precision would let a row's answer depend on the batch's size.
    with jax.default_matmul_precision("highest"):
        return logits_of(layers, dense, looked_up, tax)[-1]


def _linear(layer: Params, x: Array) -> Array:
    return x @ layer["kernel"] + jnp.expand_dims(layer["bias"], 0)
