"""The trainer's front door: it checks what it is given, and sets up the loop."""

import contextlib
import dataclasses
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
from lexjax._labels import Taxonomy
from lexjax.optim import USUAL_STEPS
from lexjax.training._arrays import filled, named_arrays
from lexjax.training._balance import describe, with_gradient
from lexjax.training._batches import Batch, fingerprint, in_memory, take, training_rows
from lexjax.training._checkpoints import Checkpoints, Progress
from lexjax.training._loop import History, Loop, Record
from lexjax.training._model import Model
from lexjax.training._placement import Placement, check_same_everywhere, choose_placement
from lexjax.training._step import (
    Augment,
    Gradient,
    LossesFn,
    TrainState,
    count_losses,
    initial_state,
    make_step,
)
from lexjax.training._stream import Stream


def fit(
    model: Model,
    optimizer: optax.GradientTransformation,
    x: Any,
    y: Any,
    tax: Taxonomy | None,
    *,
    epochs: int,
    batch_size: int = 128,
    steps_per_epoch: int | None = None,
    seed: int = 0,
    weights: ArrayLike | None = None,
    gradient: Gradient = "sum",
    losses_fn: LossesFn | None = None,
    augment: Augment | None = None,
    on_epoch: Callable[[Model, Record], Mapping[str, Any] | None] | None = None,
    on_step: Callable[[Model, Record], object] | None = None,
    every_steps: int = 100,
    stop_when: Callable[[History], bool] | None = None,
    keep_best: Callable[[Record], float] | None = None,
    keep_optimizer: bool = False,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    resume: bool = False,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
    devices: Sequence[jax.Device] | None = None,
    compiler_options: Mapping[str, Any] | None = None,
) -> tuple[Model, History]:
    """Train `model` on shuffled arrays or a stream of batches, with a step that is compiled once.

    **Batches.** A short last batch is filled up with other rows, so that the step is not compiled
    again. They have no weight in the loss, but batch norm counts them. Arrays that fit in a quarter
    of an accelerator's free memory are copied there once.

    **Streams.** An epoch is one pass, or `steps_per_epoch` batches of a stream that is started
    again as it ends. A generator gives only one pass, so pass its function. If the stream fails, a
    checkpoint is saved, and the error's `model` and `history` hold the training so far. Give a
    PyTorch loader with workers `multiprocessing_context="spawn"`, since a fork may hang JAX.

    **Optimisers.** One that takes extra arguments gets the sum of the losses as `value`, and the
    run's length as `total_steps`. With `gradient="sum"` it also gets `grad` and `value_fn`, so
    `optax.lbfgs()` trains. When you go on with `keep_optimizer`, give a new `seed`, or the order of
    the rows repeats.

    **Meshes.** A batch is split over the mesh's first axis, whose type may be Auto or Explicit.
    `devices` that are not the mesh's move the mesh there. Checkpoints gather whole arrays, so they
    open with any sharding. With several processes, the callbacks run in each, but only the first
    asks `stop_when`.

    **Checkpoints.** The last two are kept. Each is an Orbax folder named after its step, in which
    "arrays" holds the weights and states, and "run" the settings, the history and checksums. To
    notice other data, `fit` compares all labels and up to 256 rows of `x`. A checkpoint that fails
    its checksum is refused; move it away to resume from the one before. A gs:// address needs
    gcsfs, and is tested only on a mock. On a GPU, XLA repeats its results only with
    `--xla_gpu_deterministic_ops=true`.

    Args:
        model: From `Model.from_nnx` or `Model.from_linen`. It is left as it is. If its arrays
            are sharded, so are the optimiser's and the result's.
        optimizer: Any Optax optimiser. If it holds a `lexjax.optim.protect` and training would move
            the model's running statistics, the model is run as for prediction.
        x: An array with a row per example, or a tuple or dict of them. Anything with a length
            that an array of row numbers can index will do, such as a memory map. Or a stream:
            an iterable of `(x, y)` or `(x, y, weights)`, or a function that returns one.
        y: Labels `[rows, ..., depth]`, from `tax.encode`. None for a stream.
        tax: The tree; or None with a `losses_fn` of your own, and then `y` may be like `x`.
        epochs: The number of passes, those before a resume included.
        batch_size: Rows per step. A stream's batches are taken as they come.
        steps_per_epoch: For a stream, the batches in an epoch; by default one whole pass.
        seed: Fixes the order of the rows and the `key` that the model is given.
        weights: One per row, or one per label.
        gradient: Follow the gradient of the levels' "sum"; or that of the weighted sum of a
            `lexjax.optim.adaptive_eta`; or the "lexicographic" direction of `lex_value_and_grad`;
            or that of a rule for stacked gradients, such as `lexjax.optim.upgrad()`.
        losses_fn: Replaces `level_losses`: `losses_fn(outputs, y, weights)` returns a vector. It
            must respect `weights`, which is 0 for the rows that fill up the last batch. If
            it has a parameter `step`, that is the number of steps so far in this call of `fit`.
        augment: Changes each batch on the device, inside the step: `augment(key, x)` returns `x`.
        on_epoch: Called as `on_epoch(model, record)` after each epoch. A dict that it returns,
            such as validation scores, is added to the record.
        on_step: Called as `on_step(model, record)` with the "step", the "epoch" and the mean
            "losses" of this epoch's steps since the last call.
        every_steps: The steps between calls of `on_step`.
        stop_when: Ends the training early, once `stop_when(history)` is true.
        keep_best: Return the model of the epoch with the highest `keep_best(record)`.
        keep_optimizer: Start from `model.optimizer_state` if there is one, and return a model
            that has it, so that another call can go on where this one ended.
        checkpoint_dir: A folder or a gs:// address, to save to after each epoch and within one.
        checkpoint_seconds: The most training time that a kill can lose, give or take a step.
        resume: Go on from the latest checkpoint, if there is one, to the same weights as an
            unbroken run. The data, the seed and the other settings must be the same.
        settings: What else must be the same to resume, such as the learning rate, which cannot
            be read from an optimiser.
        progress: Whether to show a bar on standard error.
        devices: Those to split each batch over. By default those of the model's mesh; or all,
            or as many as divide `batch_size`. The result is that of one device, up to rounding.
        compiler_options: XLA's options for the step, as `jax.jit` takes them.

    Returns:
        The trained model, and a record per epoch: its "epoch" from 1, each level's mean training
        loss as "losses", and the "seconds" that its steps took. With targets it also has the
        "loss_weights", the "targets", which are "unmet", and whether the last loss is "starved".

    Raises:
        FloatingPointError: A loss was not finite. No checkpoint holds the ruined weights.
    """
    _check_kinds(model, optimizer, augment=augment, on_step=on_step, keep_best=keep_best)
    check_count("epochs", epochs)
    check_count("batch_size", batch_size)
    check_count("every_steps", every_steps)
    check_count("seed", seed, least=0)
    if resume and checkpoint_dir is None:
        raise ValueError("resume=True needs the `checkpoint_dir` of the run to go on from.")
    losses_fn = losses_fn or tree_losses(tax)
    model = model if keep_optimizer else dataclasses.replace(model, optimizer_state=None)
    users_mesh = jax.sharding.get_mesh()

    with contextlib.ExitStack() as stack:
        data: Batch | Stream
        if y is None and not _is_arrays(x):
            data = _stream(x, tax, weights, steps_per_epoch, keeps_state=bool(checkpoint_dir))
            data.warn_if_single_pass(epochs)
            rows = stack.enter_context(data).sample
            batch_size = len(rows.weights)
        else:
            data = rows = _arrays(x, y, tax, weights, steps_per_epoch)
            batch_size = min(batch_size, len(rows.weights))
        placement = choose_placement(devices, batch_size, model)
        stack.enter_context(jax.set_mesh(None))  # From here on, `placement` says where arrays go.
        model = model if placement.given is None else placement.place(model)

        sample = take(rows, np.arange(batch_size)[placement.share(batch_size)])
        levels = count_losses(model, losses_fn, sample, augment, placement)
        per_epoch = data.length if isinstance(data, Stream) else -(-len(rows.weights) // batch_size)
        total_steps = epochs * per_epoch if per_epoch else None
        if stop_when and total_steps:  # Then `epochs` is only a bound, and may be a loose one.
            total_steps = min(total_steps, USUAL_STEPS)
        optimizer = with_gradient(optimizer, gradient, total_steps)
        fresh = initial_state(model, optimizer, levels, placement)
        step = make_step(
            model,
            optimizer,
            losses_fn,
            gradient,
            seed,
            augment=augment,
            placement=placement,
            sharding=placement.shardings(fresh),
            compiler_options=compiler_options,
        )

        own = {"batch_size": batch_size, "seed": seed, "gradient": describe(gradient)}
        own |= {"steps_per_epoch": steps_per_epoch} if steps_per_epoch else {}
        if placement.spans_processes:
            labels = fingerprint(rows._replace(x=None))
            check_same_everywhere({**own, "epochs": epochs, "labels or weights": labels})
        checkpoints = None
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
            on_epoch=_within(users_mesh, on_epoch),
            on_step=_within(users_mesh, on_step),
            every_steps=every_steps,
            stop_when=_within(users_mesh, stop_when),
            keep_best=_within(users_mesh, keep_best),
            keep_optimizer=keep_optimizer,
            checkpoints=checkpoints,
            checkpoint_seconds=checkpoint_seconds,
            show_progress=progress,
            placement=placement,
        )
        return loop.run(start_of_run(fresh, checkpoints, resume, placement))


def _is_arrays(x: Any) -> bool:
    """Whether `x` holds rows, so that a `y` of None is a mistake and not the mark of a stream."""
    parts = x if isinstance(x, tuple) else [x]
    return any(isinstance(part, Mapping) or hasattr(part, "shape") for part in parts)


def _arrays(x: Any, y: Any, tax: Taxonomy | None, weights: Any, steps_per_epoch: Any) -> Batch:
    if y is None:
        raise ValueError("`y` is None. Pass the labels, or as `x` a stream of (x, y) batches.")
    if steps_per_epoch is not None:
        raise ValueError("`steps_per_epoch` is for streams. With arrays, an epoch is all rows.")
    return training_rows(x, y, tax, weights)


def _stream(
    x: Any, tax: Taxonomy | None, weights: Any, steps_per_epoch: Any, *, keeps_state: bool
) -> Stream:
    if weights is not None:
        raise ValueError("`weights` is for arrays. Let the stream yield (x, y, weights).")
    if steps_per_epoch is not None:
        check_count("steps_per_epoch", steps_per_epoch)
    return Stream(x, tax, steps_per_epoch, keeps_state=keeps_state)


def _within(mesh: jax.sharding.Mesh, callback: Callable[..., Any] | None) -> Any:
    """`callback`, run under the `jax.set_mesh` that `fit` was called in."""

    def call(*args: Any) -> Any:
        with jax.set_mesh(mesh):
            return callback(*args)  # type: ignore[misc]

    return callback if callback is None or mesh.empty else call


def start_of_run(
    fresh: TrainState, checkpoints: Checkpoints | None, resume: bool, placement: Placement
) -> Progress:
    """Where the run begins. Other processes take it from the first, and read no file."""

    def stored() -> Progress | None:
        found = checkpoints.latest(fresh, resume=resume) if checkpoints else None
        # Weights that are on no mesh yet may differ between the processes.
        if found is None and placement.spans_processes and placement.given is None:
            return Progress(named_arrays(fresh), [], 0.0)
        return found

    found = placement.from_leader(stored)
    return found._replace(state=filled(fresh, found.state)) if found else Progress(fresh, [], 0.0)


def _check_kinds(model: Any, optimizer: Any, **functions: Any) -> None:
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
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"`{name}` must be a function, or None; got {function!r:.60}.")


def tree_losses(tax: Taxonomy | None) -> LossesFn:
    """The default `losses_fn`."""
    if tax is None:
        raise ValueError("`tax` is None. Pass the taxonomy, or a `losses_fn` of your own.")
    return lambda logits, y, weights: level_losses(logits, y, tax, weights=weights)


def _digests(data: Batch | Stream, tax: Taxonomy | None) -> dict[str, Any]:
    leaves = repr(tax.leaves if tax else None).encode("ascii", "backslashreplace")
    tree = {"taxonomy": hashlib.sha256(leaves).hexdigest()[:16]}
    if isinstance(data, Stream):
        return {"rows": "a stream", **tree}
    digests = {"data": fingerprint(data, sampled=True)}
    digests |= {"whole data": fingerprint(data)} if in_memory(data.x) else {}
    return {"rows": len(data.weights), **digests, **tree}
