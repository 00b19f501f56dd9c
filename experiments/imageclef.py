"""The two ImageCLEF 2007 tables of "Structured Output Learning with Abstention" (Garcia et al.).

Every setting is chosen by five-fold cross-validation on the training rows.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler

from experiments._bench import imageclef_svc
from experiments._bench.imageclef_plot import plot_trade_off
from experiments._data.imageclef_files import SOURCE, TASKS, load
from experiments._runs import command
from lexjax import abstention
from lexjax.abstention import Dataset

PUBLISHED = {
    "D": {"sibling": 0.0189, "depth": 0.0193, "uniform": 0.0218, "binary SVC": 0.0197},
    "A": {"sibling": 0.0065, "depth": 0.0068, "uniform": 0.0102, "binary SVC": 0.0071},
}
GAMMAS_TIMES_FEATURES = (0.5, 1.0, 2.0)
RIDGES = (0.003, 0.03, 0.3)
RELATIVE_COSTS = (0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5)


def run_task(train: Dataset, test: Dataset, *, svc: bool, seed: int) -> dict[str, Any]:
    """One table's Hamming losses, the settings behind them, and the trade-off of abstaining."""
    tax, start = train.taxonomy, time.perf_counter()
    scaler = StandardScaler().fit(train.features)
    X, X_test = scaler.transform(train.features), scaler.transform(test.features)
    gammas = np.array(GAMMAS_TIMES_FEATURES) / X.shape[1]
    model = abstention.AbstainingKernelRidge(tax, gammas=gammas, ridges=RIDGES, random_state=seed)
    model.fit(X, train.targets)
    answers = {
        scheme: model.set_params(cost=scheme).predict(X_test)
        for scheme in ("sibling", "depth", "uniform")
    }
    result = {
        "rows": {"train": len(X), "test": len(X_test)},
        "nodes": len(tax.nodes),
        "kernel_ridge": {
            "gamma": model.gamma_,
            "ridge": model.ridge_,
            "gammas": gammas.tolist(),
            "ridges": RIDGES,
            "cv_squared_error": model.cv_errors_.tolist(),
            "seconds": time.perf_counter() - start,
        },
        "trade_off": trade_off(model.predict_proba(X_test), test),
    }
    if svc:
        start = time.perf_counter()
        answers["binary SVC"], settings = imageclef_svc.tuned_answers(
            X, train.targets, X_test, tax, gammas=gammas, seed=seed
        )
        result["svc"] = {**settings, "seconds": time.perf_counter() - start}
    answers["predict nothing"] = np.zeros_like(test.targets)
    hamming = {name: float(np.mean(h != test.targets)) for name, h in answers.items()}
    return {"hamming": hamming, **result}


def trade_off(scores: NDArray[np.float64], test: Dataset) -> list[dict[str, float]]:
    """Wrong and skipped nodes per row, where abstaining costs a share of the sibling weight."""
    cost = abstention.node_weights(test.taxonomy, "sibling")
    points = []
    for share in RELATIVE_COSTS:
        answer = abstention.decode(scores, test.taxonomy, cost, abstain_cost=share * cost)
        h, r = map(np.asarray, answer)
        errors, abstentions = np.sum((h != test.targets) & (r == 1)), np.sum(r == 0)
        points.append(
            {"relative_cost": share, "errors": errors / len(h), "abstentions": abstentions / len(h)}
        )
    return points


def table(task: str, hamming: dict[str, float]) -> str:
    """A task's Hamming losses beside the paper's, in Markdown."""
    lines = [f"| {'task ' + task:<15} | lexjax | paper  |", f"| {'-' * 15} | ------ | ------ |"]
    for name, loss in hamming.items():
        paper = f"{PUBLISHED[task][name]:.4f}" if name in PUBLISHED[task] else ""
        lines.append(f"| {name:<15} | {loss:.4f} | {paper:<6} |")
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m experiments.imageclef", description=__doc__)
    add, path = parser.add_argument, command.user_path
    add("--data-dir", type=path, required=True, help=f"holds the ARFF files of {SOURCE}")
    add("--out", type=path, default="runs/imageclef", help="default: %(default)s")
    add("--task", choices=TASKS, help="run only this task")
    add("--no-svc", action="store_true", help="leave out the binary SVC baseline")
    add("--seed", type=int, default=0, help="draws the folds (default: %(default)s)")
    args = parser.parse_args(argv)

    data = {task: load(args.data_dir, task) for task in ([args.task] if args.task else TASKS)}
    args.out.mkdir(parents=True, exist_ok=True)
    tasks = {}
    for task, (train, test) in data.items():
        print(f"Task {task}: cross-validating on {len(train.targets):,} rows", file=sys.stderr)
        result = run_task(train, test, svc=not args.no_svc, seed=args.seed)
        tasks[task] = {"published": PUBLISHED[task], **result}
        print(table(task, result["hamming"]), end="\n\n", flush=True)
        record = {"dataset": "imageclef", "seed": args.seed, "tasks": tasks}
        command.write_json(args.out / "metrics.json", record | command.environment())
    plot_trade_off(tasks, args.out / "abstention.png")
    print(f"Wrote metrics.json and abstention.png to {args.out}", file=sys.stderr)


if __name__ == "__main__":
    command.run_command(main)
