"""The network's layers: k = sparse · table + gelu(dense · W₁) · W₂, under lex heads."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from lexjax._base import Arrays
from lexjax._core import Levels, Logits, Protect, lex_heads
from lexjax._features import FeatureEncoder, Features, checked
from lexjax._taxonomy import Taxonomy

Params = dict[str, Any]

_TABLE_SCALE = 0.01  # A rare feature keeps its first weights, so they must be next to nothing.
_CELLS = 2**22  # Of the largest array of a batch, in prediction.


def make_params(
    make: Callable[[str, tuple[int, ...]], Any], dense: int, sparse: int, width: int, tax: Levels
) -> Params:
    """The weights for so many dense and sparse features, each from `make(name, shape)`."""

    def layer(name: str, inputs: int, outputs: int) -> Params:
        shapes = {"kernel": (inputs, outputs), "bias": (outputs,)}
        return {part: make(f"{name}/{part}", shape) for part, shape in shapes.items()}

    hidden = 2 * min(width, 512) if dense else 0
    return {
        "table": make("table", (sparse, width)),
        "hidden": layer("hidden", dense, hidden),
        "shared": layer("shared", hidden, width),
        "heads": [layer(f"heads/{level}", width, size) for level, size in enumerate(tax.sizes)],
    }


def init_params(rng: np.random.Generator, features: Features, width: int, tax: Levels) -> Params:
    """First weights, on the host, where making them needs no compilation."""

    def draw(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        if name.endswith("bias"):
            return np.zeros(shape, np.float32)
        kernel = rng.random(shape, np.float32)
        kernel -= 0.5
        kernel *= 12**0.5 * (_TABLE_SCALE if name == "table" else max(shape[0], 1) ** -0.5)
        return kernel

    return make_params(draw, features.dense.shape[1], features.sparse.shape[1], width, tax)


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
    k = shared_features(params, dense, looked_up, dropout)
    return lex_heads(params["heads"], k, tax, activation=jax.nn.gelu, protect=protect)


def shared_features(
    params: Params,
    dense: Float[Array, "rows features"],
    looked_up: Float[Array, "rows width"],
    dropout: Callable[[int, Array], Array] = lambda layer, units: units,
) -> Float[Array, "rows width"]:
    """k, which the heads read."""
    hidden = dropout(0, jax.nn.gelu(_linear(params["hidden"], dense)))
    return dropout(1, _linear(params["shared"], hidden) + looked_up)


def stored_params(params: Params) -> Arrays:
    """By name. The table is nearly all of a text model, so it is kept at half the precision."""
    params = {**params, "table": params["table"].astype(np.float16)}
    return {
        jax.tree_util.keystr(place, simple=True, separator="/"): array
        for place, array in jax.tree.leaves_with_path(params)
    }


def restored_params(arrays: Arrays, encoder: FeatureEncoder, tax: Levels) -> Params:
    """The weights that `stored_params` named."""

    def find(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        return checked(name, np.asarray(arrays[name], np.float32), shape)

    sizes = encoder.size(is_sparse=False), encoder.size(is_sparse=True)
    return make_params(find, *sizes, arrays["table"].shape[-1], tax)


def leaf_logits(params: Params, features: Features, tax: Taxonomy) -> NDArray[np.float32]:
    """The last level's logits, for any number of rows."""
    layers = {name: part for name, part in params.items() if name != "table"}
    logits = np.empty((len(features.dense), len(tax.leaves)), np.float32)
    for place, rows in features.pieces(rows_at_once(tax)):
        # SciPy takes any number of non-zeros, for which XLA would compile again.
        looked_up = rows.sparse @ params["table"]
        batch = _leaf_logits(layers, padded(rows.dense), padded(looked_up), tax)
        logits[place] = np.asarray(batch)[: len(rows.dense)]
    return logits


def rows_at_once(tax: Levels) -> int:
    """The most rows to predict together: a power of two, and fewer for a large tree."""
    return 2 ** int(np.log2(np.clip(_CELLS / sum(tax.sizes), 16, 4096)))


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
