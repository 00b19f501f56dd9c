"""Training rows, and the batches that are drawn from them."""

import collections
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from lexjax._labels import Taxonomy, checked_labels
from lexjax.training._placement import Placement

_FINGERPRINT_ROWS = 256

T = TypeVar("T")

_AHEAD = 2
_MEMORY_SHARE = 0.25  # Of a device's free memory. The step needs the rest.


class Batch(NamedTuple):
    """Rows of inputs, labels and weights: a batch, or the whole training set."""

    x: Any
    y: Any
    weights: Any


EpochBatches = Callable[[int, int], Iterator[Batch]]  # From an epoch and a number to skip.


def training_rows(x: Any, y: Any, tax: Taxonomy | None, weights: ArrayLike | None) -> Batch:
    """The training set, after checking that its parts fit each other and the tree."""
    data = checked_rows(x, y, tax, weights)
    if not data.weights.any():
        raise ValueError("`weights` are all 0, so there is nothing to learn from.")
    return data


def checked_rows(x: Any, y: Any, tax: Taxonomy | None, weights: ArrayLike | None) -> Batch:
    """Rows whose parts fit each other and the tree, each with a weight."""
    x, rows = as_rows(x, "x")
    y, labels = as_rows(y if tax is None else checked_labels(y, tax, "y"), "y")
    if tax is not None and y.ndim == 1:
        raise ValueError(f"`y` is one label. Pass one for each row, as [rows, {tax.depth}].")
    if labels != rows:
        raise ValueError(f"`x` has {rows:,} rows, but `y` has {labels:,}. Pass a label per row.")
    weights = np.ones(rows, np.float32) if weights is None else np.asarray(weights, np.float32)
    if weights.shape != (rows,) and not (tax and weights.shape == y.shape[:-1]):
        raise ValueError(
            f"`weights` has shape {list(weights.shape)}. Pass one for each of the {rows:,} rows, "
            "or for each label."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("`weights` must be finite, and at least 0.")
    return Batch(x, y, weights)


def as_rows(data: Any, name: str) -> tuple[Any, int]:
    """`data` as a pytree of things that an array of row numbers can index, and its length."""
    data = jax.tree.map(_as_indexable, data, is_leaf=lambda node: isinstance(node, list))
    try:
        lengths = {len(leaf) for leaf in jax.tree.leaves(data)}
    except TypeError:
        raise TypeError(
            f"`{name}` must be an array with a row per example, or a tuple or dict of such "
            f"arrays; got {data!r:.60}."
        ) from None
    if len(lengths) > 1:
        raise ValueError(
            f"The arrays in `{name}` must have equal rows, but have {sorted(lengths)}."
        )
    if not any(lengths):
        raise ValueError(f"`{name}` has no rows.")
    return data, lengths.pop()


def take(data: Any, rows: NDArray[np.intp]) -> Any:
    """These rows of every array."""
    return jax.tree.map(lambda leaf: leaf[rows], data)


def fingerprint(data: Batch, *, sampled: bool = False) -> str:
    """A digest that tells data sets apart.

    It reads only a spread of the inputs that are not in memory, or if `sampled`, of all inputs.
    """
    rows = len(data.weights)
    spread = np.arange(0, rows, -(-rows // _FINGERPRINT_ROWS))
    x = jax.tree.map(lambda a: a[spread] if sampled or not in_memory(a) else a, data.x)
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves((x, take(data.y, np.arange(rows)), data.weights)):
        digest.update(np.ravel(leaf).view(np.uint8).data)
    return digest.hexdigest()[:16]


def in_memory(x: Any) -> bool:
    """Whether no part of these rows is a memory map or another lazy reader."""
    return all(type(leaf) is np.ndarray for leaf in jax.tree.leaves(x))


def _as_indexable(leaf: Any) -> Any:
    # A data frame indexes by column and a JAX array slowly. Lazy readers are left to index.
    is_loaded = isinstance(leaf, list | jax.Array) or hasattr(leaf, "to_numpy")
    return np.asarray(leaf) if is_loaded else leaf


def epoch_batches(data: Batch, size: int, seed: int, placement: Placement) -> EpochBatches:
    """A function that gives the seeded batches of an epoch, less the first few.

    They are gathered on the devices if the data fits there, and sent ahead if not. Both ways give
    the same batches, on any devices.
    """
    resident = not placement.spans_processes and _fits(data, placement)
    return (resident_batches if resident else streamed_batches)(data, size, seed, placement)


def streamed_batches(data: Batch, size: int, seed: int, placement: Placement) -> EpochBatches:
    """Read this process's share of each batch, while the devices work on earlier batches."""
    share = placement.share(size)

    def batches(epoch: int, skip: int) -> Iterator[Batch]:
        rows, counted = _epoch_plan(len(data.weights), size, seed, epoch)
        for step in range(skip, len(rows)):
            batch = _batch(data, rows[step, share], counted[step, share])
            yield placement.split(batch, len(batch.weights))

    return lambda epoch, skip: ahead(batches(epoch, skip))


def resident_batches(data: Batch, size: int, seed: int, placement: Placement) -> EpochBatches:
    """Copy the data to every device once, and the order once an epoch. A step sends nothing."""
    data = placement.replicate(data)
    gather = jax.jit(_gather, out_shardings=(placement.by_rows, placement.whole))

    def batches(epoch: int, skip: int) -> Iterator[Batch]:
        plan = _epoch_plan(len(data.weights), size, seed, epoch)
        (rows, counted), step = placement.replicate((plan, np.int32(skip)))
        for _ in range(skip, len(rows)):
            batch, step = gather(data, rows, counted, step)
            yield batch

    return batches


def ahead(items: Iterable[T]) -> Iterator[T]:
    """`items`, each made a little before it is needed. JAX transfers and computes meanwhile."""
    waiting: collections.deque[T] = collections.deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > _AHEAD:
            yield waiting.popleft()
    yield from waiting


def _epoch_plan(rows: int, size: int, seed: int, epoch: int) -> tuple[NDArray, NDArray]:
    """Each step's row numbers `[steps, size]`, and whether they count."""
    order = np.random.default_rng([seed, epoch]).permutation(rows)
    # The last batch is filled up so that it needs no recompile. The filling is real rows, which
    # batch norm can count, and weighs nothing in the loss.
    places = np.arange(-(-rows // size) * size).reshape(-1, size)
    return order[places % rows], places < rows


def _batch(data: Batch, rows: NDArray, counted: NDArray) -> Batch:
    batch = take(data, rows)
    if batch.weights.ndim > 1:  # A row may have a weight for each of its labels.
        counted = counted.reshape(-1, *[1] * (batch.weights.ndim - 1))
    return batch._replace(weights=batch.weights * counted.astype(batch.weights.dtype))


def _gather(data: Batch, rows: NDArray, counted: NDArray, step: Array) -> tuple[Batch, Array]:
    return _batch(data, rows[step], counted[step]), jnp.add(step, 1)


def _fits(data: Batch, placement: Placement) -> bool:
    if not in_memory(data):
        return False
    leaves = jax.tree.leaves(data)
    devices = placement.replicate(np.int32(0)).devices()  # type: ignore[attr-defined]
    return sum(leaf.nbytes for leaf in leaves) <= _MEMORY_SHARE * min(map(_free_bytes, devices))


def _free_bytes(device: jax.Device) -> int:
    # A CPU reports none, which suits it: the data is in its memory already.
    memory = device.memory_stats() or {}
    return memory.get("bytes_limit", 0) - memory.get("bytes_in_use", 0)
