"""Training with a falling rate and averaged weights, until held-out rows stop improving."""

import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lexjax._base import progress_bar
from lexjax._models import mixing, recipe
from lexjax._models.countdown import Countdown
from lexjax._models.descent import State, Weights, first_state, step
from lexjax._models.direct import Slots, node_means
from lexjax._models.feed import Feed, rounded_up
from lexjax._models.interface import Rows, Task
from lexjax._models.layers import init_params

_PATIENT_STEPS, _PATIENT_EPOCHS = 1000, (3, 12)  # How long to wait for a tie, and its bounds.
# An epoch ties with the best within these nats over all held-out rows: about one more mistake.
# With many rows also within a factor, since the accuracy goes on rising after the loss has turned.
_TIE_NATS, _TIE_FACTOR, _MANY = 2.0, 1.02, 500
_WATCHED_ROWS = 2000
_CHEAP_STEPS = 100
_FEW_FEATURES = 2**14
_FIRST_RUN_SHARE = 0.7  # Of the time that is left, if a run on all rows may follow.
_LAST_SHARE, _LAST_RATE = 0.3, 0.7  # The last run's steps and rate, as shares of the first one's.


class Best(NamedTuple):
    """The averaged weights after an epoch, and the shares in which to mix their parts."""

    weights: Weights
    shares: NDArray[np.float64]
    epoch: int


class Training:
    """A network and a linear model in the making. `history` has a record for each epoch."""

    def __init__(self, task: Task) -> None:
        data, tax, settings = task.data, task.tax, task.settings
        self.task, self.rng = task, np.random.default_rng(settings.seed)
        self.history: list[dict[str, Any]] = []
        self.recipe = recipe.for_one_path(task)
        self.table_rows = _table_rows(data.features.sparse, recipe.TABLE_CELLS // settings.width)
        self.feed = Feed(data, tax, self.recipe, self.table_rows, settings.seed + 1)
        self.titles = mixing.leaves_only(node_means(data.take(task.titles), tax), tax)

        # Held-out rows must not choose the weights that they judge, but they will need room.
        means = node_means(data.take(np.concatenate([task.rows, task.titles])), tax)
        growth = (len(data.y) / (len(task.rows) + len(task.titles))) if task.held_out else 1
        self.slots = Slots.of(means, rounded_up(int(growth * Slots.chunks_for(means).sum())))
        self.feed.make_room(self.slots)
        rows = rounded_up(int(self.table_rows.max(initial=0)) + 1)
        layers = init_params(self.rng, data.features, settings.width, tax, table_rows=rows)
        table, direct = layers.pop("table"), np.zeros(self.slots.nodes.shape, np.float32)
        table[0] = 0
        self.state = first_state(Weights(layers, table, direct), self.recipe.step)
        self.best = Best(self.state.weights, mixing.usual_shares(self.parts(self.state.weights)), 0)

    def parts(self, weights: Weights) -> mixing.Parts:
        """What `mixing` needs."""
        table = weights.table[: self.table_rows.max(initial=0) + 1]
        params, means = weights.layers | {"table": table}, self.slots.pattern
        leaves = mixing.leaves_only(means, self.task.tax)
        linear = [self.slots.matrix(weights.direct), leaves, self.titles] if means.nnz else []
        return mixing.Parts(params, self.table_rows, linear)

    def run(self) -> None:
        """Train on the task's rows, and keep the best epoch."""
        task, held_out = self.task, self._watched()
        rows = np.concatenate([task.rows, task.titles])
        steps, epochs = self.recipe.steps_for(len(rows)), recipe.epochs_for(task)
        patience = int(np.clip(_PATIENT_STEPS / steps, *_PATIENT_EPOCHS))
        share, least = 1 if held_out is None else _FIRST_RUN_SHARE, np.inf
        countdown = Countdown(epochs * steps, task.settings.deadline, share)
        for record, weights in self._epochs(rows, epochs, steps, 1.0, countdown, "Training"):
            self.history.append(record)
            if held_out is None:
                self.best = Best(weights, self.best.shares, record["epoch"])
                continue
            shares, loss = mixing.fit_shares(self.parts(weights), held_out, task.tax)
            record["held_out_loss"] = loss
            least = min(loss, least)
            # Of epochs that the held-out rows can hardly tell apart, the last is the most accurate.
            factor = _TIE_FACTOR if len(held_out.y) >= _MANY else 1
            if loss <= factor * least + _TIE_NATS / len(held_out.y):
                self.best = Best(weights, shares, record["epoch"])
            if record["epoch"] - self.best.epoch >= patience:
                break

    def absorb(self, everything: NDArray[np.intp]) -> None:
        """Go on from the best epoch with all rows, until each has been seen about as often."""
        task, old = self.task, self.slots
        known, new = np.concatenate([task.rows, task.titles]), np.setdiff1d(everything, task.rows)
        means = node_means(task.data.take(np.concatenate([known, new])), task.tax)
        needed = rounded_up(int(Slots.chunks_for(means).sum()))
        self.slots = Slots.of(means, max(needed, len(old.nodes)))
        weights, sums = self.best.weights, np.asarray(self.state.direct_sums)
        self.state = self.state._replace(
            weights=weights._replace(direct=self.slots.filled(old.matrix(weights.direct))),
            direct_sums=self.slots.filled(old.matrix(sums)),
        )
        rows = np.concatenate([known, np.tile(new, round(1 / _LAST_SHARE))])
        whole = self.best.epoch * self.recipe.steps_for(len(rows))
        steps = max(math.ceil(_LAST_SHARE * whole), min(whole, _CHEAP_STEPS))
        countdown, stage = Countdown(steps, task.settings.deadline), "Training on all rows"
        for _, weights in self._epochs(rows, 1, steps, _LAST_RATE, countdown, stage):
            self.best = self.best._replace(weights=weights)

    def _epochs(
        self,
        rows: NDArray[np.intp],
        epochs: int,
        steps: int,
        rate: float,
        countdown: Countdown,
        stage: str,
    ) -> Iterator[tuple[dict[str, Any], Weights]]:
        """Each epoch's record and weights."""
        batches = shuffled_batches(rows, self.recipe.batch_size, self.rng)
        nodes = jax.device_put(self.slots.nodes)
        average = self.state.weights
        self.state = jax.device_put(self.state, may_alias=False)
        with progress_bar(stage, epochs * steps, shown=self.task.settings.verbose) as bar:
            for epoch in range(1, epochs + 1):
                began, losses = time.monotonic(), list[jax.Array]()
                while len(losses) < steps and countdown.left:
                    batch = self.feed.batch(next(batches), self.slots)
                    share = np.float32(rate * countdown.rate)
                    self.state, loss = step(self.state, batch, nodes, share, self.recipe.step)
                    losses.append(loss)
                    jax.block_until_ready(losses[-3:-2])  # Or the clock would run ahead.
                    countdown.tick()
                    bar.update()
                # While the rate is high, an average over epochs does what lowering it would.
                average = _moved(average, self.state, 1 - countdown.rate * (1 - 3 / (epoch + 2)))
                mean = np.mean(jax.device_get(losses), axis=0).tolist()
                yield {"epoch": epoch, "losses": mean, "seconds": time.monotonic() - began}, average
                if not countdown.left:
                    return

    def _watched(self) -> Rows | None:
        """The held-out rows that say when to stop, and how to mix."""
        if (held_out := self.task.held_out) is None:
            return None
        # A class with no training row only gets less likely, which says nothing about either.
        leaves, taught = held_out.y[:, -1], self.task.data.y[self.task.rows, -1]
        telling = np.flatnonzero(np.isin(leaves, taught) | (leaves < 0))
        rows = telling if len(telling) else np.arange(len(leaves))
        return held_out.take(np.sort(self.rng.permutation(rows)[:_WATCHED_ROWS]))


def shuffled_batches(
    rows: NDArray[np.intp], size: int, rng: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """Without end. Every row comes once before any comes again."""
    waiting = rows[:0]
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(rows)])
        yield waiting[:size]
        waiting = waiting[size:]


def _table_rows(features: sparse.csr_matrix, most: int) -> NDArray[np.int32]:
    """A row for each of the commonest features. The others share row 0, which stays zero.

    Among many features, the linear model is enough for one that only a single row has.
    """
    counts = np.bincount(features.indices, minlength=features.shape[1])
    kept = np.zeros(len(counts), bool)
    kept[np.argsort(-counts, kind="stable")[:most]] = True
    kept &= counts > (1 if len(counts) > _FEW_FEATURES else 0)
    return (kept * kept.cumsum()).astype(np.int32)


def _moved(average: Weights, state: State, share: float) -> Weights:
    def moved(old: NDArray[np.float32], new: jax.Array) -> NDArray[np.float32]:
        change = np.asarray(new) - old
        change *= np.float32(share)
        change += old
        return change

    return jax.tree.map(moved, average, state.weights)
