"""Measure lexjax.abstention: decoding speed, compile time, and the memory of a large fit."""

import argparse
import json
import sys
import time
import timeit
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from experiments._bench.abstention_program import IntegerProgram
from experiments._data.imageclef_files import SOURCE, TASKS, load
from experiments._runs import command
from lexjax import Taxonomy, abstention
from lexjax.abstention import Dataset


def speed(train: Dataset, test: Dataset) -> dict[str, float]:
    """`decode` against the integer program, on a model's scores for every test row."""
    tax = train.taxonomy
    quick = abstention.AbstainingKernelRidge(
        tax, gammas=1 / train.features.shape[1], ridges=0.1, max_exact_rows=0, rank=1_000
    )
    model = make_pipeline(StandardScaler(), quick).fit(train.features, train.targets)
    scores = model.predict_proba(test.features)
    cost = abstention.node_weights(tax, "sibling")

    def decode() -> list[Any]:
        """From NumPy to NumPy, input checks included."""
        return list(map(np.asarray, abstention.decode(scores, tax, cost, abstain_cost=0.2 * cost)))

    first_call = timeit.timeit(decode, number=1)
    decode_seconds = float(np.median(timeit.repeat(decode, number=1, repeat=101)))
    program = IntegerProgram(tax, cost, 0.2 * cost, cost)
    start = time.perf_counter()
    least = [program.least_loss(row) for row in tqdm(scores, "HiGHS", leave=False, disable=None)]
    program_seconds = time.perf_counter() - start
    reached = [program.loss_of(*row) for row in zip(*decode(), scores, strict=True)]
    return {
        "rows": len(scores),
        "nodes": len(tax.nodes),
        "first_call_seconds": first_call,
        "decode_microseconds_per_row": 1e6 * decode_seconds / len(scores),
        "highs_microseconds_per_row": 1e6 * program_seconds / len(scores),
        "speedup": program_seconds / decode_seconds,
        "largest_loss_difference": float(np.abs(np.subtract(reached, least)).max()),
    }


def compile_time(branching: int) -> dict[str, float]:
    """The seconds to compile `decode` for 128 rows and a tree of three levels."""
    tax = Taxonomy.from_paths(np.ndindex(branching, branching, branching))
    scores = jax.ShapeDtypeStruct((128, len(tax.nodes)), np.float32)
    cost = abstention.node_weights(tax, "sibling")
    decode = jax.jit(lambda scores, cost: abstention.decode(scores, tax, cost, abstain_cost=cost))

    def compile_afresh() -> None:
        jax.clear_caches()
        decode.lower(scores, cost).compile()

    seconds = float(np.median(timeit.repeat(compile_afresh, number=1, repeat=5)))
    return {"nodes": len(tax.nodes), "seconds": seconds}


def memory(rows: int) -> dict[str, float]:
    """A default fit on noisy clusters with 80 features, one for each leaf of a 100-node tree."""
    import resource  # Windows lacks it, and can still run the other benchmarks.

    tax = Taxonomy.from_paths(np.ndindex(4, 4, 5))
    rng = np.random.default_rng(0)
    leaves = rng.integers(len(tax.leaves), size=rows)
    X = rng.normal(size=(len(tax.leaves), 80))[leaves] + 2 * rng.normal(size=(rows, 80))
    targets = abstention.node_vectors(tax.leaves, tax)[leaves]
    start = time.perf_counter()
    model = abstention.AbstainingKernelRidge(tax).fit(X, targets)
    seconds = time.perf_counter() - start
    h, _ = abstention.decode(model.held_out_scores_, tax, abstention.node_weights(tax))
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "rows": rows,
        "seconds": seconds,
        "held_out_hamming": float(np.mean(np.asarray(h) != targets)),
        "peak_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30,
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m experiments.abstention_benchmark", description=__doc__
    )
    add = parser.add_subparsers(dest="benchmark", required=True).add_parser
    add("speed", help="decode against the integer program, on ImageCLEF").add_argument(
        "--data-dir", type=command.user_path, required=True, help=f"the ARFF files of {SOURCE}"
    )
    add("compile", help="compile time as the tree grows").add_argument(
        "--branching", type=command.positive_int, nargs="+", default=(3, 10, 50), metavar="N"
    )
    add("memory", help="peak memory of a fit on many rows").add_argument(
        "--rows", type=command.positive_int, default=100_000
    )
    args = parser.parse_args(argv)

    results: Any
    if args.benchmark == "speed":
        results = {task: speed(*load(args.data_dir, task)) for task in TASKS}
    elif args.benchmark == "compile":
        results = list(map(compile_time, args.branching))
    else:
        results = memory(args.rows)
    print(json.dumps({args.benchmark: results, **command.environment()}, indent=1))


if __name__ == "__main__":
    command.run_command(main)
