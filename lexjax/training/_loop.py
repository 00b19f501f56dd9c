"""The loop over epochs and batches."""

import dataclasses
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from lexjax.training._checkpoints import Checkpoints, Progress, as_json
from lexjax.training._model import Model
from lexjax.training._rows import Batch, epoch_batches
from lexjax.training._step import Tally, TrainState, copied

History = list[dict[str, Any]]

_READ_SECONDS = 0.5  # Reading the losses makes the host wait for the device, so it is rare.
_LOG_SECONDS = 30.0  # Between redraws of a bar that goes to a file.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loop:
    """A run's fixed parts. `fit` describes them."""

    model: Model
    step: Callable[[TrainState, Batch], TrainState]
    data: Batch
    epochs: int
    batch_size: int
    seed: int
    on_epoch: Callable[[Model, dict[str, Any]], Mapping[str, Any] | None] | None = None
    stop_when: Callable[[History], bool] | None = None
    checkpoints: Checkpoints | None = None
    checkpoint_seconds: float = 60.0
    show_progress: bool = True

    @property
    def steps_per_epoch(self) -> int:
        """The number of batches, a last short one included."""
        return -(-len(self.data.weights) // self.batch_size)

    def run(self, now: Progress) -> tuple[Model, History]:
        """Train from `now` to the end."""
        done, total = int(now.state.step), self.epochs * self.steps_per_epoch
        if done > total:
            raise ValueError(
                f"The run has already begun epoch {-(-done // self.steps_per_epoch)}, but `epochs` "
                f"is {self.epochs}. Ask for at least as many, or start a new run in another folder."
            )
        with tqdm(
            total=total,
            initial=done,
            unit="step",
            disable=not self.show_progress,
            mininterval=0.1 if _is_watched() else _LOG_SECONDS,
            maxinterval=_LOG_SECONDS,
            dynamic_ncols=True,
        ) as bar:
            while len(now.history) < self.epochs and not self._stops(now.history):
                bar.set_description(f"epoch {len(now.history) + 1}/{self.epochs}", refresh=False)
                now = self._end_epoch(self._run_epoch(now, bar), bar)
        return self._model_at(now.state), now.history

    def _run_epoch(self, start: Progress, bar: tqdm) -> Progress:
        state, epoch = start.state, len(start.history)
        done = int(state.step) - epoch * self.steps_per_epoch
        began = read_at = saved_at = time.perf_counter()

        def progress() -> Progress:
            jax.block_until_ready(state)
            return Progress(state, start.history, start.seconds + time.perf_counter() - began)

        batches = epoch_batches(self.data, self.batch_size, self.seed, epoch, skip=done)
        for count, batch in enumerate(batches, done + 1):
            state = self.step(state, batch)
            clock = time.perf_counter()
            if clock - read_at >= _READ_SECONDS:
                self._read_losses(state, bar)
                read_at = clock
            bar.update()
            # The epoch's last step is saved with the epoch's record.
            if clock - saved_at >= self.checkpoint_seconds and count < self.steps_per_epoch:
                self._save(progress(), bar)
                saved_at = time.perf_counter()
        return progress()

    def _end_epoch(self, now: Progress, bar: tqdm) -> Progress:
        losses = self._read_losses(now.state, bar)
        self._check_weights(now.state)
        record = {"epoch": len(now.history) + 1, "losses": losses, "seconds": now.seconds}
        if self.on_epoch is not None:
            extra = self.on_epoch(copied(self._model_at(now.state)), dict(record))
            if not isinstance(extra, Mapping | None):
                raise TypeError(f"`on_epoch` must return a dict or None; got {extra!r:.60}.")
            record |= extra or {}
        if self.checkpoints is not None:
            record = as_json(record, "What `on_epoch` returns")
        state = now.state._replace(tally=Tally.empty(len(losses)))
        now = Progress(state, [*now.history, record], 0.0)
        if self.checkpoints is not None:
            self.checkpoints.save(now)
        return now

    def _save(self, now: Progress, bar: tqdm) -> None:
        if self.checkpoints is not None:
            self._read_losses(now.state, bar)
            self._check_weights(now.state)
            self.checkpoints.save(now)

    def _read_losses(self, state: TrainState, bar: tqdm) -> list[float]:
        tally = jax.device_get(state.tally)
        if tally.bad_step:
            level = int(np.argmin(np.isfinite(tally.bad_losses)))
            what = f"The loss of level {level + 1} became {tally.bad_losses[level]}"
            raise self._diverged(what, int(tally.bad_step))
        losses = (tally.weighted_losses / (tally.weight or 1)).tolist()
        bar.set_postfix_str("loss " + " / ".join(f"{loss:.3f}" for loss in losses), refresh=False)
        return losses

    def _check_weights(self, state: TrainState) -> None:
        # A last update can ruin the weights before any loss shows it.
        if not _all_finite(state.params):
            raise self._diverged("The weights were no longer finite", int(state.step))

    def _diverged(self, what: str, step: int) -> FloatingPointError:
        epoch = (step - 1) // self.steps_per_epoch + 1
        return FloatingPointError(
            f"{what} at step {step} (epoch {epoch}), so training stopped. Lower the learning "
            "rate, or look for NaN, infinite or unscaled values in the inputs."
        )

    def _stops(self, history: History) -> bool:
        return bool(history) and self.stop_when is not None and self.stop_when(history)

    def _model_at(self, state: TrainState) -> Model:
        return Model(self.model.apply, state.params, state.state)


@jax.jit
def _all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
