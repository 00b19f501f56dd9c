"""Compare lexjax with what a user would otherwise fit: accuracy, time and memory."""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lexjax
from benchmarks.peers.data import (
    NOISES,
    SETS,
    SIZES,
    WHOLES,
    cut,
    generate,
    kind_of,
    load,
    with_noise,
)
from benchmarks.peers.jobs import (
    Record,
    is_needed,
    may_finish_now,
    means,
    measure,
    read_records,
    rehearse,
    write_records,
)
from benchmarks.peers.models import MODELS, PEERS, THREADS, Job
from benchmarks.peers.report import outcome, plot, report
from benchmarks.peers.sources import SOURCES, Task
from experiments._runs.command import environment, positive_int, run_command, user_path, write_file


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    folder = partial(parser.add_argument, type=user_path, metavar="DIR")
    count = partial(parser.add_argument, type=positive_int, metavar="N")
    folder("--data", help="has a folder for each data set, as BUILD.md describes")
    for data in SOURCES:
        folder("--" + data.replace("_", "-"), help="this set's folder, if it is elsewhere")
    folder("--release", help="a checkout of an earlier lexjax, to run as one more model")
    for flag, names in (("--sets", (*SETS, *NOISES, *SIZES)), ("--models", tuple(MODELS))):
        text = f"of {', '.join(names)}; default: all public ones that are there"
        parser.add_argument(flag, type=_some_of(names), metavar="NAME,...", help=text)
    validate = "score on a quarter of the training rows, to choose defaults without the test rows"
    parser.add_argument("--validate", action="store_true", help=validate)
    count("--seeds", default=3, help="default: 3")
    count("--time-limit", default=120, help="seconds for a fit; default: 120")
    count(
        "--long-limit", default=600, help="the same for --release and generated sets; default: 600"
    )
    count("--memory-limit", default=8, help="GiB for a fit; default: 8")
    resume = "skip the jobs that --out has; otherwise those of --sets and --models are done again"
    parser.add_argument("--resume", action="store_true", help=resume)
    folder("--out", default=Path("runs/peers"), help="default: runs/peers")
    return parser


def _some_of(names: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in names]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(names)}")
        return [name for name in names if name in text.split(",")]

    return parse


def _folders(flags: argparse.Namespace) -> dict[str, Path]:
    """The folder of each set to run. A cut has that of its whole set."""
    if flags.data and not flags.data.is_dir():
        raise FileNotFoundError(f"--data: {flags.data} is not a folder.")
    folders = {}
    for data in flags.sets or SETS:
        if (whole := WHOLES.get(data, data)) in SIZES:
            continue
        if own := getattr(flags, whole):
            folders[data] = own
        elif flags.data and (flags.data / whole).is_dir():
            folders[data] = flags.data / whole
        elif flags.sets:
            raise FileNotFoundError(f"{data} needs --data with a folder {whole}; see BUILD.md.")
        elif flags.data and data == whole:
            print(f"Leaving out {data}: {flags.data} has no such folder.", file=sys.stderr)
    return folders


def _jobs(flags: argparse.Namespace, sets: Sequence[str]) -> list[Job]:
    """The jobs asked for. It fails now, and not minutes later, if one cannot run."""
    if flags.release and not (flags.release / "lexjax" / "__main__.py").is_file():
        raise FileNotFoundError(f"--release: {flags.release} is not a checkout of lexjax.")
    models = flags.models or [model for model in MODELS if model != "release" or flags.release]
    if "release" in models and not flags.release:
        raise ValueError("The model 'release' needs --release DIR.")
    jobs = []
    for data, model in itertools.product(sets, models):
        if (kind := kind_of(data)) not in MODELS[model].kinds:
            continue
        if not find_spec(package := MODELS[model].package):
            fix = "Install lexjax[bench], or leave it out with --models."
            raise ImportError(f"This comparison needs {package}. {fix}")
        limit = flags.long_limit if model == "release" or data in SIZES else flags.time_limit
        checkout = flags.release if model == "release" else Path(lexjax.__file__).parents[1]
        first = Job(data, kind, model, 0, limit, str(checkout.resolve()))
        jobs += [first._replace(seed=seed) for seed in range(flags.seeds)]
    return jobs


def _kept(records: list[Record], jobs: list[Job], flags: argparse.Namespace) -> list[Record]:
    """The earlier runs that these jobs do not replace."""
    asked = {(job.data, job.model): job for job in jobs}
    return [
        run
        for run in records
        if not (job := asked.get((run["data"], run["model"])))
        or (flags.resume and not may_finish_now(run, job, flags.memory_limit))
    ]


def _task(job: Job, tasks: dict[str, Task]) -> Task:
    if job.data in SIZES:
        return generate(*SIZES[job.data], job.seed)
    task = cut(tasks[job.data], job.seed) if job.data in WHOLES else tasks[job.data]
    return with_noise(task, NOISES[job.data], job.seed) if job.data in NOISES else task


def _about(flags: argparse.Namespace) -> dict[str, Any]:
    about, distributions = environment(), packages_distributions()
    for peer in PEERS.values():
        about["versions"] |= {name: version(name) for name in distributions.get(peer.package, [])}
    limits = {key: getattr(flags, key) for key in ("time_limit", "long_limit", "memory_limit")}
    return about | limits | {"threads": THREADS, "validate": flags.validate}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the jobs, and write `metrics.json`, `tables.md` and `peers.png`."""
    parser = _parser()
    flags = parser.parse_args(arguments)
    folders = _folders(flags)
    if not (folders or flags.sets or flags.resume):
        parser.error("name the folder of at least one data set; BUILD.md says where to get them")
    jobs, file, about = (
        _jobs(flags, flags.sets or list(folders)),
        flags.out / "metrics.json",
        _about(flags),
    )
    tasks = {data: load(data, path, validate=flags.validate) for data, path in folders.items()}

    records = _kept(read_records(file), jobs, flags)
    rehearsed = set()
    with tempfile.TemporaryDirectory(prefix="lexjax-bytecode-") as bytecode:
        for job in jobs:
            if not is_needed(job, records):
                continue
            print(
                f"{job.data}, {job.model}, seed {job.seed}", end=": ", file=sys.stderr, flush=True
            )
            if job.model not in rehearsed:
                rehearse(job, flags.memory_limit, bytecode)
                rehearsed.add(job.model)
            records.append(record := measure(job, _task(job, tasks), flags.memory_limit, bytecode))
            write_records(file, records, about)
            print(f"{outcome(record)} ({record['fit_seconds']:.1f} s)", file=sys.stderr)

    figures = means(records)
    tables = report(figures)
    write_file(flags.out / "tables.md", lambda partial: partial.write_text(tables + "\n", "utf-8"))
    plot(figures, flags.out / "peers.png")
    print(tables)


if __name__ == "__main__":
    run_command(main)
