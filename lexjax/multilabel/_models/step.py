"""The trainer's step, narrowed to the rows of the table that a batch touches."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import NDArray

from lexjax._features import Features
from lexjax._models import Params, StepSettings
from lexjax.training import Batch, LossesFn, Model, TrainState, make_step


class Inputs(NamedTuple):
    """A batch. `values[:, j]` is the sparse feature `present[j]`; ids past the table pad it."""

    dense: Any
    values: Any
    present: Any


class Batches:
    """Training rows, which an array of row numbers turns into `Inputs`, with features hidden."""

    def __init__(
        self, features: Features, rows: NDArray[np.intp], hiding: NDArray[np.float32], size: int
    ) -> None:
        self.features, self.rows, self.hiding = features, rows, hiding
        # Room for the fullest of some batches and more, so that one compiled step serves them all.
        samples = np.random.default_rng(0).integers(len(rows), size=(8, size))
        self.room = _with_margin(max(len(self._entries(sample)[0]) for sample in samples))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: NDArray[np.intp]) -> Inputs:
        present, where, entries = self._entries(places)
        room = self.room
        while room < len(present):
            room = max(2 * room, 64)
        values = np.zeros((len(places), room), np.float32)
        values[where] = entries
        ids = len(self.hiding) + np.arange(room, dtype=np.int32)
        ids[: len(present)] = present
        return Inputs(self.features.dense[self.rows[places]], values, ids)

    def _entries(self, places: NDArray[np.intp]) -> tuple[NDArray, tuple[NDArray, ...], NDArray]:
        if not len(self.hiding):
            none = np.zeros(0, int)
            return none, (none, none), none
        entries = self.features.sparse[self.rows[places]].tocoo()
        keep = 1 - self.hiding[entries.col]
        kept = np.random.default_rng(places[:8]).random(entries.nnz) < keep
        present, columns = np.unique(entries.col[kept], return_inverse=True)
        return present, (entries.row[kept], columns), (entries.data / keep)[kept]


def _with_margin(count: int) -> int:
    return -(-int(1.1 * count) // 256) * 256


class Trainer(NamedTuple):
    """A model's `apply`, whose state is the noise on each dense feature, and what trains it."""

    apply: Callable[..., Any]
    optimizer: optax.GradientTransformation
    step: Callable[[TrainState, Batch], TrainState]


def narrowed(apply: Callable[..., Any], losses: LossesFn, settings: StepSettings) -> Trainer:
    """A step whose cost follows the batch's non-zeros, and not the length of the table."""
    optimizer = optax.partition(
        {
            "table": row_adagrad(settings.table_rate),
            "rest": optax.adamw(settings.learning_rate, weight_decay=settings.weight_decay),
        },
        lambda params: {name: "table" if name == "table" else "rest" for name in params},
    )
    dense_step = make_step(Model(apply, None), optimizer, losses, "sum", seed=0)

    @functools.partial(jax.jit, donate_argnums=0)
    def step(now: TrainState, batch: Batch) -> TrainState:
        def gather(path: Any, whole: Array) -> Array:
            is_empty = not (_is_per_feature(path) and len(whole))
            return whole if is_empty else whole.at[batch.x.present].get(mode="clip")

        def scatter(path: Any, whole: Array, part: Array) -> Array:
            if not (_is_per_feature(path) and len(whole)):
                return part
            return whole.at[batch.x.present].set(part, mode="drop", unique_indices=True)

        after = dense_step(jax.tree.map_with_path(gather, now), batch)
        return jax.tree.map_with_path(scatter, now, after)

    return Trainer(apply, optimizer, step)


def row_adagrad(learning_rate: float) -> optax.GradientTransformation:
    """Adagrad with one sum of squares per row. A row with no gradient stays exactly as it is."""

    def init(params: Params) -> Params:
        return jax.tree.map(lambda table: jnp.full(len(table), 1e-10, table.dtype), params)

    def update(grads: Params, sums: Params, params: Any = None) -> tuple[Params, Params]:
        sums = jax.tree.map(lambda total, grad: total + jnp.mean(grad**2, axis=1), sums, grads)
        rates = jax.tree.map(lambda total: -learning_rate * jax.lax.rsqrt(total), sums)
        return jax.tree.map(lambda rate, grad: rate[:, None] * grad, rates, grads), sums

    return optax.GradientTransformation(init, update)  # type: ignore[arg-type]


def _is_per_feature(path: tuple[Any, ...]) -> bool:
    return getattr(path[-1], "key", None) == "table"
