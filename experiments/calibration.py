"""Check the promise of `calibrate` on a digits model's held-out predictions, and plot its curve.

The model sees few training rows, so that it makes enough mistakes to have to stop early.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from matplotlib.figure import Figure

import lexjax
from experiments import digits
from experiments._networks.paper import Network
from experiments._runs.command import positive_int, run_command, user_path, write_file
from lexjax._core import format_table
from lexjax.training import Model, fit

TARGETS = (0.01, 0.05, 0.1)
TRAINING_ROWS = 60


def held_out_predictions() -> tuple[np.ndarray, np.ndarray, lexjax.Taxonomy]:
    """Leaf probabilities and labels for the digits that the model was not trained on."""
    dataset, recipe, rngs = digits.load_data(), digits.RECIPES["mlp"], nnx.Rngs(0)
    splits, tax = (dataset.train, dataset.test), dataset.tax
    x = np.concatenate([split.images for split in splits])
    y = np.concatenate([dataset.labels(split) for split in splits])
    network = Network(recipe.trunk(x.shape[1:], rngs=rngs), tax, rngs=rngs)
    seen, held_out = slice(TRAINING_ROWS), slice(TRAINING_ROWS, None)
    optimizer = recipe.optimizer(len(y))
    model, _ = fit(
        Model.from_nnx(network), optimizer, x[seen], y[seen], tax, epochs=100, progress=False
    )
    return np.asarray(lexjax.probabilities(model(x[held_out]), tax)), y[held_out], tax


def split_scores(
    p: np.ndarray, y: np.ndarray, tax: lexjax.Taxonomy, splits: int, **options: Any
) -> list[dict[str, Any]]:
    """For each random split, the scores of one half at the threshold that the other half gave."""
    rng, scores = np.random.default_rng(0), []
    for _ in range(splits):
        first, second = np.array_split(rng.permutation(len(y)), 2)
        threshold = lexjax.calibrate(p[first], y[first], tax, **options)
        rule = options.get("rule", "lexicographic")
        guess = lexjax.predict(p[second], tax, threshold=threshold, rule=rule)
        scores.append(lexjax.evaluate(y[second], guess, tax, per_node=False, confusions=0))
    return scores


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the experiment."""
    parser = argparse.ArgumentParser("python -m experiments.calibration", description=__doc__)
    add = parser.add_argument
    add("--splits", type=positive_int, default=200, metavar="N", help="default: %(default)s")
    add("--out", type=user_path, default=Path("runs/calibration"), help="default: %(default)s")
    flags = parser.parse_args(arguments)

    p, y, tax = held_out_predictions()
    rows = [["max_error", "mean error (%)", "standard error", "coverage by level (%)"]]
    for target in TARGETS:
        scores = split_scores(p, y, tax, flags.splits, max_error=target)
        errors = 100 * np.array([score["error"] for score in scores])
        coverage = 100 * np.mean([score["coverage"] for score in scores], axis=0)
        figures = f"{errors.mean():.2f}", f"{errors.std() / np.sqrt(len(errors)):.2f}"
        rows.append([str(target), *figures, " / ".join(f"{share:.1f}" for share in coverage)])

    curve = lexjax.coverage_curve(p, y, tax)
    figure = Figure(figsize=(6, 4), dpi=110, layout="constrained")
    curve.plot(figure.subplots())
    write_file(flags.out / "coverage.png", figure.savefig)
    print(f"{len(y):,} held-out digits, {curve.error[0]:.2%} of them wrong at threshold 0.")
    print(format_table(rows), f"The curve is in {flags.out / 'coverage.png'}", sep="\n")


if __name__ == "__main__":
    run_command(main)
