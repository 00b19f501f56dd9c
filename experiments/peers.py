"""Compare LexClassifier with hiclass and a flat SVM: accuracy, time and memory, in one run."""

import argparse
import multiprocessing
import sys
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from experiments._bench import peers_data
from experiments._bench.peers_models import NAMES, make_model
from experiments._bench.timing import peak_bytes
from experiments._runs.command import environment, positive_int, run_command, user_path, write_json
from lexjax._core import format_table

KINDS = {"clinc150": "text", "imageclef": "table", "fashion_mnist": "pixels"}
MAX_ERROR, SPLITS = 0.05, 30

Record = dict[str, Any]


def measure(name: str, data: str, folder: Path, seed: int, every: int) -> Record:
    """Fit one model on one in `every` training rows, and score it on the test rows."""
    task = peers_data.load(KINDS[data], folder)
    rows = np.sort(np.random.default_rng(0).permutation(len(task.y))[::every])
    model = make_model(name, KINDS[data], seed)
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # Of repeated rows and of convergence.
        model.fit(task.x[rows], task.y[rows])
    fitted = time.perf_counter()
    answers = model.predict(task.test_x)
    record = {
        "data": data,
        "model": name,
        "rows": len(rows),
        "seed": seed,
        "fit_seconds": fitted - began,
        "predict_seconds": time.perf_counter() - fitted,
        "peak_mebibytes": peak_bytes() / 2**20,
        "accuracy": (answers == task.test_y).cumprod(axis=1).mean(axis=0).tolist(),
    }
    return record | (_errors(model, task) if name == "lexjax" and every == 1 else {})


def in_fresh_process(*job: Any) -> Record:
    """`measure`, so that the memory is the job's own and it compiles anew."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *job).result()


def _errors(model: Any, task: peers_data.Task) -> Record:
    """The share of wrong rows under `max_error`: as fitted, and calibrated on half of the test."""

    def error(rows: Any) -> float:
        answers = model.predict(task.test_x[rows], max_error=MAX_ERROR)
        return float(((answers != task.test_y[rows]) & (answers != "")).any(axis=1).mean())

    as_fitted, errors, rng = error(slice(None)), [], np.random.default_rng(0)
    for _ in range(SPLITS):
        first, second = np.array_split(rng.permutation(len(task.test_y)), 2)
        model.calibrate(task.test_x[first], task.test_y[first])
        errors.append(error(second))
    return {"error_as_fitted": as_fitted, "error_calibrated": float(np.mean(errors))}


def table(records: list[Record]) -> str:
    """A line for each data set, model and number of rows, with the mean over the seeds."""
    runs: dict[tuple[str, str, int], list[Record]] = {}
    for record in records:
        runs.setdefault((record["data"], record["model"], record["rows"]), []).append(record)
    lines = [["data", "model", "rows", "accuracy (%)", "fit (s)", "predict (s)", "peak (MiB)"]]
    lines[0].append(f"error (%) at max_error={MAX_ERROR}: as fitted, calibrated")
    for (data, model, rows), seeds in runs.items():
        mean = {key: np.mean([run[key] for run in seeds], axis=0) for key in list(seeds[0])[4:]}
        errors = [f"{100 * value:.2f}" for key, value in mean.items() if key.startswith("error")]
        accuracy = " / ".join(f"{100 * share:.2f}" for share in mean["accuracy"])
        times = f"{mean['fit_seconds']:.1f}", f"{mean['predict_seconds']:.2f}"
        memory = f"{mean['peak_mebibytes']:,.0f}"
        lines.append([data, model, f"{rows:,}", accuracy, *times, memory, ", ".join(errors)])
    return format_table(lines)


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the table, and write the runs as JSON."""
    parser = argparse.ArgumentParser("python -m experiments.peers", description=__doc__)
    for data, kind in KINDS.items():
        flag = "--" + data.replace("_", "-")
        parser.add_argument(flag, type=user_path, metavar="DIR", help=f"the {kind} data's files")
    parser.add_argument("--seeds", type=positive_int, default=3, help="for lexjax; default: 3")
    parser.add_argument("--out", type=user_path, default=Path("runs/peers"), metavar="DIR")
    flags = parser.parse_args(arguments)
    folders = {data: folder for data in KINDS if (folder := getattr(flags, data))}
    if not folders:
        parser.error("name the folder of at least one data set; BUILD.md says where to get them")
    for data, folder in folders.items():  # What is missing shows now, and not minutes later.
        peers_data.load(KINDS[data], folder)
        make_model("hiclass", KINDS[data], 0)

    # A tenth of the rows shows how the time grows. The peers draw nothing at random that matters.
    jobs = [("lexjax", 0, 10), *(("lexjax", seed, 1) for seed in range(flags.seeds))]
    jobs += [(name, 0, 1) for name in NAMES[1:]]
    records = []
    for data, folder in folders.items():
        for name, seed, every in jobs:
            print(f"{data}: {name}, seed {seed}, one row in {every}", file=sys.stderr)
            records.append(in_fresh_process(name, data, folder, seed, every))
    write_json(flags.out / "metrics.json", {"runs": records, **environment()})
    print(table(records))


if __name__ == "__main__":
    run_command(main)
