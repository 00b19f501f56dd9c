"""A short run that teaches a network new rows, while stand-ins remind it of the old ones."""

import dataclasses

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lexjax._base import progress_bar
from lexjax._models import recipe
from lexjax._models.countdown import Countdown
from lexjax._models.descent import State, Weights, first_state, step
from lexjax._models.direct import Slots, first_columns, node_means, strongest
from lexjax._models.epochs import shuffled_batches
from lexjax._models.feed import Feed, rounded_up
from lexjax._models.interface import Settings, Task
from lexjax._models.layers import scaled_heads
from lexjax._models.network import Network

_STAND_INS_A_ROW = 1.5  # In a batch.
_STAND_IN_WEIGHT = 1.2  # They are easier than real rows, and would give way to them.
_PASSES, _LEAST_STEPS = 0.4, 10  # For each epoch that a fresh fit would take.
_RATES = 0.3, 0.6  # For rows of known classes, which need only a nudge, and for any others.
# Adagrad starts as if each old row had left these squared gradients, so that what many rows
# taught moves slowly, and the weights of new words and classes move freely.
_PAST_TABLE, _PAST_DIRECT = 5e-4, 10.0
_MOST_NODES = 96  # For one feature, so that many updates do not fill the linear model.
_LEAST_SHARE, _PLACE_HOLDER = 0.1, 1e-6


def rehearsed(network: Network, task: Task, stand_ins: NDArray[np.intp]) -> Network:
    """`network`, trained on the task's rows and titles, and on these `stand_ins` of its data."""
    tax, plan, epochs = task.tax, recipe.for_one_path(task), recipe.most_epochs(task)
    whole_pass = len(task.rows) * (1 + _STAND_INS_A_ROW) / plan.batch_size
    steps = round(epochs * max(_PASSES * whole_pass, _LEAST_STEPS))

    # Each part learns on the scale of its own loss, so the mix is undone, and redone afterwards.
    of_heads = np.array(network.shares[: tax.depth], np.float32)
    of_direct = max([*network.shares[tax.depth :][:1], _LEAST_SHARE])
    table_rows, table = _table(network, task.data.features.sparse[task.rows])
    direct = _direct(network, task, stand_ins)
    slots = Slots.of(direct, rounded_up(int(Slots.chunks_for(direct).sum())))
    layers = {name: network.params[name] for name in ("hidden", "shared")}
    layers["heads"] = scaled_heads(network.params["heads"], np.reciprocal(of_heads))
    state = first_state(Weights(layers, table, slots.filled(direct / of_direct)), plan.step)
    squares = task.data.features.sparse[stand_ins].power(2).T @ task.data.weights[stand_ins]
    state.table_sums[table_rows] = _PAST_TABLE * squares
    if network.direct is not None:
        past = sparse.diags(_PAST_DIRECT * squares) @ (network.direct != 0)
        state.direct_sums[:] = slots.filled(past.tocsr())

    rows, weights = _schedule(task, stand_ins)
    feed = Feed(task.data, tax, plan, table_rows, task.settings.seed)
    feed.weights = weights
    feed.make_room(slots, rows)
    leaves = task.data.y[:, -1]
    known = np.isin(leaves[task.rows], leaves[stand_ins]).sum() / max(len(task.rows), 1)
    rate = float(np.dot(_RATES, [known, 1 - known]))
    layers, table, values = _trained(state, feed, slots, rows, steps, rate, task.settings)

    heads, table = scaled_heads(layers["heads"], of_heads), table[: table_rows.max(initial=0) + 1]
    return dataclasses.replace(
        network,
        params=layers | {"table": table, "heads": heads},
        table_rows=table_rows,
        direct=slots.matrix(values) * of_direct if direct.nnz else None,
    )


def _trained(
    state: State,
    feed: Feed,
    slots: Slots,
    rows: NDArray[np.intp],
    steps: int,
    rate: float,
    settings: Settings,
) -> Weights:
    batches = shuffled_batches(rows, feed.recipe.batch_size, feed.rng)
    state, nodes = jax.device_put((state, slots.nodes), may_alias=False)
    countdown, losses = Countdown(steps, settings.deadline), []
    with progress_bar("Updating", steps, shown=settings.verbose) as bar:
        while countdown.left:
            batch, share = feed.batch(next(batches), slots), np.float32(rate * countdown.rate)
            state, loss = step(state, batch, nodes, share, feed.recipe.step)
            losses.append(loss)
            jax.block_until_ready(losses[-3:-2])  # Or the clock would run ahead of the work.
            countdown.tick()
            bar.update()
    return jax.device_get(state.weights)


def _schedule(
    task: Task, stand_ins: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Rows with repeats, so that the new ones fill their part of a batch; weights that undo it."""
    ratio = len(stand_ins) / _STAND_INS_A_ROW / max(len(task.rows), 1)
    new, old = max(round(ratio), 1), max(round(1 / ratio), 1)
    rows = np.concatenate([task.rows.repeat(new), stand_ins.repeat(old), task.titles])
    weights = task.data.weights.copy()
    weights[task.rows] /= new
    weights[stand_ins] *= _STAND_IN_WEIGHT / old
    weights[task.titles] = 1
    return rows, weights / weights[rows].mean()


def _table(
    network: Network, new: sparse.csr_matrix
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Each feature's row, and the table. What `new` rows share gets zeros, if there is room."""
    old, table = np.asarray(network.table_rows), network.params["table"]
    counts = np.bincount(new.indices, minlength=len(old)) * (old == 0)
    commonest = np.argsort(-counts, kind="stable")
    commonest = commonest[: max(recipe.TABLE_CELLS // network.width - len(table), 0)]
    kept = old > 0
    kept[commonest[counts[commonest] > 1]] = True
    rows = np.zeros(rounded_up(int(kept.sum()) + 1), np.intp)
    rows[1 : kept.sum() + 1] = old[kept]
    return (kept * kept.cumsum()).astype(np.int32), table[rows]


def _direct(network: Network, task: Task, stand_ins: NDArray[np.intp]) -> sparse.csr_matrix:
    """The linear model, with room for the new rows' features.

    A leaf that gets its first rows also gets the terms for its mean and title, as the others have.
    """
    data, tax = task.data, task.tax
    means = node_means(data, tax)
    if network.direct is None:
        return _PLACE_HOLDER * means
    leaves = np.setdiff1d(data.y[task.rows, -1], data.y[stand_ins, -1])
    is_new = np.isin(np.arange(means.shape[1]), first_columns(tax)[-2] + leaves[leaves >= 0])
    of_means, of_titles = network.shares[tax.depth + 1 :] or (0, 0)
    terms = of_means * means + of_titles * node_means(data.take(task.titles), tax)
    direct = network.direct + terms @ sparse.diags(np.float32(is_new)) + _PLACE_HOLDER * means
    return strongest(direct.tocsr(), _MOST_NODES).sorted_indices()
