"""One training run: from flags and data to a table, metrics.json and plots."""

import argparse
import dataclasses
import itertools
import sys
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

import lexjax
from experiments import _plots
from experiments._command import environment, write_json
from experiments._data import Dataset
from experiments._flags import output_folder
from experiments._networks import Network
from experiments._recipe import Recipe
from experiments._table import results_table
from experiments._tuning import compiler_options
from lexjax.training import Model, fit
from lexjax.training._checkpoints import saved_steps
from lexjax.training._processes import from_first_process

_RESULTS = ("checkpoints", "metrics.json", "loss.png", "accuracy.png", "audit.png")


def run(dataset: Dataset, recipe: Recipe, flags: argparse.Namespace) -> None:
    """Train, test and report."""
    if flags.distributed and not jax.distributed.is_initialized():
        jax.distributed.initialize()
    leads = jax.process_index() == 0  # The other processes only train.
    out = output_folder(flags, dataset.name)
    dataset = dataset.limited(flags.train_size, flags.test_size)
    settings = _settings(dataset, recipe, flags)
    rngs = nnx.Rngs(flags.seed)
    network = Network(
        recipe.trunk(dataset.train.images.shape[1:], dtype=flags.dtype, rngs=rngs),
        dataset.tax,
        protect=settings["protect"],
        advantage=flags.advantage,
        rngs=rngs,
    )

    def on_epoch(model: Model, _: dict[str, Any]) -> dict[str, Any]:
        began = time.perf_counter()
        record = {name: scores["accuracy"] for name, scores in _test(model, dataset).items()}
        record = {"test_accuracy": record, "test_seconds": time.perf_counter() - began}
        if flags.audit:
            record["audit"] = dataclasses.asdict(_audit(network, model, dataset, recipe))
        return record

    from_first_process(lambda: _prepare(out, flags.resume))
    try:
        model, history = fit(
            Model.from_nnx(network),
            recipe.optimizer(len(dataset.train.classes)),
            dataset.train.images,
            dataset.labels(dataset.train),
            dataset.tax,
            epochs=flags.epochs or recipe.epochs,
            batch_size=recipe.batch_size,
            seed=flags.seed,
            gradient=flags.gradient,
            augment=recipe.augment,
            on_epoch=on_epoch if leads else None,
            checkpoint_dir=out / "checkpoints",
            resume=flags.resume,
            settings=settings,
            compiler_options=compiler_options(flags.dtype),
        )
    except KeyboardInterrupt:
        print("\nAdd --resume to go on from the last checkpoint.", end="", file=sys.stderr)
        raise
    if not leads:
        return

    metrics = {
        "dataset": dataset.name,
        "model": flags.model,
        "parameters": sum(leaf.size for leaf in jax.tree.leaves(model.params)),
        "settings": {**settings, "epochs": len(history)},
        **environment(),
        "train_seconds": sum(record["seconds"] for record in history),
        "test_seconds": history[-1]["test_seconds"],
        **_test(model, dataset),
        "history": history,
    }
    reports = []
    if flags.audit:
        verification = _verify(network, model, dataset, recipe)
        metrics["verify"] = {"ok": verification.ok, **dataclasses.asdict(verification)}
        reports = [_audit(network, model, dataset, recipe), verification]
    write_json(out / "metrics.json", metrics)
    _plots.plot_run(metrics, out)
    print(results_table(metrics, recipe), *reports, f"Results are in {out}", sep="\n\n")


def _settings(dataset: Dataset, recipe: Recipe, flags: argparse.Namespace) -> dict[str, Any]:
    """All that must stay the same for a run to be resumed."""
    return {
        "dataset": dataset.name,
        "model": flags.model,
        "train_size": len(dataset.train.classes),
        "test_size": len(dataset.test.classes),
        "seed": flags.seed,
        "protect": None if flags.protect == "none" else flags.protect,
        "advantage": flags.advantage,
        "gradient": flags.gradient,
        # Runs from before there was a choice have no such setting.
        **({} if flags.dtype == "float32" else {"dtype": flags.dtype}),
        "batch_size": recipe.batch_size,
        "momentum": recipe.momentum,
        "rates": {str(epoch): rate for epoch, rate in recipe.rates.items()},
    }


def _prepare(out: Path, resume: bool) -> None:
    if not (resume and saved_steps(out / "checkpoints")):
        if resume:
            print(f"{out} holds no checkpoint, so the run starts afresh.", file=sys.stderr)
        _set_aside(out)


def _set_aside(out: Path) -> None:
    """Move an earlier run's results into a subfolder, so that a new run loses nothing."""
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"{out} is a file. Pass a folder as --out.")
    earlier = [out / name for name in _RESULTS if (out / name).exists()]
    if not any(path.is_file() or saved_steps(path) for path in earlier):
        return
    folders = (out / f"earlier-{number}" for number in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir()
    for path in earlier:
        path.rename(folder / path.name)
    print(f"Moved the earlier run to {folder}; --resume --out there continues it.", file=sys.stderr)


def _test(model: Model, dataset: Dataset) -> dict[str, Any]:
    tax, y = dataset.tax, dataset.labels(dataset.test)
    logits = model(dataset.test.images, batch_size=250)
    guesses: dict[str, Any] = {
        "argmax": np.stack([level.argmax(axis=-1) for level in logits], axis=1),
        "decoded": lexjax.predict(lexjax.probabilities(logits, tax), tax),
    }
    return {name: lexjax.evaluate(y, guess, tax) for name, guess in guesses.items()}


def _probe(network: Network, model: Model, dataset: Dataset, recipe: Recipe) -> tuple[Any, ...]:
    """The arguments of `audit` for one fixed batch, as a training step would see it."""
    batch = dataset.limited(recipe.batch_size, None).train
    trained = nnx.clone(network)
    nnx.update(trained, model.params, model.state)
    trunk = Model.from_nnx(trained.trunk)

    def features(params: Any) -> jax.Array:
        k, _ = trunk.apply(params, trunk.state, batch.images, train=True, key=None)
        return k.astype(np.float32)

    return features, trunk.params, trained.lex.heads, dataset.labels(batch), dataset.tax


def _audit(network: Network, model: Model, dataset: Dataset, recipe: Recipe) -> Any:
    return lexjax.audit(
        *_probe(network, model, dataset, recipe),
        activation=network.lex.activation,
        protect=network.lex.protect or "logits",  # With none, show what it would have done.
        advantage=network.lex.advantage,
    )


def _verify(network: Network, model: Model, dataset: Dataset, recipe: Recipe) -> Any:
    features, params, heads, y, tax = _probe(network, model, dataset, recipe)
    lex = network.lex
    return lexjax.verify(
        heads,
        features(params),
        y,
        tax,
        activation=lex.activation,
        protect=lex.protect,
        advantage=lex.advantage,
    )
