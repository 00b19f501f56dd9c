"""The file of results, the jobs that it makes needless, and its means over the seeds."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from experiments._bench.peers_data import CUTS, SETS
from experiments._bench.peers_generated import SIZES
from experiments._bench.peers_jobs import Record
from experiments._bench.peers_models import MODELS, Job
from experiments._runs.command import write_file

_SLOW_RELEASE_SECONDS = 30

Means = dict[str, dict[str, Record]]  # By data set, and then by model.


def read(file: Path) -> list[Record]:
    """The runs in `file`, if it is there."""
    if not file.exists():
        return []
    try:
        runs = json.loads(file.read_text("utf-8"))["runs"]
        if all("processor_seconds" in run for run in runs):
            return runs
    except (ValueError, KeyError, TypeError):
        pass
    raise ValueError(f"{file} is not from this command's version. Move it, or change --out.")


def write(file: Path, records: list[Record], about: dict[str, Any]) -> None:
    """Write JSON with a line for each run, and five digits of each figure."""
    rounded = json.loads(json.dumps(records), parse_float=lambda text: float(f"{float(text):.5g}"))
    runs = ",\n".join(map(json.dumps, rounded))
    text = f'{json.dumps(about)[:-1]}, "runs": [\n{runs}\n]}}\n'
    write_file(file, lambda partial: partial.write_text(text, "utf-8"))


def may_finish_now(record: Record, job: Job, gibibytes: float) -> bool:
    """Whether the run failed, or was stopped by a lower limit than today's."""
    stopped = record.get("stopped")
    if stopped in ("time", "memory"):
        return record["limit"] < (job.time_limit if stopped == "time" else gibibytes)
    return stopped == "error"


def is_needed(job: Job, records: list[Record]) -> bool:
    """Whether the job would add to what its model's other seeds have shown."""
    runs = [run for run in records if (run["data"], run["model"]) == (job.data, job.model)]
    if any("stopped" in run or run["seed"] == job.seed for run in runs):
        return False
    if job.model == "release":
        return all(run["fit_seconds"] < _SLOW_RELEASE_SECONDS for run in runs)
    return not runs or MODELS[job.model].is_random or job.data in CUTS


def means(records: list[Record]) -> Means:
    """The mean of each figure, and the number of `runs`. A stopped run stands for all its seeds."""
    result: Means = {}
    for data in (*SETS, *SIZES):
        for model in MODELS:
            if runs := [run for run in records if (run["data"], run["model"]) == (data, model)]:
                stopped = [run for run in runs if "stopped" in run]
                result.setdefault(data, {})[model] = stopped[0] if stopped else _mean(runs)
    return result


def finished(models: dict[str, Record]) -> dict[str, Record]:
    """Those that were not stopped."""
    return {model: mean for model, mean in models.items() if "stopped" not in mean}


def _mean(runs: list[Record]) -> Record:
    keys = runs[0].keys() - {"data", "model", "seed"}
    figures = {key: np.mean([run[key] for run in runs], axis=0).tolist() for key in keys}
    return figures | {"runs": len(runs)}
