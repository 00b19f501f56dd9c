"""The network's training, with averaged weights, until held-out rows stop improving."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import NDArray
from tqdm.auto import tqdm

from lexjax import _models as shared
from lexjax._features import Features
from lexjax._graph import Graph
from lexjax.multilabel._answers import probabilities
from lexjax.multilabel._checks import UNKNOWN
from lexjax.multilabel._heads import lex_heads
from lexjax.multilabel._losses import level_losses
from lexjax.multilabel._models.interface import Task
from lexjax.training import Batch, Loop, Model, Progress, initial_state, is_watched

_LEAST_STEPS = 100  # In an epoch, which repeats the rows if they are few.
_MOST_STEPS, _UNWATCHED_STEPS, _LEAST_EPOCHS = 8000, 600, 6
_PATIENCE, _PROGRESS = 4, 0.998
_STEP = shared.StepSettings(None, 0.0, learning_rate=3e-3, weight_decay=0.2)


class Style(NamedTuple):
    """How hard the network is kept from learning its rows by heart.

    Attributes:
        noise: On the dense features, as a multiple of that of `LexClassifier`.
    """

    noise: float
    dropout: float


def train(
    task: Task,
    style: Style,
    params: shared.Params,
    logits: Callable[[shared.Params, Features], NDArray[np.float32]],
) -> tuple[shared.Params, int]:
    """The best epoch's averaged weights, and its number."""
    data, held_out, graph = task.data, task.held_out, task.graph
    recipe, trainer = shared.make_recipe(task.encoder, data.features, None), _trainer(graph)
    size, count = recipe.batch_size, len(data.targets)
    rows = np.tile(np.arange(count), max(1, round(min(_LEAST_STEPS * size / count, size))))
    most_steps = _UNWATCHED_STEPS if held_out is None else _MOST_STEPS
    epochs = task.epochs or max(
        most_steps * size // max(len(rows), _LEAST_STEPS * size), _LEAST_EPOCHS
    )
    model = Model(trainer.apply, params, (style.noise * recipe.noise, np.float32(style.dropout)))
    average, best, errors = params, (params, 0), list[float]()

    def after_epoch(model: Model, record: dict[str, Any]) -> None:
        nonlocal average, best
        share = np.float32(3 / (record["epoch"] + 2))  # Late epochs count most.
        average = jax.device_get(_moved(model.params, average, share))
        bar.update()
        if held_out is not None:
            p = np.asarray(probabilities(logits(average, held_out.features), graph))
            squares = np.where(held_out.targets == UNKNOWN, 0, p - held_out.targets) ** 2
            errors.append(float(squares.sum(axis=1) @ held_out.weights))
        if not errors or _PROGRESS * errors[-1] <= min(errors):
            best = average, record["epoch"]

    def has_stalled(_: object) -> bool:
        return bool(errors[_PATIENCE:]) and min(errors) >= _PROGRESS * min(errors[:-_PATIENCE])

    inputs = shared.Batches(data.features, rows, recipe.hiding, size)
    loop = Loop(
        model=model,
        step=trainer.step,
        data=Batch(inputs, _Repeated(data.targets, rows), data.weights[rows]),
        epochs=epochs,
        batch_size=size,
        seed=task.seed,
        on_epoch=after_epoch,
        stop_when=has_stalled,
        show_progress=False,
    )
    with tqdm(
        desc="Training a network" + " on all rows" * (held_out is None),
        total=epochs if held_out is None else None,
        unit=" epochs",
        disable=not task.verbose,
        mininterval=0.1 if is_watched() else 10.0,
    ) as bar:
        loop.run(Progress(initial_state(model, trainer.optimizer, graph.depth), [], 0.0))
    return best


class _Repeated:
    """`array[rows]`, with no copy until a batch is taken."""

    def __init__(self, array: NDArray[Any], rows: NDArray[np.intp]) -> None:
        self.array, self.rows = array, rows

    def __getitem__(self, places: NDArray[np.intp]) -> NDArray[Any]:
        return self.array[self.rows[places]]


_moved = jax.jit(optax.incremental_update)


@functools.lru_cache(maxsize=16)
def _trainer(graph: Graph) -> shared.Trainer:
    def apply(
        params: shared.Params, state: Any, x: shared.Inputs, *, train: bool, key: Array
    ) -> Any:
        dense = shared.jittered(key, state[0], x.dense)
        dropout = functools.partial(shared.drop, key, state[1])
        k = shared.shared_features(params, dense, x.values @ params["table"], dropout)
        return lex_heads(params["heads"], k, graph, activation=jax.nn.gelu, protect=None), state

    def losses(logits: Array, targets: Array, weights: Array) -> Array:
        return level_losses(logits, targets, graph, weights=weights)

    return shared.narrowed(apply, losses, _STEP)
