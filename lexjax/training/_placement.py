"""Data parallelism: every device holds all the weights, and its share of each batch's rows."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from lexjax.training._arrays import copied, map_data
from lexjax.training._processes import from_first_process

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Placement:
    """The devices of a run. With no mesh, arrays stay where JAX or the user puts them."""

    mesh: Mesh | None = None

    @property
    def whole(self) -> NamedSharding | None:
        """The sharding of an array that every device holds."""
        return None if self.mesh is None else NamedSharding(self.mesh, PartitionSpec())

    @property
    def by_rows(self) -> NamedSharding | None:
        """The sharding of a batch."""
        return None if self.mesh is None else NamedSharding(self.mesh, PartitionSpec("rows"))

    @property
    def spans_processes(self) -> bool:
        """Whether other processes take part."""
        return self.mesh is not None and self.mesh.is_multi_process

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes."""
        return not self.spans_processes or jax.process_index() == 0

    def share(self, batch_size: int) -> slice:
        """The rows of each batch that this process loads."""
        if not self.spans_processes:
            return slice(0, batch_size)
        size = batch_size // jax.process_count()
        return slice(jax.process_index() * size, (jax.process_index() + 1) * size)

    def from_leader(self, fn: Callable[[], T]) -> T:
        """Call `fn` in the leading process only. All get its result or its error."""
        return from_first_process(fn) if self.spans_processes else fn()

    def replicate(self, tree: T) -> T:
        """`tree`, which must be the same in all processes, on every device."""
        if self.spans_processes:
            return map_data(lambda leaf: _assemble(self.whole, np.asarray(leaf)), tree)
        return jax.device_put(tree, self.whole)

    def split(self, batch: T, rows: int) -> T:
        """This process's `rows` of a batch, on their way to its devices."""
        if self.mesh is None:
            # A CPU has nothing to transfer, and the step takes NumPy arrays faster than this does.
            return batch if jax.default_backend() == "cpu" else jax.device_put(batch)

        def put(leaf: Any) -> jax.Array:
            # A lazy reader may return arrays, such as a sparse matrix's, that are not rows.
            is_rows = self.spans_processes or np.shape(leaf)[:1] == (rows,)
            return _assemble(self.by_rows if is_rows else self.whole, np.asarray(leaf))

        return jax.tree.map(put, batch)

    def local(self, tree: T) -> T:
        """One device's copy of replicated arrays, to read without the other processes."""
        return tree if self.mesh is None else map_data(lambda leaf: leaf.addressable_data(0), tree)

    def detached(self, tree: T) -> T:
        """A copy of replicated arrays that is tied to no device, as a user's own arrays are."""
        return copied(tree if self.mesh is None else map_data(np.asarray, self.local(tree)))


def choose_placement(devices: Sequence[Any] | None, batch_size: int, arrays: Any) -> Placement:
    """`devices`, or for None as many as divide the batch, unless the user placed the `arrays`."""
    if devices is None:
        placed = any(getattr(leaf, "committed", False) for leaf in jax.tree.leaves(arrays))
        chosen = placed or jax.config.values["jax_default_device"] is not None
        if jax.process_count() == 1 and chosen:
            return Placement()
        devices = _dividing(batch_size)
        if len(devices) == 1:
            return Placement()
    _check_devices(devices, batch_size)
    in_order = np.array(sorted(devices, key=lambda device: device.process_index))
    return Placement(Mesh(in_order, ("rows",), axis_types=(AxisType.Auto,)))


def _dividing(batch_size: int) -> list[Any]:
    # Padding the batch to fit all devices would change what batch norm sees.
    groups = [jax.local_devices(process) for process in range(jax.process_count())]
    counts = range(1, min(map(len, groups)) + 1)
    each = max((n for n in counts if batch_size % (n * len(groups)) == 0), default=1)
    return [device for group in groups for device in group[:each]]


def _check_devices(devices: Any, batch_size: int) -> None:
    listed = isinstance(devices, Sequence) and all(isinstance(d, jax.Device) for d in devices)
    if not listed or not devices or len(set(devices)) < len(devices):
        raise TypeError(
            "`devices` must be a list of different devices, such as jax.devices()[:2]; "
            f"got {devices!r:.60}."
        )
    counts = np.bincount([d.process_index for d in devices], minlength=jax.process_count())
    if counts[jax.process_index()] < len(devices) and counts.min() < counts.max():
        raise ValueError(
            f"The processes have {counts.tolist()} of the `devices`. Pass equally many of every "
            "process, or only this process's own."
        )
    if batch_size % len(devices):
        raise ValueError(
            f"A batch of {batch_size} rows cannot be split evenly over {len(devices)} devices. "
            f"Use a multiple of {len(devices)} that is at most the number of rows."
        )


def _assemble(sharding: Any, local: np.ndarray) -> jax.Array:
    return jax.make_array_from_process_local_data(sharding, local)
