"""Seeded batches on the devices: gathered there if the data fits, and sent ahead if not."""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from lexjax.training._placement import Placement
from lexjax.training._rows import Batch, take

T = TypeVar("T")
Feed = Callable[[int, int], Iterator[Batch]]  # The batches of an epoch, less the first few.

_AHEAD = 2
_MEMORY_SHARE = 0.25  # Of a device's free memory. The step needs the rest.


def make_feed(data: Batch, size: int, seed: int, placement: Placement) -> Feed:
    """The batches of a run. Both kinds of feed give the same ones, on any devices."""
    resident = not placement.spans_processes and _fits(data, placement)
    return (resident_feed if resident else streamed_feed)(data, size, seed, placement)


def streamed_feed(data: Batch, size: int, seed: int, placement: Placement) -> Feed:
    """Read this process's share of each batch, while the devices work on earlier batches."""
    share = placement.share(size)

    def batches(epoch: int, skip: int) -> Iterator[Batch]:
        rows, counted = _epoch_plan(len(data.weights), size, seed, epoch)
        for step in range(skip, len(rows)):
            batch = _batch(data, rows[step, share], counted[step, share])
            yield placement.split(batch, len(batch.weights))

    return lambda epoch, skip: ahead(batches(epoch, skip))


def resident_feed(data: Batch, size: int, seed: int, placement: Placement) -> Feed:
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
    leaves = jax.tree.leaves(data)
    if any(type(leaf) is not np.ndarray for leaf in leaves):  # A memory map or a lazy reader.
        return False
    devices = placement.replicate(np.int32(0)).devices()  # type: ignore[attr-defined]
    return sum(leaf.nbytes for leaf in leaves) <= _MEMORY_SHARE * min(map(_free_bytes, devices))


def _free_bytes(device: jax.Device) -> int:
    # A CPU reports none, which suits it: the data is in its memory already.
    memory = device.memory_stats() or {}
    return memory.get("bytes_limit", 0) - memory.get("bytes_in_use", 0)
