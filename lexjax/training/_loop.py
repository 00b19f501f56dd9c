"""The loop over epochs and batches."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from lexjax._base import is_watched
from lexjax.training._arrays import filled, named_arrays, named_types
from lexjax.training._balance import balance_record, balances, warn_of_balance
from lexjax.training._batches import Batch, epoch_batches
from lexjax.training._checkpoints import Best, Checkpoints, Progress, as_json
from lexjax.training._model import Model
from lexjax.training._placement import Placement
from lexjax.training._step import Tally, TrainState
from lexjax.training._stream import Stream

Record = dict[str, Any]
History = list[Record]

_READ_SECONDS = 0.5  # Between looks at the losses within an epoch.
_LOG_SECONDS = 30.0  # Between redraws of a bar that goes to a file.
_ASK_STEPS = 10  # Between processes' agreements on whether a checkpoint is due.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loop:
    """A run's fixed parts. `fit` describes them."""

    model: Model
    step: Callable[[TrainState, Batch], TrainState]
    data: Batch | Stream
    epochs: int
    batch_size: int
    seed: int
    on_epoch: Callable[[Model, Record], Mapping[str, Any] | None] | None = None
    on_step: Callable[[Model, Record], object] | None = None
    every_steps: int = 100
    stop_when: Callable[[History], bool] | None = None
    keep_best: Callable[[Record], float] | None = None
    keep_optimizer: bool = False
    checkpoints: Checkpoints | None = None
    checkpoint_seconds: float = 60.0
    show_progress: bool = True
    placement: Placement = dataclasses.field(default_factory=Placement)

    @property
    def stream(self) -> Stream | None:
        """The data, if it is not arrays."""
        return self.data if isinstance(self.data, Stream) else None

    @property
    def steps_per_epoch(self) -> int:
        """The number of batches, a last short one included; 0 while a stream's is unknown."""
        if isinstance(self.data, Stream):
            return self.data.length or 0
        return -(-len(self.data.weights) // self.batch_size)

    def run(self, now: Progress) -> tuple[Model, History]:
        """Train from `now` to the end."""
        stream = self.stream
        if stream is not None:
            stream.position = now.position or stream.position
        self._check_start(now)
        feed = self._feed()
        now = now._replace(state=self.placement.place(now.state))
        with tqdm(
            total=self.epochs * self.steps_per_epoch or None,
            initial=int(now.state.step),
            unit="step",
            disable=not (self.show_progress and self.placement.leads),
            mininterval=0.1 if is_watched() else _LOG_SECONDS,
            maxinterval=_LOG_SECONDS,
            dynamic_ncols=True,
            smoothing=0,  # Steps are queued in bursts, so only their mean rate tells the time left.
        ) as bar:
            while (epoch := len(now.history)) < self.epochs and not self._stops(now.history):
                bar.set_description(f"epoch {epoch + 1}/{self.epochs}", refresh=False)
                now = self._run_epoch(now, feed(epoch, self._steps_in_epoch(now)), bar)
                if stream and stream.failure:
                    raise self._with_progress(stream.failure, now, bar)
                if stream is None or stream.end_epoch(epoch + 1, self.epochs):
                    now = self._end_epoch(now, bar)
                if stream and stream.has_run_out:
                    break
                bar.total = self.epochs * self.steps_per_epoch
        for balance in balances(now.state.optimizer):
            warn_of_balance(self.placement.local(balance))
        return self._result(now), now.history

    def _feed(self) -> Callable[[int, int], Iterable[Batch]]:
        if isinstance(data := self.data, Stream):
            return lambda epoch, skip: data.epoch(self.placement)
        return epoch_batches(data, self.batch_size, self.seed, self.placement)

    def _steps_in_epoch(self, now: Progress) -> int:
        if self.stream:
            return self.stream.position.steps
        return int(now.state.step) - len(now.history) * self.steps_per_epoch

    def _check_start(self, now: Progress) -> None:
        if (begun := len(now.history) + (self._steps_in_epoch(now) > 0)) > self.epochs:
            raise ValueError(
                f"The run has already begun epoch {begun}, but `epochs` is {self.epochs}. Ask for "
                "at least as many, or start a new run in another folder."
            )
        best = self._best_of(range(1, len(now.history) + 1), now.history)
        kept = now.best.arrays if now.best and now.best.epoch == best else {}
        if best and not named_types(self._kept(now.state)).keys() <= kept.keys():
            raise ValueError(
                f"By `keep_best`, epoch {best} is the best so far, but it was not kept. Resume "
                "with the `keep_best` and `keep_optimizer` that the run began with."
            )

    def _run_epoch(self, start: Progress, batches: Iterable[Batch], bar: tqdm) -> Progress:
        state, epoch, first = start.state, len(start.history) + 1, int(start.state.step)
        began = read_at = saved_at = time.perf_counter()

        def progress() -> Progress:
            jax.block_until_ready(state)
            return start._replace(state=state, seconds=start.seconds + time.perf_counter() - began)

        seen, reported = None, self._tally(state) if self.on_step else None
        for done, batch in enumerate(batches, first):
            clock = time.perf_counter()
            # Saving before a step, not after one, leaves the last to be saved with its record.
            if self.checkpoints and done > first and self._is_due(clock - saved_at, done):
                with self._within_epoch():
                    self._check(state, epoch, bar)
                    self._save(progress())
                saved_at = time.perf_counter()
            state = self.step(state, batch)
            bar.update()
            if clock - read_at >= _READ_SECONDS:
                # Reading the last look's tally, not this step's, leaves the device work to do.
                earlier, seen = seen, _snapshot(self.placement.local(state.tally))
                if earlier is not None:
                    with self._within_epoch():
                        self._read_losses(earlier, epoch, bar)
                read_at = clock
            if self.on_step and reported and (done + 1) % self.every_steps == 0:
                earlier, reported = reported, self._tally(state)
                losses = self._read_losses(reported.since(earlier), epoch, bar)
                record = {"step": done + 1, "epoch": epoch, "losses": losses, **self._eta(state)}
                self.on_step(self._model_at(state), record)
        return progress()

    def _end_epoch(self, now: Progress, bar: tqdm) -> Progress:
        epoch = len(now.history) + 1
        losses = self._check(now.state, epoch, bar)
        record = {"epoch": epoch, "losses": losses, "seconds": now.seconds, **self._eta(now.state)}
        if self.on_epoch is not None:
            extra = self.on_epoch(self._model_at(now.state), dict(record))
            if not isinstance(extra, Mapping | None):
                raise TypeError(f"`on_epoch` must return a dict or None; got {extra!r:.60}.")
            record |= extra or {}
        if self.checkpoints is not None:
            record = as_json(record, "What `on_epoch` returns")
        history, best = [*now.history, record], now.best
        if self._best_of([best.epoch, epoch] if best else [epoch], history) == epoch:
            best = Best(epoch, named_arrays(self._kept(now.state)))
        state = now.state._replace(tally=self.placement.replicate(Tally.empty(len(losses))))
        now = Progress(state, history, 0.0, best)
        self._save(now)
        return now

    def _best_of(self, epochs: Sequence[int], history: History) -> int | None:
        """The first of these with the highest score. NaN is no score."""
        if (score := self.keep_best) is None:
            return None
        scores = self.placement.from_leader(lambda: [float(score(history[n - 1])) for n in epochs])
        return None if np.isnan(scores).all() else epochs[int(np.nanargmax(scores))]

    def _result(self, now: Progress) -> Model:
        if not (self.keep_best and now.best):
            return self._model_at(now.state)
        best = self.placement.place(filled(self._kept(now.state), now.best.arrays))
        return self._model_at(best)

    def _with_progress(self, error: Any, now: Progress, bar: tqdm) -> Exception:
        """A stream's error, which takes nothing with it that was trained."""
        self._check(now.state, len(now.history) + 1, bar)
        self._save(now)
        error.model, error.history = self._result(now), now.history
        saved = f"saved in {self.checkpoints.folder}, and " if self.checkpoints else ""
        error.add_note(f"The training up to step {int(now.state.step):,} is {saved}in error.model.")
        return error

    def _is_due(self, seconds: float, step: int) -> bool:
        due = seconds >= self.checkpoint_seconds
        if self.placement.saves_together:
            return step % _ASK_STEPS == 0 and self.placement.from_leader(lambda: due)
        return due

    def _save(self, now: Progress) -> None:
        if self.checkpoints and (self.placement.leads or self.placement.saves_together):
            position = self.stream.position if self.stream else None
            now = now._replace(state=named_arrays(now.state), position=position)
            if self.placement.leads:
                self.checkpoints.save(now)

    def _within_epoch(self) -> contextlib.AbstractContextManager[None]:
        # Each process goes by its own clock, and one that stopped alone would leave the others
        # waiting. They all meet the same error at the end of the epoch.
        alone = not self.placement.spans_processes
        return contextlib.nullcontext() if alone else contextlib.suppress(FloatingPointError)

    def _check(self, state: TrainState, epoch: int, bar: tqdm) -> list[float]:
        """The epoch's losses so far, after checking that they and the weights are finite."""
        losses = self._read_losses(self._tally(state), epoch, bar)
        params = (
            self.placement.local(state.params) if self.placement.given is None else state.params
        )
        # A last update can ruin the weights before any loss shows it.
        if not _all_finite(params):
            raise _diverged("The weights were no longer finite", int(state.step), epoch)
        return losses

    def _tally(self, state: TrainState) -> Tally:
        return jax.tree.map(np.array, self.placement.local(state.tally))

    def _eta(self, state: TrainState) -> Record:
        found = balances(state.optimizer)
        return balance_record(self.placement.local(found[0])) if found else {}

    def _read_losses(self, tally: Tally, epoch: int, bar: tqdm) -> list[float]:
        tally = jax.device_get(tally)
        if tally.bad_step:
            level = int(np.argmin(np.isfinite(tally.bad_losses)))
            what = f"The loss of level {level + 1} became {tally.bad_losses[level]}"
            raise _diverged(what, int(tally.bad_step), epoch)
        losses = (tally.weighted_losses / (tally.weight or 1)).tolist()
        bar.set_postfix_str("loss " + " / ".join(f"{loss:.3f}" for loss in losses), refresh=False)
        return losses

    def _stops(self, history: History) -> bool:
        stop_when = self.stop_when
        if stop_when is None or not history:
            return False
        return self.placement.from_leader(lambda: bool(stop_when(history)))

    def _kept(self, state: TrainState) -> TrainState:
        """What of the state a user is given."""
        dropped = ("step", "tally") if self.keep_optimizer else ("step", "tally", "optimizer")
        return state._replace(**dict.fromkeys(dropped))  # type: ignore[arg-type]

    def _model_at(self, state: TrainState) -> Model:
        return Model(self.model.apply, *self.placement.detached(self._kept(state))[:3])


def _diverged(what: str, step: int, epoch: int) -> FloatingPointError:
    return FloatingPointError(
        f"{what} at step {step} (epoch {epoch}), so training stopped. Lower the learning rate, or "
        "look for NaN, infinite or unscaled values in the inputs."
    )


@jax.jit
def _snapshot(tally: Tally) -> Tally:
    return jax.tree.map(jnp.copy, tally)  # The next step consumes the original.


@jax.jit
def _all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
