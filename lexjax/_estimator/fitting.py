"""Training with averaged weights, until held-out rows stop improving."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from tqdm.auto import tqdm

from lexjax._core.losses import agreeing_columns, agreement_loss
from lexjax._estimator.features import Features
from lexjax._estimator.network import Network, Params, init_params
from lexjax._estimator.recipe import Recipe
from lexjax._estimator.step import Batches, make_trainer
from lexjax._taxonomy import Taxonomy
from lexjax.training._checkpoints import Progress
from lexjax.training._loop import History, Loop, is_watched
from lexjax.training._model import Model
from lexjax.training._rows import Batch
from lexjax.training._step import initial_state

_LEAST_STEPS = 16  # In an epoch, which repeats the rows if they are few.
_PATIENT_STEPS, _PATIENT_EPOCHS = 1000, (3, 12)  # How long to wait for progress, and its bounds.
_PROGRESS = 0.997  # A held-out loss must fall to this share of the best to count as better.
_TIE = 2.0  # In nats, over all held-out rows: about one more mistake.
_TEMPERATURES = 0.25, 4.0


class Rows(NamedTuple):
    """Labelled features."""

    features: Features
    y: NDArray[np.int32]
    weights: NDArray[np.float32]

    def take(self, rows: Any) -> "Rows":
        """These rows."""
        return Rows(self.features.take(rows), self.y[rows], self.weights[rows])


@dataclasses.dataclass(frozen=True)
class Fitter:
    """What two runs on the same data share: one to find the number of epochs, one on all rows."""

    data: Rows
    tax: Taxonomy
    recipe: Recipe
    seed: int
    verbose: bool

    def run(
        self, rows: NDArray[np.intp], epochs: int, held_out: Rows | None = None
    ) -> tuple[Network, int, History]:
        """Train on these rows. Returns the best network, its epoch, and every epoch's record."""
        size = self.recipe.batch_size
        if held_out is not None:
            # A class with no training row only gets less likely, which says nothing about stopping.
            taught = np.isin(held_out.y[:, -1], self.data.y[rows, -1]) | (held_out.y[:, -1] < 0)
            held_out = held_out.take(taught) if taught.any() else held_out
        rows = np.tile(rows, max(1, round(_LEAST_STEPS * size / len(rows))))
        trainer = make_trainer(self.recipe.step, self.tax)
        rng = np.random.default_rng(self.seed)
        params = init_params(rng, self.data.features, self.recipe.width, self.tax)
        model = Model(trainer.apply, params, self.recipe.noise)
        inputs = Batches(self.data.features, rows, self.recipe.hiding, size)
        patience = int(np.clip(_PATIENT_STEPS * size / len(rows), *_PATIENT_EPOCHS))
        title = "Training on all rows" if held_out is None else "Training"
        total = epochs if held_out is None else None
        pause = 0.1 if is_watched() else 10.0
        with tqdm(
            desc=title, total=total, unit=" epochs", disable=not self.verbose, mininterval=pause
        ) as bar:
            watch = _Watch(Network(params, self.tax), held_out, patience, bar)
            loop = Loop(
                model=model,
                step=trainer.step,
                data=Batch(inputs, self.data.y[rows], self.data.weights[rows]),
                epochs=epochs,
                batch_size=size,
                seed=self.seed,
                on_epoch=watch.after_epoch,
                stop_when=watch.has_stalled,
                show_progress=False,
            )
            start = Progress(initial_state(model, trainer.optimizer, self.tax.depth), [], 0.0)
            history = loop.run(start)[1]
        return watch.best, watch.best_epoch, history


class _Watch:
    """Averages the epochs' weights, which does what a falling rate would with no end set ahead."""

    def __init__(self, start: Network, held_out: Rows | None, patience: int, bar: tqdm) -> None:
        self.held_out, self.patience, self.bar = held_out, patience, bar
        self.average = self.best = start
        self.best_loss, self.best_epoch, self.last_progress = np.inf, 0, 0

    def after_epoch(self, model: Model, record: dict[str, Any]) -> dict[str, float]:
        epoch = record["epoch"]
        share = np.float32(3 / (epoch + 2))  # Late epochs count most, and the start not at all.
        params = _moved(self.average.params, model.params, share)
        self.average = Network(jax.device_get(params), self.average.tax)
        self.bar.update()
        if self.held_out is None:
            self.best, self.best_epoch, self.last_progress = self.average, epoch, epoch
            return {}
        loss, temperature = _calibrated_loss(self.average, self.held_out)
        self.bar.set_postfix_str(f"held-out loss {loss:.3f}", refresh=False)
        if loss < _PROGRESS * self.best_loss - 1e-4:
            self.last_progress = epoch
        self.best_loss = min(loss, self.best_loss)
        # Of epochs that the held-out rows can hardly tell apart, the last is the most accurate.
        if loss <= self.best_loss + _TIE / len(self.held_out.y):
            self.best = dataclasses.replace(self.average, temperature=temperature)
            self.best_epoch = epoch
        return {"held_out_loss": loss}

    def has_stalled(self, history: History) -> bool:
        return len(history) - self.last_progress >= self.patience


@jax.jit
def _moved(start: Params, end: Params, share: Any) -> Params:
    return optax.incremental_update(end, start, share)


def _calibrated_loss(network: Network, rows: Rows) -> tuple[float, float]:
    """The least loss at any temperature, so that being too sure does not end a run early."""
    logits, weights = jnp.asarray(network.leaf_logits(rows.features)), rows.weights

    def loss(log_temperature: float) -> float:
        temperature = np.float32(np.exp(log_temperature))
        return float(_loss(logits, temperature, rows.y, weights, network.tax))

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
