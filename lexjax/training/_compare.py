"""Training several methods over several seeds, with one compilation for each method."""

import collections
import functools
import hashlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm.auto import tqdm

from lexjax import _answers as answers
from lexjax._base import atomic_path, check_count, checksum
from lexjax._core import Activation, checked_logits
from lexjax._labels import Taxonomy
from lexjax.training._arrays import named_arrays
from lexjax.training._balance import with_gradient
from lexjax.training._batches import Batch, fingerprint, take, training_rows
from lexjax.training._checkpoints import Checkpoints, Progress, as_json
from lexjax.training._comparison import COVERAGES, Comparison, flattened, usual_scores
from lexjax.training._fit import start_of_run, tree_losses
from lexjax.training._loop import History, Loop, Record
from lexjax.training._methods import Builder, Method, Optimizer, Problem
from lexjax.training._model import Model
from lexjax.training._placement import choose_placement
from lexjax.training._provenance import circumstances, source
from lexjax.training._step import Augment, LossesFn, at_step, count_losses, initial_state, make_step

_CHECKPOINT_SECONDS = 60.0
_RATE = 3e-3
_PROBED_STEPS = 32


def compare(
    make_trunk: Builder,
    train: Sequence[Any] | Callable[[int], Sequence[Any]],
    test: Sequence[Any],
    tax: Taxonomy,
    *,
    methods: Sequence[str | Method | LossesFn] = ("lex", "per_level", "flat", "hxe", "soft_labels"),
    seeds: int = 5,
    epochs: int = 20,
    batch_size: int = 128,
    optimizer: Optimizer | None = None,
    activation: Activation = jax.nn.relu,
    augment: Augment | None = None,
    on_run: Callable[[Model, Record], Mapping[str, Any] | None] | None = None,
    folder: str | os.PathLike[str] | None = None,
    progress: bool = True,
    compiler_options: Mapping[str, Any] | None = None,
) -> Comparison:
    """Train each method on the same trunk with each seed, and score it on the test rows.

    A seed gives all methods the same first weights and batches, so their differences are paired.

    Args:
        make_trunk: `make_trunk(rngs)` returns an NNX module or a `Model`, which ends just before
            its last activation. Only its arrays may depend on `rngs`.
        train: `(x, y)` or `(x, y, weights)`, as `fit` takes arrays. Or a function from the seed
            to those, with the same shapes for every seed.
        test: `(x, y)`.
        tax: The tree.
        methods: Each is a `Method`; a loss function, as the `losses_fn` of one; or a name.
            "lex" is the LH-DNN, and "lex_no_advantage" and "lex_no_projection" each lack a part of
            it. "lex_loss" has `protect="loss"`, and "lex_gradient" `gradient="lexicographic"`. The
            others are "per_level", "flat", "bcnn", "conditional", "hxe" and "soft_labels".
        seeds: The number of runs of each method, with the seeds 0, 1 and so on.
        epochs: The number of passes in a run.
        batch_size: Rows per step.
        optimizer: An Optax optimiser, or a function from a run's number of steps to one. By
            default Adam, with a rate that falls linearly from 3e-3 to 0.
        activation: The trunk's last activation, as in `lex_heads`.
        augment: As in `fit`.
        on_run: Called as `on_run(model, record)` with each trained model, also one from `folder`.
            It may return a dict of your own scores, each a number, or a list or dict of numbers.
        folder: Keeps each finished run with its weights, and a checkpoint of the current one. A
            later call trains only the runs that it lacks, or whose compiled step, first weights
            or data differ. Of inputs that are not in memory, it compares only 256 rows.
        progress: Whether to show a bar on standard error.
        compiler_options: As in `fit`.

    Returns:
        The runs' records, with methods for tables and plots.
    """
    for name, count in {"seeds": seeds, "epochs": epochs, "batch_size": batch_size}.items():
        check_count(name, count)
    rows_for = train if callable(train) else lambda seed: train
    first, held = _checked(rows_for(0), "train", tax), _checked(test, "test", tax)
    batch_size = min(batch_size, len(first.weights))
    steps = epochs * -(-len(first.weights) // batch_size)
    problem = Problem(make_trunk, activation, tax, take(first, np.arange(batch_size)), steps)
    optimizer = optimizer or optax.adam(optax.linear_schedule(_RATE, 0, steps))
    # All are built first, so that a mistake in the last method does not wait for the others' runs.
    trainers = collections.deque(
        _Trainer(problem, method, method.optimizer or optimizer, epochs, augment, compiler_options)
        for method in _checked_methods(methods, problem)
    )
    _try_test_rows(trainers[0].untrained(0), held.x)
    origin = source(getattr(sys.modules["__main__"], "__file__", "notebook")) | circumstances()
    if folder is not None:
        (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)

    def trained(trainer: _Trainer, seed: int) -> tuple[Model, Record]:
        rows = _checked(rows_for(seed), "train", tax, like=first) if seed else first
        start, place = trainer.untrained(seed), None
        if folder is not None:
            place = Path(folder, trainer.digest(start, rows, held, seed))
            if (weights := place.with_suffix(".safetensors")).exists():
                return start.load(weights), _read(place.with_suffix(".json"))
        model, history = trainer.train(start, rows, seed, place)
        record = {
            "method": trainer.method.name,
            "seed": seed,
            **_scores(model(held.x), trainer.trained_levels, held.y, tax),
            "seconds": sum(epoch["seconds"] for epoch in history),
            "history": history,
            **origin,
        }
        if place is not None:
            _keep(place, model, record)
        return model, record

    def run(trainer: _Trainer, seed: int) -> Record:
        model, record = trained(trainer, seed)
        return record | {"own": _own_scores(on_run(model, dict(record)), record) if on_run else {}}

    runs = []
    with tqdm(total=len(trainers) * seeds, unit="run", disable=not progress) as bar:
        while trainers:
            trainer = trainers.popleft()  # Its compiled step is freed after its runs.
            bar.set_description(trainer.method.name)
            for seed in range(seeds):
                runs.append(run(trainer, seed))
                bar.update()
    return Comparison(runs)


class _Trainer:
    """One method's step, which serves all its seeds. Each call of `fit` would compile it anew."""

    def __init__(
        self,
        problem: Problem,
        method: Method,
        optimizer: Optimizer,
        epochs: int,
        augment: Augment | None,
        compiler_options: Mapping[str, Any] | None,
    ) -> None:
        model, self.sample = problem.untrained(method, 0), problem.sample
        self.method, self.problem, self.epochs, self.apply = method, problem, epochs, model.apply
        self.placement = placement = choose_placement(None, len(self.sample.weights), model)
        given = method.losses_fn or tree_losses(problem.tax)

        def losses_fn(logits: Any, y: Any, weights: Any, step: Any) -> jax.Array:
            checked_logits(logits, problem.tax)
            return jnp.atleast_1d(jnp.asarray(at_step(given, step)(logits, y, weights)))

        self.losses_fn = losses_fn
        optimizer = optimizer(problem.steps) if callable(optimizer) else optimizer
        self.optimizer = with_gradient(optimizer, method.gradient, problem.steps)
        with jax.set_mesh(None):
            self.losses = count_losses(model, losses_fn, self.sample, augment, placement)
            fresh = initial_state(model, self.optimizer, self.losses, placement)
            step: Any = make_step(
                model,
                self.optimizer,
                losses_fn,
                method.gradient,
                seed=0,
                augment=augment,
                placement=placement,
                sharding=placement.shardings(fresh),
                compiler_options=compiler_options,
            )
            batch = placement.split(self.sample, len(self.sample.weights))
            self.step, self.lowered = step, step.lower(placement.place(fresh), batch, np.uint32(0))

    def untrained(self, seed: int) -> Model:
        """The seed's first weights, under the one function that all seeds share."""
        start = self.problem.untrained(self.method, seed)
        return Model(self.apply, start.params, start.state)

    @functools.cached_property
    def trained_levels(self) -> list[bool]:
        """Whether each level's logits get a gradient, at random values and at some step."""
        tax, random, rows = self.problem.tax, np.random.default_rng(0), self.sample.y.shape[:-1]
        y, weights = random.choice(tax.encode(tax.leaves), rows), np.ones_like(self.sample.weights)
        logits = tuple(random.standard_normal((*rows, size), np.float32) for size in tax.sizes)
        slopes = jax.jit(jax.grad(lambda *arguments: self.losses_fn(*arguments).sum()))
        steps = np.linspace(0, self.problem.steps - 1, _PROBED_STEPS, dtype=np.int32)
        found = [list(map(np.any, slopes(logits, y, weights, step))) for step in steps]
        return np.any(found, axis=0).tolist()

    def digest(self, start: Model, rows: Batch, held: Batch, seed: int) -> str:
        """A name for all that decides a run. The step's program holds the loss and optimiser."""
        data = fingerprint(rows), fingerprint(held), checksum(named_arrays(start))
        leaves, program = self.problem.tax.leaves, self.lowered.as_text()
        parts = self.method.name, seed, self.epochs, leaves, data, program
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def train(
        self, start: Model, rows: Batch, seed: int, place: Path | None
    ) -> tuple[Model, History]:
        """The trained model and its history, going on from any checkpoint in `place`."""
        self.lowered.compile()  # Once, and before the clock starts.
        checkpoints = None if place is None else _OccasionalCheckpoints(place)
        loop = Loop(
            model=start,
            step=lambda state, batch: self.step(state, batch, np.uint32(seed)),
            data=rows,
            epochs=self.epochs,
            batch_size=len(self.sample.weights),
            seed=seed,
            checkpoints=checkpoints,
            checkpoint_seconds=_CHECKPOINT_SECONDS,
            show_progress=False,
            placement=self.placement,
        )
        try:
            with jax.set_mesh(None):
                fresh = initial_state(start, self.optimizer, self.losses, self.placement)
                return loop.run(start_of_run(fresh, checkpoints, True, self.placement))
        except FloatingPointError as error:
            error.add_note(f"That was the method {self.method.name!r}, with seed {seed}.")
            raise


class _OccasionalCheckpoints(Checkpoints):
    """Checkpoints by the clock alone. One for each epoch could take longer than a short run."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, {})
        self.saved_at = time.perf_counter()

    def save(self, now: Progress) -> None:
        if time.perf_counter() - self.saved_at >= _CHECKPOINT_SECONDS:
            super().save(now)
            self.saved_at = time.perf_counter()


def _checked(data: Any, name: str, tax: Taxonomy, like: Batch | None = None) -> Batch:
    forms = {2: "(x, y)", 3: "(x, y, weights)"} if name == "train" else {2: "(x, y)"}
    if not isinstance(data, tuple | list) or len(data) not in forms:
        raise TypeError(f"`{name}` must be {' or '.join(forms.values())}; got {data!r:.60}.")
    x, y, weights = (*data, None)[:3]
    try:
        rows = training_rows(x, y, tax, weights)
    except (TypeError, ValueError) as error:
        error.add_note(f"That was in `{name}`.")
        raise
    if like is not None and rows.y.shape != like.y.shape:
        raise ValueError(
            f"`train` gave {len(like.y):,} rows for seed 0, and {len(rows.y):,} for another. The "
            "seeds share one compiled step and its schedule, so give each as many."
        )
    return rows


def _checked_methods(methods: Any, problem: Problem) -> list[Method]:
    if isinstance(methods, str) or not isinstance(methods, Sequence) or not methods:
        raise TypeError(f'`methods` must be a list, such as ["lex", "flat"]; got {methods!r:.60}.')
    found = [problem.method(each) for each in methods]
    (name, count), *_ = collections.Counter(method.name for method in found).most_common()
    if count > 1:
        raise ValueError(
            f"{count} of the methods are called {name!r}. Give each a name of its own, as in "
            'Method("name", losses_fn=function).'
        )
    return found


def _try_test_rows(model: Model, x: Any) -> None:
    """Fail before the first run, and not after it."""
    try:
        logits = np.asarray(model(x)[-1])
    except Exception as error:
        error.add_note("That was on the `test` rows. Prepare them just as the training rows.")
        raise
    if len(rows := np.nonzero(~np.isfinite(logits.max(axis=-1)))[0]):
        raise ValueError(
            f"Row {rows[0]} of `test` gives logits that are not finite, even before training. "
            "Look for NaN, infinite or unscaled values in its inputs."
        )


def _own_scores(given: Any, record: Record) -> dict[str, float]:
    try:
        own = {name: float(x) for name, x in flattened(as_json(given or {}, "A score")).items()}
    except (AttributeError, TypeError, ValueError):
        raise TypeError(
            f"`on_run` must return None, or a dict with only numbers; got {given!r:.60}."
        ) from None
    if taken := own.keys() & {"method", "seed", *usual_scores(record, "decoded")}:
        raise ValueError(
            f"`on_run` returned {min(taken)!r}, which would hide a figure of `compare`. Give your "
            "score another name."
        )
    return own


def _scores(logits: Any, trained: list[bool], y: Any, tax: Taxonomy) -> dict[str, Any]:
    """The figures by each level's own "argmax", and of the "decoded" path."""
    p = answers.probabilities(logits, tax)
    # A head that no loss has trained would answer at random, so the leaves' sums stand in for it.
    levels = zip(trained, logits, answers.level_probabilities(p, tax), strict=True)
    argmax = [np.argmax(own if is_trained else sums, axis=-1) for is_trained, own, sums in levels]
    readings: dict[str, tuple[Any, answers.Rule]] = {
        "argmax": (np.stack(argmax, axis=-1), "leaf"),
        "decoded": (answers.predict(p, tax), "lexicographic"),
    }
    # Padding would count as a row that is never wrong.
    labelled, scores = (y != -1).any(axis=-1), {}
    for reading, (guess, rule) in readings.items():
        curve = answers.coverage_curve(np.asarray(p)[labelled], y[labelled], tax, rule=rule)
        risks = np.interp(COVERAGES, curve.h_coverage[::-1], curve.error[::-1])
        figures = answers.evaluate(y[labelled], np.asarray(guess)[labelled], tax, per_node=False)
        scores[reading] = figures | {"haurc": curve.haurc, "risks": risks.tolist()}
    return scores


def _read(file: Path) -> Record:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise ValueError(
            f"{file} is lost or damaged ({error}). To train its run again, delete "
            f"{file.stem}.safetensors beside it."
        ) from None


def _keep(place: Path, model: Model, record: Record) -> None:
    """Keep a run. Its weights mark it as finished, and its checkpoints are then of no more use."""
    with atomic_path(place.with_suffix(".json")) as partial:
        partial.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    model.save(place.with_suffix(".safetensors"))
    shutil.rmtree(place)
