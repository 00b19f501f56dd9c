"""Fit MultiLabelClassifier on the field's sets, and print C-HMCNN's figures beside its own.

It goes on from the results under --out, so more sets or seeds can be added later.
"""

import argparse
import json
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from experiments._runs.command import environment, positive_int, run_command, user_path, write_json
from experiments._runs.markdown import markdown_table
from experiments._runs.timing import Work, compile_work, peak_bytes, race, ratio, spread
from lexjax import multilabel
from lexjax._io import Hints, open_table
from lexjax._labels import declared_graph, declared_labels
from lexjax.multilabel import Graph

# Giunchiglia and Lukasiewicz (2020), by the start of the files' names.
PUBLISHED = {
    "cellcycle_FUN": 0.255,
    "derisi_FUN": 0.195,
    "eisen_FUN": 0.306,
    "cellcycle_GO": 0.413,
    "eisen_GO": 0.455,
    "enron": 0.756,
    "ImCLEF07A": 0.956,
    "ImCLEF07D": 0.927,
}
_NOT_SCORED = "GO0003674", "GO0005575", "GO0008150"  # The tops of the Gene Ontology.
_BOUND, _SPLITS = 0.2, 200
_NODES = [4_500, 45_000]

Record = dict[str, Any]

SOURCE = "github.com/EGiunchiglia/C-HMCNN, under HMC_data"

_ROWS, _WIDTH, _LEVELS = 128, 256, 12


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser("python -m benchmarks.multilabel", description=__doc__)
    add = parser.add_argument
    add("sets", nargs="*", default=list(PUBLISHED), help=f"default: {' '.join(PUBLISHED)}")
    add("--data-dir", type=user_path, required=True, metavar="DIR", help="above the ARFF files")
    add("--out", type=user_path, default=Path("runs", "multilabel"), metavar="DIR")
    add("--seeds", type=positive_int, default=3, metavar="N", help="default: %(default)s")
    add("--steps", action="store_true", help="also time a step at 4,500 and at 45,000 nodes")
    add("--update", action="store_true", help="also fit on two thirds, and update with the rest")
    flags = parser.parse_args(arguments)

    file = flags.out / "multilabel.json"
    record = json.loads(file.read_bytes()) if file.exists() else {"runs": {}}
    for seed in range(flags.seeds):
        for name in flags.sets:
            if seed == len(record["runs"].get(name, ())):
                run = _in_a_new_process(flags.data_dir, name, seed)
                if flags.update and seed == 0:
                    run |= update_and_score(flags.data_dir, name)
                print(f"{name}, seed {seed}: {run['average_precision']:.4f}", flush=True)
                record["runs"].setdefault(name, []).append(run)
                write_json(file, record := record | environment())
    if flags.steps:
        write_json(file, record := record | {"steps": time_steps(_NODES, rounds=9)})
    print(*tables(record), sep="\n\n")


def fit_and_score(folder: Path, name: str, seed: int) -> Record:
    """One fit with the defaults, scored by the field's protocol."""
    train, test = load(folder, name)
    model = multilabel.MultiLabelClassifier(train.graph, unlabelled="none", random_state=seed)
    began = time.perf_counter(), time.process_time()
    model.fit(train.x, train.targets)
    record = {
        "seconds": time.perf_counter() - began[0],
        "processor_seconds": time.process_time() - began[1],
        "peak_bytes": peak_bytes(),
    }
    p = model.predict_proba(test.x)
    record |= {
        "nodes": len(test.graph.nodes),
        "rows": len(train.x),
        "average_precision": _score(p, test),
    }
    return record | (promises(p, test.targets, test.graph) if seed == 0 else {})


def update_and_score(folder: Path, name: str) -> Record:
    """The scores of a fit on two thirds of the rows, before and after it is told the others."""
    train, test = load(folder, name)
    rows = np.random.default_rng(0).permutation(len(train.x))
    old, new = np.split(rows, [2 * len(rows) // 3])
    model = multilabel.MultiLabelClassifier(train.graph, unlabelled="none", random_state=0)
    before = _score(model.fit(train.x.iloc[old], train.targets[old]).predict_proba(test.x), test)
    model.update(train.x.iloc[new], train.targets[new])
    return {"two_thirds": before, "updated": _score(model.predict_proba(test.x), test)}


def _score(p: Any, test: "Split") -> float:
    scored = [node not in _NOT_SCORED for node in test.graph.nodes]
    return average_precision_score(test.targets[:, scored].ravel(), p[:, scored].ravel())


def promises(p: Any, targets: Any, graph: Graph) -> Record:
    """The mean shares on half of the rows, with a threshold from the other half."""
    rng, shares = np.random.default_rng(0), {"missed": list[float](), "wrong": list[float]()}
    for _ in range(_SPLITS):
        first, second = np.array_split(rng.permutation(len(p))[:600], 2)
        for name, found in shares.items():
            threshold = multilabel.calibrate(
                p[first], targets[first], graph, **{f"max_{name}": _BOUND}
            )
            found.append(
                multilabel.evaluate(targets[second], p[second], graph, threshold=threshold)[name]
            )
    return {name: float(np.mean(found)) for name, found in shares.items()}


def tables(record: Record) -> Iterator[str]:
    """Those for which the record has runs, in Markdown."""
    header = "set, rows, nodes, lexjax, seeds, C-HMCNN, processor seconds, peak GiB, missed, wrong"
    rows = [header.split(", ")]
    for name, runs in record["runs"].items():
        scores, first = [run["average_precision"] for run in runs], runs[0]
        peak = max(run["peak_bytes"] for run in runs)
        rows.append(
            [
                name,
                *(f"{first[key]:,}" for key in ("rows", "nodes")),
                f"{np.mean(scores):.4f}",
                f"{len(runs)}: {min(scores):.3f}–{max(scores):.3f}",
                f"{PUBLISHED[name]:.3f}" if name in PUBLISHED else "",
                f"{np.mean([run['processor_seconds'] for run in runs]):.0f}",
                f"{peak / 2**30:.1f}",
                *(f"{first[key]:.3f}" for key in ("missed", "wrong")),
            ]
        )
    yield markdown_table(rows)
    keys = "two_thirds", "updated", "average_precision"
    firsts = [(name, runs[0]) for name, runs in record["runs"].items() if "updated" in runs[0]]
    if rows := [[name, *(f"{run[key]:.4f}" for key in keys)] for name, run in firsts]:
        header = "set, two thirds, updated, fitted on all"
        yield markdown_table([header.split(", "), *rows])
    if steps := record.get("steps"):
        rows = [["nodes", "compiling, s", "step, ms", "× the first", "peak MB"]]
        for nodes, own in steps.items():
            times = f"{own['compile_seconds']:.1f}", f"{own['median_milliseconds']:.0f}"
            growth = spread(ratio(steps, nodes, str(_NODES[0])))
            rows.append([f"{int(nodes):,}", *times, growth, f"{own['peak_bytes'] / 1e6:.0f}"])
        yield markdown_table(rows)


def _in_a_new_process(*arguments: Any) -> Record:
    """So that the time holds the compiling, and the memory is one fit's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(fit_and_score, *arguments).result()


class Split(NamedTuple):
    """Rows, their targets, and the graph of the file's header."""

    x: pd.DataFrame
    targets: NDArray[np.bool_]
    graph: Graph


def load(folder: Path, name: str) -> tuple[Split, Split]:
    """The training rows, with the validation rows if there are any, and the test rows."""
    files = {
        part: [file for file in sorted(folder.rglob(f"{name}*.arff*")) if part in file.name.lower()]
        for part in ("train", "valid", "test")
    }
    if not (files["train"] and files["test"]):
        raise FileNotFoundError(
            f"{folder} has no training and test file of {name}. Get them from {SOURCE}, and pass "
            "a folder above them as --data-dir."
        )
    first, *others, test = map(_read, files["train"][:1] + files["valid"][:1] + files["test"][:1])
    if any(split.graph != first.graph for split in (*others, test)):
        raise ValueError(f"The files of {name} have different hierarchies. Copy them again.")
    x = pd.concat([split.x for split in (first, *others)], ignore_index=True)
    return Split(x, np.vstack([split.targets for split in (first, *others)]), first.graph), test


def _read(file: Path) -> Split:
    with open_table(str(file), Hints()) as table:
        chunk, graph = table.whole(), declared_graph(table)
        labels = [nodes or [] for nodes in declared_labels(table, chunk)]
    return Split(chunk.cells.drop_columns(table.label).to_pandas(), graph.encode(labels), graph)


def time_steps(sizes: list[int], rounds: int) -> dict[str, dict[str, Any]]:
    """How a training step grows with the graph: the figures of `race` for each number of nodes."""
    return race({str(size): _step(random_graph(size)) for size in sizes}, _ROWS, rounds)


def random_graph(nodes: int) -> Graph:
    """Like the Gene Ontology: widest in the middle, with nearly two parents a node."""
    rng, widths = np.random.default_rng(0), np.hanning(_LEVELS + 2)[1:-1]
    ends = np.ceil(np.cumsum(widths) / widths.sum() * nodes).astype(int).clip(max=nodes)
    edges: list[tuple[int, int]] = []
    for start, middle, end in zip([0, *ends], ends, ends[1:], strict=False):
        children = np.arange(middle, end)
        others = children[rng.random(len(children)) < 0.8]
        edges += zip(rng.integers(start, middle, len(children)), children, strict=True)
        edges += zip(rng.integers(middle, size=len(others)), others, strict=True)
    return Graph.from_edges(edges, nodes=range(nodes))


def _step(graph: Graph) -> Work:
    """The heads, the losses, their gradients and the probabilities."""

    def loss(heads: Any, k: Any, targets: Any) -> Any:
        logits = multilabel.lex_heads(heads, k, graph, activation=jax.nn.relu)
        losses = multilabel.level_losses(logits, targets, graph)
        return losses.sum(), multilabel.probabilities(logits, graph)

    rng = np.random.default_rng(0)
    heads = multilabel.init_heads(jax.random.key(0), _WIDTH, graph)
    targets = graph.encode(rng.integers(len(graph.nodes), size=(_ROWS, 3)))
    arguments = jax.device_put((heads, rng.normal(size=(_ROWS, _WIDTH)).astype("f"), targets))
    step = jax.jit(jax.grad(loss, (0, 1), has_aux=True))
    return compile_work(step, arguments, lambda program: jax.block_until_ready(program(*arguments)))


if __name__ == "__main__":
    run_command(main)
