"""Teach a trained model new classes without its old rows, and see what it forgets."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from experiments._priority import refinement_cases as cases
from experiments._priority.refinement_methods import (
    BOTH,
    DISTILLED,
    LOGITS,
    PROTECTED,
    TUNED,
    Refinement,
)
from experiments._priority.refinement_report import plot, table
from experiments._runs import command
from experiments._runs.markdown import fill_page


class Plan(NamedTuple):
    """A case, the settings to try on it, and the steps and rounds for timing them."""

    title: str
    load: Callable[[Path, bool, int], cases.Case]
    weights: tuple[float, ...]
    tolerances: tuple[float, ...]
    beside_distillation: tuple[float, ...]
    timing: tuple[int, int]

    def methods(self) -> list[tuple[str, float]]:
        """Each method, with its weight or its tolerance."""
        swept = {PROTECTED: self.tolerances, DISTILLED: self.weights}
        swept |= {BOTH: self.beside_distillation, TUNED: (0,), LOGITS: (0,)}
        return [(method, setting) for method, settings in swept.items() for setting in settings]


PLANS = {
    "imageclef": Plan(
        "ImageCLEF A, perceptron",
        cases.imageclef,
        weights=(0.1, 1, 10),
        tolerances=(0.04, 0.08, 0.16),
        beside_distillation=(0.08, 0.16),
        timing=(600, 9),
    ),
    "cifar10": Plan(
        "CIFAR-10, convolutional network", cases.cifar, (1,), (0.08, 0.16), (), timing=(50, 9)
    ),
    "text": Plan("CLINC150 then WordNet, MiniLM", cases.text, (1,), (0.08,), (), timing=(10, 7)),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this part's flags."""
    add = parser.add_argument
    add("case", choices=PLANS)
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source(
        "--data-dir",
        type=command.user_path,
        metavar="DIR",
        help="ImageCLEF's files, CIFAR-10's, or for text the folder with clinc150/ and wordnet/",
    )
    source("--redraw", action="store_true", help="only show the record that is in --out")
    add("--validate", action="store_true", help="score validation rows, to choose settings on")


def run(flags: argparse.Namespace) -> None:
    """Run a case, print its table, and plot it beside the others whose records are in `--out`."""
    stem = "refinement" + "-validation" * flags.validate
    files = {case: flags.out / f"{stem}-{case}.json" for case in PLANS}
    if not flags.redraw:
        _measure(PLANS[flags.case], flags, files[flags.case])
    shown = [case for case, file in files.items() if file.exists() or case == flags.case]
    records = {case: json.loads(files[case].read_bytes()) for case in shown}
    print(text := table(records[flags.case]))
    command.write_file(flags.out / f"{stem}.png", plot(list(records.values())).savefig)
    if flags.page:
        fill_page(flags.page, {files[flags.case].stem: text})


def _measure(plan: Plan, flags: argparse.Namespace, file: Path) -> None:
    record: dict[str, Any] = {"title": plan.title, **command.environment(), "runs": []}
    refinement = None
    for seed in range(flags.seeds):
        case = plan.load(flags.data_dir, flags.validate, seed)
        if refinement is None or refinement.case is not case:
            refinement = Refinement(case, seed)
        if seed == 0:
            record["schedule"] = case.schedule._asdict()
            record["scored"] = {"old": len(case.old_scored.y), "new": len(case.new_scored.y)}
            record["sizes"] = refinement.sizes()
            record["step_costs"] = refinement.step_costs(*plan.timing)
        for scores in refinement.runs(plan.methods(), seed):
            record["runs"].append({"seed": seed, **scores})
            print(*(f"{name} {value}" for name, value in record["runs"][-1].items()), sep=", ")
        command.write_json(file, record)
