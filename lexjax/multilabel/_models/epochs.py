"""The network's training, with averaged weights, until held-out rows stop improving."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from numpy.typing import NDArray
from tqdm.auto import tqdm

from lexjax import _models as shared
from lexjax._base import is_watched
from lexjax.multilabel._answers import probabilities
from lexjax.multilabel._checks import UNKNOWN
from lexjax.multilabel._models.interface import Task
from lexjax.multilabel._models.layers import Fixed, evidence, make_trainer
from lexjax.multilabel._models.step import Batches
from lexjax.training import Batch, Loop, Model, Progress, initial_state

EPOCH_ROWS = 12_800  # Fewer are repeated up to about this many.
_MOST_EPOCHS, _UNWATCHED_EPOCHS, _LEAST_EPOCHS = 80, 6, 6  # The first two, of that length.
_PATIENCE, _PROGRESS = 4, 0.998
_TIE = 1.004  # Of epochs that the held-out rows can hardly tell apart, the last is the safest.
_NOISE_SHARE = 0.7  # Of that which `LexClassifier` finds for each feature.


class Style(NamedTuple):
    """How hard the network is kept from learning its rows by heart.

    Attributes:
        noise: The least deviation of the noise on a dense feature.
    """

    noise: float
    dropout: float


def train(
    task: Task, style: Style, params: shared.Params, priors: NDArray[np.float32]
) -> tuple[shared.Params, int]:
    """The best epoch's averaged weights, and its number. The heads add to the logits `priors`."""
    data, held_out, graph = task.data, task.held_out, task.graph
    recipe, trainer = shared.make_recipe(task.encoder, data.features, None), make_trainer(graph)
    size, count = recipe.batch_size, len(data.targets)
    rows = np.tile(np.arange(count), np.clip(round(EPOCH_ROWS / count), 1, size))
    most = _UNWATCHED_EPOCHS if held_out is None else _MOST_EPOCHS
    epochs = task.epochs or max(most * EPOCH_ROWS // max(count, EPOCH_ROWS), _LEAST_EPOCHS)
    noise = np.maximum(recipe.noise * _NOISE_SHARE, style.noise)
    model = Model(trainer.apply, params, Fixed(priors, noise, np.float32(style.dropout)))
    average, best, errors = params, (params, 0), list[float]()

    def after_epoch(model: Model, record: dict[str, Any]) -> None:
        nonlocal average, best
        share = np.float32(3 / (record["epoch"] + 2))  # Late epochs count most.
        average = jax.device_get(_moved(model.params, average, share))
        bar.update()
        if held_out is not None:
            logits = priors + evidence(average, held_out.features, graph)
            p = np.asarray(probabilities(logits, graph))
            squares = np.where(held_out.targets == UNKNOWN, 0, p - held_out.targets) ** 2
            errors.append(float(squares.sum(axis=1) @ held_out.weights))
        if not errors or errors[-1] <= _TIE * min(errors):
            best = average, record["epoch"]

    def has_stalled(_: object) -> bool:
        return bool(errors[_PATIENCE:]) and min(errors) >= _PROGRESS * min(errors[:-_PATIENCE])

    inputs = Batches(data.features, rows, recipe.hiding, size)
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
