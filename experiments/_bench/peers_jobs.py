"""One job: a fit in a fresh process with a cold cache, and its scores from another."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from experiments._bench import peers_process
from experiments._bench.peers_data import SETS, Task
from experiments._bench.peers_generated import generate
from experiments._bench.peers_lexjax import FILE
from experiments._bench.peers_models import OURS, THREADS, Job
from experiments._bench.peers_process import Limits, Usage
from experiments._bench.peers_worker import level_names, write_rows

ROOT = str(Path(__file__).parents[2])
_WORKER = "experiments._bench.peers_worker"
_SCORING_SECONDS = 600

Record = dict[str, Any]


def measure(job: Job, task: Task, gibibytes: float, bytecode: str) -> Record:
    """The job's figures. One that did not finish has `stopped`, with the reason.

    Python keeps the modules that it compiles in the folder `bytecode`, for later jobs.
    """
    with tempfile.TemporaryDirectory(prefix="lexjax-peers-") as name:
        folder = Path(name)
        (folder / "model").mkdir()
        (folder / "job.json").write_text(json.dumps(job))
        write_rows(folder / "train", job.kind, task.x, task.y)
        write_rows(folder / "test", job.kind, task.test_x, task.test_y)
        record = {"data": job.data, "model": job.model, "seed": job.seed, "rows": len(task.y)}
        return record | _figures(job, task, folder, gibibytes, bytecode)


def rehearse(job: Job, gibibytes: float, bytecode: str) -> None:
    """Run the job's model on a few rows, so that its modules are compiled and read from the disk.

    An install may come without bytecode, and compiling scikit-learn alone takes seconds.
    """
    task = generate(rows=60, leaves=12, seed=0, test_rows=2)
    measure(job._replace(data="rehearsal", kind="text"), task, gibibytes, bytecode)


def _figures(job: Job, task: Task, folder: Path, gibibytes: float, bytecode: str) -> Record:
    def run(module: str, *arguments: str, seconds: float = _SCORING_SECONDS) -> Usage:
        env = _environment(folder, job.checkout if module == "lexjax" else ROOT, bytecode)
        command = [sys.executable, "-m", module, *arguments]
        return peers_process.run(command, Limits(seconds, gibibytes, THREADS), folder, env)

    is_command, model = job.model in OURS and job.kind == "text", f"model/{FILE}"
    if is_command:
        labels = ",".join(level_names(task.y.shape[1]))
        flags = "--labels", labels, "--seed", str(job.seed), "-o", model
        fit = run("lexjax", "fit", "train.csv", *flags, seconds=job.time_limit)
    else:
        fit = run(_WORKER, "fit", seconds=job.time_limit)
    record: Record = {
        "fit_seconds": fit.seconds,
        "processor_seconds": fit.processor_seconds,
        "peak_mebibytes": fit.peak_mebibytes,
    }
    if fit.stopped:
        limit = {"time": job.time_limit, "memory": gibibytes}.get(fit.stopped)
        return record | ({"stopped": fit.stopped, "limit": limit} if limit else _error(folder, fit))
    files = [file for file in (folder / "model").rglob("*") if file.is_file()]
    record["file_megabytes"] = sum(file.stat().st_size for file in files) / 1e6

    if (scoring := run(_WORKER, "score")).stopped:
        return record | _error(folder, scoring)
    record |= json.loads((folder / "scores.json").read_text())

    if is_command and job.data in SETS:
        write_rows(folder / "one", "text", task.test_x[:1], task.test_y[:1, :0])
        # The first may fill the compilation cache, which a user's later commands find full.
        tries = [run("lexjax", "predict", model, "one.csv") for _ in range(2)]
        if failed := [usage for usage in tries if usage.stopped]:
            return record | _error(folder, failed[0])
        record["command_seconds"] = min(usage.seconds for usage in tries)
    return record


def _error(folder: Path, usage: Usage) -> Record:
    lines = (folder / "log.txt").read_text("utf-8", "replace").strip().splitlines()
    print(*lines[-20:], sep="\n", file=sys.stderr)
    is_crash = usage.stopped == "error"
    message = "".join(lines[-1:])[:200] if is_crash else f"out of {usage.stopped} in predicting"
    return {"stopped": "error", "message": message}


def _environment(folder: Path, path: str, bytecode: str) -> dict[str, str]:
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [path, os.environ.get("PYTHONPATH")])),
        "LEXJAX_CACHE_DIR": str(folder / "cache"),
        "JAX_PLATFORMS": "cpu",
    }
    env.setdefault("PYTHONPYCACHEPREFIX", bytecode)
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env.pop("JAX_COMPILATION_CACHE_DIR", None)
    return env | {f"{library}_NUM_THREADS": str(THREADS) for library in ("OMP", "OPENBLAS", "MKL")}
