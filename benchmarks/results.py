"""Fill in the tables of docs/results.md and of the README from the records in results/.

It measures nothing. To add a table, write a function from the records' folder to Markdown, name it
in `SECTIONS`, and put the lines <!-- NAME --> and <!-- end --> in a page.
"""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import best, labelling, multilabel
from benchmarks.peers import jobs, report
from benchmarks.peers.data import CUTS
from benchmarks.peers.models import MODELS, PEERS
from benchmarks.peers.sources import SOURCES
from experiments._priority import conflict_results
from experiments._priority.conflict_problems import PROBLEMS
from experiments._runs.ablation_tables import effects_table
from experiments._runs.catalogue import BENCHMARKS
from experiments._runs.command import run_command
from experiments._runs.difference_tables import bcnn_table, parts_table
from experiments._runs.gathering import departures, gather
from experiments._runs.markdown import fill_page, markdown_table
from experiments._runs.timing import ratio, spread

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", ROOT / "docs" / "results.md"

Record = dict[str, Any]


def _read(file: Path) -> Record:
    return json.loads(file.read_bytes())


def _joined(values: Iterable[float], form: str = ".1f", *, times: float = 1) -> str:
    """Without spaces, so that a narrow column does not break between the figures."""
    return "/".join(f"{times * value:{form}}" for value in values)


def _percent(shares: Iterable[float]) -> str:
    return _joined(shares, times=100)


def _against_best_peer(results: Path) -> dict[str, tuple[Record, Record, str]]:
    """For each set: lexjax's run, that of the best peer at the last level, and that peer's name."""
    means, pairs = jobs.means(jobs.read_records(results / "peers/metrics.json")), {}
    for data in (*SOURCES, *CUTS):
        runs = jobs.finished(means[data])
        peer = max((own["accuracy"][-1], name) for name, own in runs.items() if name in PEERS)[1]
        pairs[data] = runs["lexjax"], runs[peer], MODELS[peer].title
    return pairs


def _first_and_last(run: Record) -> str:
    return _percent(run["accuracy"][level] for level in (0, -1))


def headline(results: Path) -> str:
    """The README's few figures, each beside the strongest peer."""
    rows, pairs = [["task", "lexjax", "strongest peer"]], _against_best_peer(results)
    kinds = {"clinc150": "short texts", "mwpd": "product offers", "diamonds": "a table"}
    for data, kind in kinds.items():
        ours, theirs, peer = pairs[data]
        figures = f"{ours['accuracy'][-1]:.1%}", f"{peer}: {theirs['accuracy'][-1]:.1%}"
        rows.append([f"{report.TITLES[data]}, {kind}", *figures])
    for data in "hwu64-5", "grocery":
        ours, (figure, source) = _read(results / f"best/{data}-best.json"), _PUBLISHED[data]
        task = f"{_BEST_TITLES[data]}, `--quality best`"
        rows.append([task, f"{ours['accuracy'][-1]:.1%}", f"published ({source}): {figure}%"])
    for data, benchmark in BENCHMARKS.items():
        model, rival = "long" if "long" in benchmark.recipes else "fast", benchmark.peers[-1]
        ours = _read(results / f"{data}-{model}/metrics.json")
        published = f"{rival.name}, as reported: {rival.accuracy[-1]:.1f}%"
        task = f"{benchmark.title}, `--model {model}`"
        rows.append([task, f"{ours['decoded']['accuracy'][-1]:.1%}", published])
    return markdown_table(rows)


def peers(results: Path) -> str:
    """Accuracy, time and memory beside the best peer's, and the mean lead."""
    pairs = _against_best_peer(results)
    rows = [["data", "lexjax", "best peer", "its accuracy", "seconds", "peak MiB"]]
    for data, (ours, theirs, peer) in pairs.items():
        costs = (_joined([ours[k], theirs[k]], ".0f") for k in ("fit_seconds", "peak_mebibytes"))
        rows.append(
            [report.TITLES[data], _first_and_last(ours), peer, _first_and_last(theirs), *costs]
        )
    leads = {data: a["accuracy"][-1] - b["accuracy"][-1] for data, (a, b, _) in pairs.items()}
    whole, few = (100 * np.array([leads[data] for data in sets]) for sets in (SOURCES, CUTS))
    return (
        f"{markdown_table(rows)}\n\nAt the last level lexjax leads on {np.sum(whole > 0)} of "
        f"{len(whole)} whole sets. Its mean lead is {whole.mean():.1f} points, and "
        f"{few.mean():.1f} with five rows a class."
    )


# The best published figure at the last level, and where it is from.
_PUBLISHED = {
    "hwu64-5": (82.5, "ICDA"),
    "clinc150-5": (92.6, "ICDA"),
    "hwu64": (92.6, "USE and ConveRT"),
    "grocery": (86.0, "from 2021"),
}
_BEST_TITLES = report.TITLES | {"grocery": "Grocery Store photos"}


def best_model(results: Path) -> str:
    """`quality="best"` beside the default and the published records."""
    rows = [["data", "best", "default", "published", "seconds", "peak MiB", "file MB"]]
    whole = {data: pair[0] for data, pair in _against_best_peer(results).items()}
    for data in best.SETS:
        if (file := results / f"best/{data}-best.json").is_file():
            run, own = _read(file), file.with_name(f"{data}-fast.json")
            usual = _read(own) if own.is_file() else whole.get(data)
            accuracies = (_percent(each["accuracy"]) if each else "" for each in (run, usual))
            published = "{} ({})".format(*_PUBLISHED[data]) if data in _PUBLISHED else ""
            costs = (
                f"{run[key]:.0f}" for key in ("fit_seconds", "peak_mebibytes", "file_megabytes")
            )
            rows.append([_BEST_TITLES[data], *accuracies, published, *costs])
    ours, usual = _read(results / "best/mwpd-best.json"), whole["mwpd"]
    return (
        f"{markdown_table(rows)}\n\nMWPD's challenge was scored by the mean of the levels' "
        f"weighted F1. That is {100 * ours['weighted_f1']:.1f} for `best` and "
        f"{100 * usual['weighted_f1']:.1f} for the default. The winner, an ensemble of BERTs by "
        "team Rhinobird, had 88.6."
    )


def tuned_projection(results: Path) -> str:
    """The mean accuracies with the projection and without, and the paired difference."""
    runs, rows = (
        _read(results / "best/protect.json")["runs"],
        [["data", '`"logits"`', "`None`", "gain"]],
    )
    for data in dict.fromkeys(run["data"] for run in runs):
        ours, plain = (
            100
            * np.array([r["accuracy"] for r in runs if (r["data"], r["protect"]) == (data, option)])
            for option in ("logits", None)
        )
        gains = ours - plain
        errors = gains.std(axis=0, ddof=1) / len(gains) ** 0.5
        gain = "/".join(
            f"{a:+.2f}±{b:.2f}" for a, b in zip(gains.mean(axis=0), errors, strict=True)
        )
        rows.append(
            [_BEST_TITLES[data], _joined(ours.mean(axis=0)), _joined(plain.mean(axis=0)), gain]
        )
    return markdown_table(rows)


def tuned_speed(results: Path) -> str:
    """The medians of the rounds' ratios."""
    times = _read(results / "best/speed.json")["seconds_a_text"]
    step = np.median(np.divide(times["lexjax_step"], times["pytorch_step"]))
    answer = np.median(np.divide(times["lexjax_answer"], times["sentence_transformers_answer"]))
    return (
        f"A training step takes {step:.2f} times as long as PyTorch's. Answering one short text "
        f"takes {answer:.2f} times as long as sentence-transformers needs to encode it."
    )


def frozen_encoders(results: Path) -> str:
    """Image encoders on a hundred of CIFAR-10's images a class."""
    rows = [["encoder", "pixels", "accuracy"]]
    for run in _read(results / "pretrained/encoders.json")["candidates"]:
        name, size = run["encoder"]["name"], run["encoder"]["image_size"]
        rows.append([f"`{name}`", str(size), _percent(run["accuracy"])])
    return markdown_table(rows)


def several_labels(results: Path) -> str:
    """Average precision beside C-HMCNN's and after an update, and the shares under a promise."""
    rows = [["data", "lexjax", "C-HMCNN", "two thirds/updated", "missed/wrong"]]
    for name, (run, *_) in _read(results / "multilabel/multilabel.json")["runs"].items():
        scores = (f"{own:.3f}" for own in (run["average_precision"], multilabel.PUBLISHED[name]))
        update = _joined((run[key] for key in ("two_thirds", "updated") if key in run), ".3f")
        rows.append([name, *scores, update, _joined([run["missed"], run["wrong"]], ".3f")])
    return markdown_table(rows)


def promises(results: Path) -> str:
    """The range of the mean error over the kinds of repeats, and the precisions that fell short."""
    records = pd.DataFrame(_read(results / "promises/metrics.json")["records"])
    header = ["error at 0.05", "answered", "error at 0.1", "precision under 0.9"]
    rows = [["data", "rows a class", *header]]
    for (data, size), runs in records.groupby(["data", "size"], sort=False):
        strict, loose, precise = (own for _, own in runs.groupby("promise", sort=False))
        errors = [100 * own.groupby("repeats")["error"].mean() for own in (strict, loose)]
        first, second = (f"{own.min():.1f}–{own.max():.1f}%" for own in errors)
        answered, short = strict["answered"].mean(), f"{precise['imprecise'].sum()}/{len(precise)}"
        rows.append([report.TITLES[data], size, first, f"{answered:.0%}", second, short])
    return markdown_table(rows)


def lifecycle(results: Path) -> str:
    """What `check`, `explain`, `unfamiliar` and `update` achieve."""
    sets = _read(results / "lifecycle/ngrams.json")["results"]
    shares = {
        "`check`: changed labels in its top 5%, and in cleanlab's": (
            "check found found_by_cleanlab_self_confidence"
        ),
        "`unfamiliar=0.05`: ordinary requests stopped": "unfamiliar test_stopped",
        "`unfamiliar=0.05`: out-of-scope requests stopped": "unfamiliar out_of_scope_stopped",
        "`update`: accuracy on old classes, and a fresh fit's": (
            "update updated_on_old fresh_on_old"
        ),
        "`update`: accuracy on new classes, and a fresh fit's": (
            "update updated_on_new fresh_on_new"
        ),
    }
    rows = [["per cent", *(report.TITLES[data] for data in sets)]]
    for title, names in shares.items():
        step, *keys = names.split()
        found = ([own[step][key] for key in keys if key in own[step]] for own in sets.values())
        rows.append([title, *map(_percent, found)])
    encoded = _read(results / "lifecycle/encoder.json")["results"]["clinc150"]["unfamiliar"]
    rows.insert(4, ["the same with an encoder", _percent([encoded["out_of_scope_stopped"]]), ""])
    check, update = (
        _joined(own[step]["time_over_fit"] for own in sets.values()) for step in ("check", "update")
    )
    fall = _joined(own["explain"]["first_over_random"] for own in sets.values())
    return (
        f"{markdown_table(rows)}\n\nOn the two sets, `check` takes {check} times as long as a fit, "
        f"and `update` {update} times. Removing the three words that `explain` ranks first lowers "
        f"an answer's margin {fall} times as much as removing three at random."
    )


def from_a_list(results: Path) -> str:
    """Accuracy with no labels, and with few."""
    records = _read(results / "labelling/labels.json")["records"]
    return _tight(labelling.table(records, labelling.LABELS))


def crosswalks(results: Path) -> str:
    """Accuracy after a revision of the list."""
    records = _read(results / "labelling/revision.json")["records"]
    return _tight(labelling.table(records, labelling.REVISION))


def serving(results: Path) -> str:
    """The server's latency, and its behaviour under load."""
    record = _read(results / "serving/clinc150.json")
    latency, load = record["latency"], record["load"]
    return (
        f"The median request with one short text takes {latency['request_ms']:.2f} ms, beside "
        f"{latency['empty_route_ms']:.2f} ms for an empty route and {latency['predict_ms']:.2f} ms "
        f"for `predict` in Python. In {load['seconds']:.0f} seconds, {load['clients']} clients "
        f"sent {load['requests']:,} requests, of which {load['failed']} failed. Memory went from "
        f"{load['resident_mb'][0]} to {load['resident_mb'][-1]} MB."
    )


def networks(results: Path) -> str:
    """Each recipe's run beside its published figures. A changed recipe stands apart."""
    runs, parts = gather([results]).runs, []
    for data, benchmark in BENCHMARKS.items():
        rows = [[benchmark.title, "published", "argmax", "decoded", "coherency", "seconds"]]
        for model, recipe in benchmark.recipes.items():
            published = _joined(recipe.published.accuracy) if recipe.published else ""
            own = [run for run in runs if (run["dataset"], run["model"]) == (data, model)]
            full = [run for run in own if not departures(run)]
            rows += [[f"`{model}`", published, *_scores(run)] for run in full]
            if published and not full:
                rows.append([f"`{model}`", published, "", "", "", ""])
                rows += [[f"`{model}`, not a reproduction", "", *_scores(run)] for run in own]
        rows += [[peer.name, _joined(peer.accuracy), "", "", "", ""] for peer in benchmark.peers]
        parts.append(markdown_table(rows))
    return "\n\n".join(parts)


def _scores(run: Record) -> list[str]:
    argmax = run["argmax"]
    shares = argmax["accuracy"], run["decoded"]["accuracy"], argmax["coherency"].values()
    bound = "≤" if run.get("shared_machine") else ""
    seconds = "" if "untimed" in run else f"{bound}{run['train_seconds']:,.0f}"
    return [*map(_percent, shares), seconds]


def _tight(table: str) -> str:
    """A table of the experiments, in which no figure is parted from its uncertainty."""
    return table.replace(" ± ", "±")


def ablation(results: Path) -> str:
    """What each part of the method adds on small networks."""
    return _tight("\n\n".join(map(effects_table, gather([results]).ablations)))


def _conflicts(results: Path) -> list[Record]:
    return [_read(results / f"priority/conflicts-{name}.json") for name in PROBLEMS]


def targets(results: Path) -> str:
    """For each target, the last loss over the lowest that a sweep of fixed weights gives."""
    rows = [["problem", "`adaptive_eta`", "`bloop` with targets", "a sweep of `bloop`"]]
    for record in _conflicts(results):
        medians = {key: np.median(own["losses"], axis=1) for key, own in record["runs"].items()}
        settings = record["runs"]["adaptive_eta"]["settings"]
        fixed, bloop = (
            np.array([conflict_results.best_within(medians[sweep], own) for own in settings])
            for sweep in ("fixed", "bloop")
        )
        lasts = *(medians[method][:, -1] for method in conflict_results.WITH_TARGETS), bloop
        rows.append([record["title"], *(_joined(last / fixed, ".2f") for last in lasts)])
    return markdown_table(rows)


def unordered_rules(results: Path) -> str:
    """All the losses under each method that takes no targets."""
    return conflict_results.sections(_conflicts(results))["conflict-rules"]


def rule_costs(results: Path) -> str:
    """Each rule's time over that of its backward passes, for three losses."""
    sizes = _read(results / "priority/costs.json")["sizes"]
    (ratios,) = [size["ratios"] for size in sizes if size["title"].startswith("3 losses")]
    medians = {name: f"{quartiles[1]:.2f}" for name, quartiles in ratios.items()}
    rules = [name for name in medians if not name.startswith("TorchJD")]
    theirs = [medians.get(f"TorchJD's {name}", "") for name in rules]
    return markdown_table(
        [["", *rules], ["lexjax", *(medians[name] for name in rules)], ["TorchJD", *theirs]]
    )


def refinement(results: Path) -> str:
    """Points forgotten and gained against a frozen trunk, and the cost of a protected step."""
    methods = {"`protect`": ("protect", 0.08), "distillation": ("distilled", 1)}
    methods["fine-tuning"] = "fine-tuned", 0
    rows = [["case", *methods, "time of a step"]]
    for case in "imageclef", "cifar10", "text":
        record = _read(results / f"priority/refinement-{case}.json")
        means = pd.DataFrame(record["runs"]).groupby(["method", "setting"])[["old", "new"]].mean()
        changes = means - means.loc["frozen", 0]
        cells = (_joined(changes.loc[key], "+.1f").replace("-", "−") for key in methods.values())
        rows.append([record["title"], *cells, f"{np.median(record['step_costs']):.2f}"])
    return markdown_table(rows)


def imageclef(results: Path) -> str:
    """Hamming losses beside the paper's."""
    tasks = _read(results / "imageclef/metrics.json")["tasks"]
    rows = [["method", *(title for task in tasks for title in (f"task {task}", "published"))]]
    for method in tasks["D"]["published"]:
        losses = (own[key][method] for own in tasks.values() for key in ("hamming", "published"))
        rows.append([method, *(f"{loss:.4f}" for loss in losses)])
    return markdown_table(rows)


def head_costs(results: Path) -> str:
    """The heads' time over that of plain heads, and their memory, with two versions of JAX."""
    records = [_read(results / f"speed/jax-{version}/cost.json") for version in ("0.10", "0.12")]
    rows = [["logits by level, and width", '`"loss"`', '`"logits"`', "kB a row"]]
    for timings in zip(*(record["timings"] for record in records), strict=True):
        case = timings[0]["case"].rpartition(",")[0]
        times = (
            _joined(ratio(own["figures"], protect, "plain")[1] for own in timings)
            for protect in ("loss", "logits")
        )
        floats = (_goal(record, f"{case}: more floats a row") for record in records)
        rows.append([case.removeprefix("heads "), *times, _joined(floats, times=4e-3)])
    return markdown_table(rows)


def _goal(record: Record, ending: str) -> float:
    (median,) = [goal["quartiles"][1] for goal in record["goals"] if goal["what"].endswith(ending)]
    return median


def step_costs(results: Path) -> str:
    """A whole training step's time over that with plain heads."""
    records = {name: _read(results / f"speed/{name}.json") for name in ("small", "large")}
    steps = [record["timings"][0]["figures"] for record in records.values()]
    methods = {
        "logits": '`protect="logits"`',
        "logits, bfloat16": "the same in bfloat16",
        "lexicographic": "`lex_value_and_grad`",
        "torch": "the paper's dense projector in PyTorch",
        "torch, channels last": "the same with channels last",
    }
    rows = [["step", *(f"`{name}`" for name in records)]]
    rows.append(["plain heads", *(f"{s['plain']['median_milliseconds']:.0f} ms" for s in steps)])
    for method, title in methods.items():
        rows.append([title, *(spread(ratio(step, method, "plain")) for step in steps)])
    shares = (f"{_goal(record, '% in the projection'):.2f}%" for record in records.values())
    return markdown_table([*rows, ["the projection's share, timed alone", *shares]])


SECTIONS: dict[str, Callable[[Path], str]] = {
    "headline": headline,
    "peers": peers,
    "best-model": best_model,
    "tuned-projection": tuned_projection,
    "tuned-speed": tuned_speed,
    "frozen-encoders": frozen_encoders,
    "several-labels": several_labels,
    "promises": promises,
    "lifecycle": lifecycle,
    "from-a-list": from_a_list,
    "crosswalks": crosswalks,
    "serving": serving,
    "networks": networks,
    "lead-over-bcnn": lambda results: _tight(bcnn_table(gather([results]).runs)),
    "worth-of-parts": lambda results: _tight(parts_table(gather([results]).runs)),
    "small-ablation": ablation,
    "targets": targets,
    "unordered-rules": unordered_rules,
    "rule-costs": rule_costs,
    "refinement": refinement,
    "imageclef": imageclef,
    "head-costs": head_costs,
    "step-costs": step_costs,
}


def sections(results: Path) -> dict[str, str]:
    """The Markdown for each marked place in the pages."""
    return {name: section(results) for name, section in SECTIONS.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    """Rewrite the marked places, and draw the comparison with peers."""
    parser = argparse.ArgumentParser("python -m benchmarks.results", description=__doc__)
    parser.parse_args(arguments)
    texts = sections(results := ROOT / "results")
    for page in PAGES:
        fill_page(page, texts)
    means = jobs.means(jobs.read_records(results / "peers/metrics.json"))
    report.plot(means, ROOT / "docs" / "images" / "peers.png")


if __name__ == "__main__":
    run_command(main)
