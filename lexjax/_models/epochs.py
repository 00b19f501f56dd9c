"""Training with averaged weights, until held-out rows stop improving."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import minimize_scalar
from tqdm.auto import tqdm

from lexjax._core import agreeing_columns, agreement_loss
from lexjax._models.interface import Rows, Task
from lexjax._models.layers import Params, init_params, leaf_logits
from lexjax._models.recipe import make_recipe
from lexjax._models.step import Batches, make_trainer
from lexjax._taxonomy import Taxonomy
from lexjax.training import Batch, History, Loop, Model, Progress, initial_state, is_watched

_LEAST_STEPS = 16  # In an epoch, which repeats the rows if they are few.
_PATIENT_STEPS, _PATIENT_EPOCHS = 1000, (3, 12)  # How long to wait for progress, and its bounds.
_PROGRESS = 0.997  # A held-out loss must fall to this share of the best to count as better.
_TIE = 2.0  # In nats, over all held-out rows: about one more mistake.
_TEMPERATURES = 0.25, 4.0


class Best(NamedTuple):
    """The averaged weights after an epoch, and the temperature that calibrates them."""

    params: Params
    temperature: float
    epoch: int


def train(task: Task, epochs: int) -> tuple[Best, History]:
    """Train for at most so many epochs. Returns the best, and every epoch's record."""
    data, rows, held_out, encoder, tax, settings = task
    recipe = make_recipe(encoder, data.features, settings.protect)
    size, trainer = recipe.batch_size, make_trainer(recipe.step, tax)
    if held_out is not None:
        # A class with no training row only gets less likely, which says nothing about stopping.
        taught = np.isin(held_out.y[:, -1], data.y[rows, -1]) | (held_out.y[:, -1] < 0)
        held_out = held_out.take(taught) if taught.any() else held_out
    rows = np.tile(rows, max(1, round(_LEAST_STEPS * size / len(rows))))
    params = init_params(np.random.default_rng(settings.seed), data.features, settings.width, tax)
    model = Model(trainer.apply, params, recipe.noise)
    inputs = Batches(data.features, rows, recipe.hiding, size)
    patience = int(np.clip(_PATIENT_STEPS * size / len(rows), *_PATIENT_EPOCHS))
    with tqdm(
        desc="Training on all rows" if held_out is None else "Training",
        total=epochs if held_out is None else None,
        unit=" epochs",
        disable=not settings.verbose,
        mininterval=0.1 if is_watched() else 10.0,
    ) as bar:
        watch = _Watch(params, tax, held_out, patience, bar)
        loop = Loop(
            model=model,
            step=trainer.step,
            data=Batch(inputs, data.y[rows], data.weights[rows]),
            epochs=epochs,
            batch_size=size,
            seed=settings.seed,
            on_epoch=watch.after_epoch,
            stop_when=watch.has_stalled,
            show_progress=False,
        )
        start = Progress(initial_state(model, trainer.optimizer, tax.depth), [], 0.0)
        history = loop.run(start)[1]
    return watch.best, history


class _Watch:
    """Averages the epochs' weights, which does what a falling rate would with no end set ahead."""

    def __init__(
        self, start: Params, tax: Taxonomy, held_out: Rows | None, patience: int, bar: tqdm
    ) -> None:
        self.tax, self.held_out, self.patience, self.bar = tax, held_out, patience, bar
        self.average, self.best = start, Best(start, 1.0, 0)
        self.best_loss, self.last_progress = np.inf, 0

    def after_epoch(self, model: Model, record: dict[str, Any]) -> dict[str, float]:
        epoch = record["epoch"]
        share = np.float32(3 / (epoch + 2))  # Late epochs count most, and the start not at all.
        self.average = jax.device_get(_moved(self.average, model.params, share))
        self.bar.update()
        if self.held_out is None:
            self.best, self.last_progress = Best(self.average, 1.0, epoch), epoch
            return {}
        loss, temperature = _calibrated_loss(self.average, self.held_out, self.tax)
        self.bar.set_postfix_str(f"held-out loss {loss:.3f}", refresh=False)
        if loss < _PROGRESS * self.best_loss - 1e-4:
            self.last_progress = epoch
        self.best_loss = min(loss, self.best_loss)
        # Of epochs that the held-out rows can hardly tell apart, the last is the most accurate.
        if loss <= self.best_loss + _TIE / len(self.held_out.y):
            self.best = Best(self.average, temperature, epoch)
        return {"held_out_loss": loss}

    def has_stalled(self, history: History) -> bool:
        return len(history) - self.last_progress >= self.patience


@jax.jit
def _moved(start: Params, end: Params, share: Any) -> Params:
    return optax.incremental_update(end, start, share)


def _calibrated_loss(params: Params, rows: Rows, tax: Taxonomy) -> tuple[float, float]:
    """The least loss at any temperature, so that being too sure does not end a run early."""
    logits, weights = jnp.asarray(leaf_logits(params, rows.features, tax)), rows.weights

    def loss(log_temperature: float) -> float:
        temperature = np.float32(np.exp(log_temperature))
        return float(_loss(logits, temperature, rows.y, weights, tax))

    # Without the prior, a few rows with no mistake would drive the temperature to its bound.
    best = minimize_scalar(
        lambda log: loss(log) + log**2 / len(weights),
        bounds=np.log(_TEMPERATURES),
        method="bounded",
        options={"xatol": 0.01},
    )
    return loss(best.x), float(np.exp(best.x))


@jax.jit
def _loss(logits: Any, temperature: Any, y: Any, weights: Any, tax: Taxonomy) -> jax.Array:
    losses = agreement_loss(logits / temperature, agreeing_columns(y, tax)[-1])
    return jnp.average(losses, weights=weights)
