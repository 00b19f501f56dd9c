"""The loop over epochs and batches."""

import contextlib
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
from lexjax.training._feed import Feed, make_feed
from lexjax.training._model import Model
from lexjax.training._placement import Placement
from lexjax.training._rows import Batch
from lexjax.training._step import Tally, TrainState

History = list[dict[str, Any]]

_READ_SECONDS = 0.5  # Between looks at the losses within an epoch.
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
    placement: Placement = dataclasses.field(default_factory=Placement)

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
        feed = make_feed(self.data, self.batch_size, self.seed, self.placement)
        now = now._replace(state=self.placement.replicate(now.state))
        with tqdm(
            total=total,
            initial=done,
            unit="step",
            disable=not (self.show_progress and self.placement.leads),
            mininterval=0.1 if is_watched() else _LOG_SECONDS,
            maxinterval=_LOG_SECONDS,
            dynamic_ncols=True,
        ) as bar:
            while len(now.history) < self.epochs and not self._stops(now.history):
                bar.set_description(f"epoch {len(now.history) + 1}/{self.epochs}", refresh=False)
                now = self._end_epoch(self._run_epoch(now, feed, bar), bar)
        return self._model_at(now.state), now.history

    def _run_epoch(self, start: Progress, feed: Feed, bar: tqdm) -> Progress:
        state, epoch = start.state, len(start.history)
        done = int(state.step) - epoch * self.steps_per_epoch
        began = read_at = saved_at = time.perf_counter()

        def progress() -> Progress:
            jax.block_until_ready(state)
            return Progress(state, start.history, start.seconds + time.perf_counter() - began)

        seen = None
        for count, batch in enumerate(feed(epoch, done), done + 1):
            state = self.step(state, batch)
            clock = time.perf_counter()
            if clock - read_at >= _READ_SECONDS:
                # Reading the last look's tally, not this step's, leaves the device work to do.
                earlier, seen = seen, _snapshot(self.placement.local(state.tally))
                if earlier is not None:
                    with self._within_epoch():
                        self._read_losses(earlier, bar)
                read_at = clock
            bar.update()
            # The epoch's last step is saved with the epoch's record.
            due = clock - saved_at >= self.checkpoint_seconds and count < self.steps_per_epoch
            if due and self.checkpoints is not None:
                with self._within_epoch():
                    self._check(state, bar)
                    self._save(progress())
                saved_at = time.perf_counter()
        return progress()

    def _end_epoch(self, now: Progress, bar: tqdm) -> Progress:
        losses = self._check(now.state, bar)
        record = {"epoch": len(now.history) + 1, "losses": losses, "seconds": now.seconds}
        if self.on_epoch is not None:
            extra = self.on_epoch(self._model_at(now.state), dict(record))
            if not isinstance(extra, Mapping | None):
                raise TypeError(f"`on_epoch` must return a dict or None; got {extra!r:.60}.")
            record |= extra or {}
        if self.checkpoints is not None:
            record = as_json(record, "What `on_epoch` returns")
        state = now.state._replace(tally=self.placement.replicate(Tally.empty(len(losses))))
        now = Progress(state, [*now.history, record], 0.0)
        self._save(now)
        return now

    def _save(self, now: Progress) -> None:
        if self.checkpoints is not None and self.placement.leads:
            self.checkpoints.save(now._replace(state=self.placement.local(now.state)))

    def _within_epoch(self) -> contextlib.AbstractContextManager[None]:
        # Each process goes by its own clock, and one that stopped alone would leave the others
        # waiting. They all meet the same error at the end of the epoch.
        alone = not self.placement.spans_processes
        return contextlib.nullcontext() if alone else contextlib.suppress(FloatingPointError)

    def _check(self, state: TrainState, bar: tqdm) -> list[float]:
        """The epoch's losses so far, after checking that they and the weights are finite."""
        tally, params = self.placement.local((state.tally, state.params))
        losses = self._read_losses(tally, bar)
        # A last update can ruin the weights before any loss shows it.
        if not _all_finite(params):
            raise self._diverged("The weights were no longer finite", int(state.step))
        return losses

    def _read_losses(self, tally: Tally, bar: tqdm) -> list[float]:
        tally = jax.device_get(tally)
        if tally.bad_step:
            level = int(np.argmin(np.isfinite(tally.bad_losses)))
            what = f"The loss of level {level + 1} became {tally.bad_losses[level]}"
            raise self._diverged(what, int(tally.bad_step))
        losses = (tally.weighted_losses / (tally.weight or 1)).tolist()
        bar.set_postfix_str("loss " + " / ".join(f"{loss:.3f}" for loss in losses), refresh=False)
        return losses

    def _diverged(self, what: str, step: int) -> FloatingPointError:
        epoch = (step - 1) // self.steps_per_epoch + 1
        return FloatingPointError(
            f"{what} at step {step} (epoch {epoch}), so training stopped. Lower the learning "
            "rate, or look for NaN, infinite or unscaled values in the inputs."
        )

    def _stops(self, history: History) -> bool:
        stop_when = self.stop_when
        if stop_when is None or not history:
            return False
        return self.placement.from_leader(lambda: bool(stop_when(history)))

    def _model_at(self, state: TrainState) -> Model:
        return Model(self.model.apply, *self.placement.detached((state.params, state.state)))


@jax.jit
def _snapshot(tally: Tally) -> Tally:
    return jax.tree.map(jnp.copy, tally)  # The next step consumes the original.


@jax.jit
def _all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def is_watched() -> bool:
    """Whether progress goes to a terminal or a notebook, and not to a file."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
