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
from experiments._data.dataset import Dataset
from experiments._networks.cpu import compiler_options
from experiments._networks.recipe import Recipe
from experiments._runs import plots
from experiments._runs.command import checkout, environment, write_json
from experiments._runs.flags import output_folder
from experiments._runs.probe import audit, verify
from experiments._runs.table import results_table
from experiments._runs.weights import METRICS, WEIGHTS
from lexjax.training import Model, fit, from_first_process, saved_steps

_RESULTS = ("checkpoints", METRICS, WEIGHTS, "loss.png", "accuracy.png", "audit.png")


def run(dataset: Dataset, recipe: Recipe, flags: argparse.Namespace) -> None:
    """Train, test and report."""
    if flags.distributed and not jax.distributed.is_initialized():
        jax.distributed.initialize()
    leads = jax.process_index() == 0  # The other processes only train.
    out = output_folder(flags, dataset.name)
    if flags.validate:
        dataset = dataset.held_out(flags.validate)
    dataset = dataset.limited(flags.train_size, flags.test_size)
    whole, recipe = recipe, dataclasses.replace(recipe, epochs=flags.epochs or recipe.epochs)
    heads = recipe.head_options(flags)
    settings = _settings(dataset, recipe, flags, heads)
    network = recipe.network(dataset, dtype=flags.dtype, rngs=nnx.Rngs(flags.seed), **heads)
    scores: dict[str, Any] = {}

    def on_epoch(model: Model, trained: dict[str, Any]) -> dict[str, Any]:
        record: dict[str, Any] = {**checkout()}
        if trained["epoch"] % recipe.test_every == 0 or trained["epoch"] == recipe.epochs:
            began = time.perf_counter()
            scores.update(_test(model, dataset))
            record["test_accuracy"] = {name: score["accuracy"] for name, score in scores.items()}
            record["test_seconds"] = time.perf_counter() - began
        if flags.shared_machine:  # Here it outlasts a resume without the flag.
            record["shared_machine"] = True
        if flags.audit:
            record["audit"] = dataclasses.asdict(audit(network, model, dataset, recipe))
        return record

    from_first_process(lambda: _prepare(out, flags.resume))
    try:
        model, history = fit(
            Model.from_nnx(network),
            recipe.optimizer(len(dataset.train.classes)),
            dataset.train.images,
            dataset.labels(dataset.train),
            dataset.tax,
            epochs=recipe.epochs,
            batch_size=recipe.batch_size,
            seed=flags.seed,
            gradient=flags.gradient,
            losses_fn=recipe.losses_fn(dataset),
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
        **_origin(history),
        "train_seconds": sum(record["seconds"] for record in history),
        "test_seconds": history[-1]["test_seconds"],
        "shared_machine": flags.shared_machine or any("shared_machine" in r for r in history),
        **(scores or _test(model, dataset)),
        "history": history,
    }
    reports = []
    if flags.audit:
        verification = verify(network, model, dataset, recipe)
        metrics["verify"] = {"ok": verification.ok, **dataclasses.asdict(verification)}
        reports = [audit(network, model, dataset, recipe), verification]
    model.save(out / WEIGHTS)
    write_json(out / METRICS, metrics)
    plots.plot_run(metrics, out)
    print(results_table(metrics, whole), *reports, f"Results are in {out}", sep="\n\n")


def _origin(history: list[dict[str, Any]]) -> dict[str, Any]:
    """The code of the last epoch, which counts as changed if other code trained earlier ones."""
    codes = [{name: record.get(name) for name in checkout()} for record in history]
    return codes[-1] | ({} if all(code == codes[-1] for code in codes) else {"code_changed": True})


def _settings(
    dataset: Dataset, recipe: Recipe, flags: argparse.Namespace, heads: dict[str, Any]
) -> dict[str, Any]:
    """All that must stay the same for a run to be resumed."""
    return {
        "dataset": dataset.name,
        "model": flags.model,
        "train_size": len(dataset.train.classes),
        "test_size": len(dataset.test.classes),
        "seed": flags.seed,
        **heads,
        "gradient": flags.gradient,
        # Runs from before there was a choice have no such setting.
        **({} if flags.dtype == "float32" else {"dtype": flags.dtype}),
        **({"validate": flags.validate} if flags.validate else {}),
        **recipe.settings(),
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
    """The scores of each level's own "argmax", as in the paper, and of the "decoded" path."""
    logits, tax = model(dataset.test.images, batch_size=250), dataset.tax
    guesses: dict[str, Any] = {
        "argmax": np.stack([level.argmax(axis=-1) for level in logits], axis=1),
        "decoded": lexjax.predict(lexjax.probabilities(logits, tax), tax),
    }
    y = dataset.labels(dataset.test)
    return {name: lexjax.evaluate(y, guess, tax) for name, guess in guesses.items()}
