"""The network's layers, k = sparse · table + gelu(dense · W₁) · W₂, under a head for each level.

Training runs them in JAX, and prediction in NumPy, so that it never compiles.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lexjax._answers import TANH_GELU, gelu, linear
from lexjax._base import Arrays, named_arrays
from lexjax._core import Protect
from lexjax._features import FeatureEncoder, Features, checked
from lexjax._models import sparse_linear
from lexjax._models.member import Attributions
from lexjax._models.outputs import Outputs
from lexjax._models.sparse_linear import table_product

Params = dict[str, Any]

_TABLE_SCALE = 0.01  # A rare feature keeps its first weights, so they must be next to nothing.
_GELU_SLOPE, _GELU_BEND = TANH_GELU[1], TANH_GELU[0] / TANH_GELU[1]


def shared_features(
    params: Params,
    dense: Any,
    looked_up: Any,
    dropout: Callable[[int, Any], Any] = lambda layer, units: units,
) -> Any:
    """k, whose GELU the heads read. `looked_up` is the sparse features' product with the table."""
    k = looked_up + params["shared"]["bias"][None]
    if dense.shape[1]:
        k += dropout(0, gelu(linear(params["hidden"], dense))) @ params["shared"]["kernel"]
    return dropout(1, k)


class Priors(NamedTuple):
    """With several labels a row: each node's logit before any feature is seen.

    The head adds to these, so weight decay draws towards them. It has only the `columns` of the
    commoner nodes, and each other node keeps a fixed share of its parents.
    """

    logits: NDArray[np.float32]
    columns: NDArray[np.intp]


@dataclasses.dataclass(frozen=True)
class Weights:
    """A trained network.

    Attributes:
        table_rows: Each sparse feature's row in the table. Those without one share row 0.
        direct: A linear model, `[sparse features, nodes]`, which adds to the heads' logits.
    """

    params: Params
    table_rows: NDArray[np.int32]
    direct: sparse.csr_matrix | None = None
    priors: Priors | None = None

    @property
    def width(self) -> int:
        """Of the last shared layer."""
        return self.params["table"].shape[1]

    def logits(self, features: Features) -> NDArray[np.float32]:
        """`[rows, nodes]`."""
        own = linear(self._head, gelu(self._shared(features)))
        if self.direct is not None:
            own += self._times_direct(features.sparse)
        if self.priors is None:
            return own
        logits = np.tile(self.priors.logits, (len(own), 1))
        logits[:, self.priors.columns] += own
        return logits

    def slopes(self, features: Features, by_logit: NDArray[np.float32]) -> Attributions:
        """Backpropagation to the features, by hand, so that an explanation needs no JAX."""
        params, x = self.params, features.sparse
        by_logit = by_logit if self.priors is None else by_logit[:, self.priors.columns]
        by_k = by_logit @ self._head["kernel"].T * _gelu_slope(self._shared(features))
        by_hidden = by_k @ params["shared"]["kernel"].T
        by_hidden *= _gelu_slope(linear(params["hidden"], features.dense))

        rows, by_entry = sparse_linear.entry_rows(x), np.empty(x.nnz)
        for start in range(0, x.nnz, size := sparse_linear.ENTRIES_AT_ONCE):
            own = params["table"][self.table_rows[x.indices[some := slice(start, start + size)]]]
            by_entry[some] = np.einsum("ew,ew->e", own, by_k[rows[some]])
        if self.direct is not None:
            by_entry += sparse_linear.entry_slopes(x, self.direct, by_logit)
        return by_hidden @ params["hidden"]["kernel"].T, by_entry

    def stored(self) -> Arrays:
        """By name. The table is nearly all of a text model, so it is kept at half the precision."""
        arrays = named_arrays(self.params | {"table": self.params["table"].astype(np.float16)})
        arrays["has_row"] = self.table_rows > 0
        if self.direct is not None:
            arrays |= sparse_linear.stored_matrix(self.direct, "direct/")
        return arrays | (self.priors._asdict() if self.priors else {})

    @classmethod
    def restored(cls, arrays: Arrays, encoder: FeatureEncoder, outputs: Outputs) -> Self:
        """The weights that `stored` named."""

        def find(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
            return checked(name, np.asarray(arrays[name], np.float32), shape)

        features, nodes = encoder.size(is_sparse=True), int(outputs.level_starts[-1])
        sizes, direct, priors = outputs.hierarchy.sizes, None, None
        if "direct/starts" in arrays:
            direct = sparse_linear.restored_matrix(arrays, "direct/", (features, nodes))
        if not outputs.are_exclusive:
            priors = Priors(find("logits", (nodes,)), checked_columns(arrays["columns"], nodes))
            sizes = [len(priors.columns)]
        table_rows = numbered(checked("has_row", arrays["has_row"], (features,)).astype(bool))
        shape = encoder.size(is_sparse=False), int(table_rows.max(initial=0)) + 1
        # One that was trained beside a tuned encoder has no hidden layer for its vectors.
        is_blind = not arrays["hidden/bias"].size
        params = make_params(find, *shape, arrays["table"].shape[-1], sizes, is_blind=is_blind)
        return cls(params, table_rows, direct, priors)

    def _shared(self, features: Features) -> NDArray[np.float32]:
        looked_up = table_product(features.sparse, self.params["table"], self.table_rows)
        return shared_features(self.params, features.dense, looked_up)

    @functools.cached_property
    def _head(self) -> Params:
        return joined_heads(self.params["heads"])

    @functools.cached_property
    def _times_direct(self) -> Callable[[sparse.csr_matrix], NDArray[Any]]:
        return sparse_linear.multiplier(self.direct)


class Run(NamedTuple):
    """How a network was trained, which a later run needs to know.

    Attributes:
        history: A record for each epoch.
        shares: On a tree, what each head and each linear term was multiplied by; see `mixing`.
        noise, dropout, epochs: With several labels, how it was regularised, and its best epoch.
    """

    protect: Protect
    history: list[dict[str, Any]]
    shares: Sequence[float] = ()
    noise: float = 0.0
    dropout: float = 0.0
    epochs: int = 0


def make_params(
    make: Callable[[str, tuple[int, ...]], Any],
    dense: int,
    table_rows: int,
    width: int,
    sizes: Sequence[int],
    *,
    is_blind: bool = False,
) -> Params:
    """The weights under heads of these `sizes`, each from `make(name, shape)`."""

    def layer(name: str, inputs: int, outputs: int) -> Params:
        shapes = {"kernel": (inputs, outputs), "bias": (outputs,)}
        return {part: make(f"{name}/{part}", shape) for part, shape in shapes.items()}

    hidden = 2 * min(width, 512) if dense and not is_blind else 0
    return {
        "table": make("table", (table_rows, width)),
        "hidden": layer("hidden", dense, hidden),
        "shared": layer("shared", hidden, width),
        "heads": [layer(f"heads/{level}", width, size) for level, size in enumerate(sizes)],
    }


def init_params(
    rng: np.random.Generator, dense: int, table_rows: int, width: int, sizes: Sequence[int]
) -> Params:
    """First weights, made on the host."""

    def draw(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        if name.endswith("bias"):
            return np.zeros(shape, np.float32)
        kernel = rng.random(shape, np.float32)
        kernel -= 0.5
        kernel *= 12**0.5 * (_TABLE_SCALE if name == "table" else max(shape[0], 1) ** -0.5)
        return kernel

    params = make_params(draw, dense, table_rows, width, sizes)
    params["table"][0] = 0
    return params


def joined_heads(heads: list[Params]) -> Params:
    """All heads as one kernel and one bias."""
    return {name: np.hstack([head[name] for head in heads]) for name in ("kernel", "bias")}


def scaled_heads(heads: list[Params], factors: NDArray[np.float32]) -> list[Params]:
    """Each head's logits, times its factor."""
    pairs = zip(heads, factors, strict=True)
    return [{name: part * factor for name, part in head.items()} for head, factor in pairs]


def numbered(has_row: NDArray[np.bool_]) -> NDArray[np.int32]:
    """The `table_rows` in which these features have a row of their own."""
    return (has_row * has_row.cumsum()).astype(np.int32)


def checked_columns(columns: NDArray[Any], size: int) -> NDArray[Any]:
    """`columns` from a model file, if they are places among so many."""
    if columns.ndim != 1 or columns.dtype.kind != "i" or ((columns < 0) | (columns >= size)).any():
        raise ValueError("one of its members has columns that the model lacks")
    return columns


def _gelu_slope(x: NDArray[np.float32]) -> NDArray[np.float32]:
    bend = np.tanh(_GELU_SLOPE * (x + _GELU_BEND * x * x * x))
    return (1 + bend + x * (1 - bend * bend) * _GELU_SLOPE * (1 + 3 * _GELU_BEND * x * x)) / 2
