"""The trainer's front door: it checks what it is given, and sets up the loop."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jax.typing import ArrayLike

from lexjax._base import check_count
from lexjax._core import level_losses
from lexjax._taxonomy import Taxonomy
from lexjax.training._arrays import filled, named_arrays
from lexjax.training._checkpoints import Checkpoints, Progress
from lexjax.training._loop import History, Loop
from lexjax.training._model import Model
from lexjax.training._placement import Placement, choose_placement
from lexjax.training._processes import check_same_everywhere, from_first_process
from lexjax.training._rows import Batch, fingerprint, take, training_rows
from lexjax.training._step import (
    Augment,
    Gradient,
    LossesFn,
    TrainState,
    count_losses,
    initial_state,
    make_step,
)


def fit(
    model: Model,
    optimizer: optax.GradientTransformation,
    x: Any,
    y: Any,
    tax: Taxonomy | None,
    *,
    epochs: int,
    batch_size: int = 128,
    seed: int = 0,
    weights: ArrayLike | None = None,
    gradient: Gradient = "sum",
    losses_fn: LossesFn | None = None,
    augment: Augment | None = None,
    on_epoch: Callable[[Model, dict[str, Any]], Mapping[str, Any] | None] | None = None,
    stop_when: Callable[[History], bool] | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    resume: bool = False,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
    devices: Sequence[jax.Device] | None = None,
    compiler_options: Mapping[str, Any] | None = None,
) -> tuple[Model, History]:
    """Train `model` on shuffled batches, with a step that is compiled once.

    Args:
        model: From `Model.from_nnx` or `Model.from_linen`. It is left as it is.
        optimizer: Any Optax optimiser that needs only gradients and the loss.
        x: An array with a row per example, or a tuple or dict of them. Anything with a length
            that an array of row numbers can index will do, such as a memory map.
        y: Labels `[rows, depth]`, from `tax.encode`.
        tax: The tree; or None with a `losses_fn` of your own, and then `y` may be like `x`.
        epochs: The number of passes, those before a resume included.
        batch_size: Rows per step.
        seed: Fixes the order of the rows and the `key` that the model is given.
        weights: One per row.
        gradient: Follow the gradient of the levels' "sum", or the "lexicographic" direction of
            `lex_value_and_grad`.
        losses_fn: Replaces `level_losses`: `losses_fn(outputs, y, weights)` returns a vector. It
            must respect `weights`, which is 0 for the rows that fill up the last batch.
        augment: Changes each batch on the device, inside the step: `augment(key, x)` returns `x`.
        on_epoch: Called as `on_epoch(model, record)` after each epoch. A dict that it returns,
            such as validation scores, is added to the record.
        stop_when: Ends the training early, once `stop_when(history)` is true.
        checkpoint_dir: Where to save after each epoch, and every `checkpoint_seconds` within one.
        checkpoint_seconds: The most training time that a kill can lose, give or take a step.
        resume: Go on from the latest checkpoint, if there is one, to the same weights as an
            unbroken run. The data, the seed and the other settings must be the same.
        settings: What else must be the same to resume, such as the learning rate, which cannot
            be read from an optimiser.
        progress: Whether to show a bar on standard error.
        devices: Those to split each batch over. By default all, in all processes, or as many as
            divide `batch_size`. The result is that of one device, up to rounding.
        compiler_options: XLA's options for the step, as `jax.jit` takes them.

    Returns:
        The trained model, and a record per epoch: its "epoch" from 1, each level's mean training
        loss as "losses", and the "seconds" that its steps took.

    Raises:
        FloatingPointError: A loss was not finite. No checkpoint holds the ruined weights.
    """
    _check_kinds(model, optimizer, augment)
    check_count("epochs", epochs)
    check_count("batch_size", batch_size)
    check_count("seed", seed, least=0)
    if resume and checkpoint_dir is None:
        raise ValueError("resume=True needs the `checkpoint_dir` of the run to go on from.")
    data = training_rows(x, y, tax, weights)
    batch_size = min(batch_size, len(data.weights))
    losses_fn = losses_fn or _tree_losses(tax)
    placement = choose_placement(devices, batch_size, model)
    step = make_step(
        model,
        optimizer,
        losses_fn,
        gradient,
        seed,
        augment=augment,
        sharding=placement.whole,
        compiler_options=compiler_options,
    )
    sample = take(data, np.arange(batch_size)[placement.share(batch_size)])
    fresh = initial_state(model, optimizer, count_losses(model, losses_fn, sample, augment))

    own, checkpoints = {"batch_size": batch_size, "seed": seed, "gradient": gradient}, None
    if placement.spans_processes:
        labels = fingerprint(data._replace(x=None))
        check_same_everywhere({**own, "epochs": epochs, "labels or weights": labels})
    if checkpoint_dir is not None:
        digests = _digests(data, tax) if placement.leads else {}
        checkpoints = Checkpoints(checkpoint_dir, {**own, **digests, **(settings or {})})
    loop = Loop(
        model=model,
        step=step,
        data=data,
        epochs=epochs,
        batch_size=batch_size,
        seed=seed,
        on_epoch=on_epoch,
        stop_when=stop_when,
        checkpoints=checkpoints,
        checkpoint_seconds=checkpoint_seconds,
        show_progress=progress,
        placement=placement,
    )
    return loop.run(_start(fresh, checkpoints, resume, placement))


def _start(
    fresh: TrainState, checkpoints: Checkpoints | None, resume: bool, placement: Placement
) -> Progress:
    """Where the run begins. Other processes take it from the first, and read no file."""

    def load() -> Progress:
        return checkpoints.start(fresh, resume=resume) if checkpoints else Progress(fresh, [], 0.0)

    def packed() -> tuple[Any, ...]:
        state, *rest = load()
        return named_arrays(state), *rest

    if not placement.spans_processes:
        return load()
    arrays, history, seconds = from_first_process(packed)
    return Progress(filled(fresh, arrays), history, seconds)


def _check_kinds(model: Any, optimizer: Any, augment: Any) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"`model` must be a lexjax.training.Model, but is a {type(model).__name__}. "
            "Wrap it with Model.from_nnx(module) or Model.from_linen(module, variables)."
        )
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(
            "`optimizer` must be an Optax optimiser such as optax.adam(1e-3), but is a "
            f"{type(optimizer).__name__}."
        )
    if augment is not None and not callable(augment):
        raise TypeError(f"`augment` must be a function of (key, x), or None; got {augment!r:.60}.")


def _tree_losses(tax: Taxonomy | None) -> LossesFn:
    if tax is None:
        raise ValueError("`tax` is None. Pass the taxonomy, or a `losses_fn` of your own.")
    return lambda logits, y, weights: level_losses(logits, y, tax, weights=weights)


def _digests(data: Batch, tax: Taxonomy | None) -> dict[str, Any]:
    leaves = repr(tax.leaves if tax else None).encode("ascii", "backslashreplace")
    return {
        "rows": len(data.weights),
        "data": fingerprint(data),
        "taxonomy": hashlib.sha256(leaves).hexdigest()[:16],
    }
