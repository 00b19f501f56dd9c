"""`lexjax fit`: a model file from labelled rows."""

from __future__ import annotations

import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lexjax._base import count, say
from lexjax._cli import baseline
from lexjax._cli.answers import Answers
from lexjax._cli.inputs import Labelled, probabilities, read_labelled
from lexjax._cli.outputs import check_names, check_outputs
from lexjax._cli.training_set import TrainingSet, read_training_set
from lexjax._estimator.classifier import LexClassifier
from lexjax._report import Scores, write_report
from lexjax.training._cache import enable_compilation_cache

_LISTED = 6


def run(options: Namespace) -> None:
    """Train, save, and print the held-out figures."""
    start = time.monotonic()
    check_names(options.output, options.report)
    check_outputs(
        [options.output, options.report], [options.file, options.validation, options.taxonomy]
    )
    data = read_training_set(options)
    _describe(data)
    validation = None
    if options.validation:
        # It has the columns of training, under their own names.
        same = Namespace(**{**vars(options), "features": None})
        known = data.taxonomy.leaves if data.taxonomy else data.paths.unique()
        validation = read_labelled(options.validation, data.layout, known, same)

    enable_compilation_cache()
    model = LexClassifier(
        taxonomy=data.taxonomy,
        sep=options.sep,
        short_labels=options.short_labels,
        column_kinds=dict(data.layout.kinds),
        encoder=options.encoder,
        image_size=options.image_size,
        epochs=options.epochs or "auto",
        random_state=options.seed,
        verbose=True,
    )
    model.fit(data.x, data.paths, data.weights, groups=data.groups, validation=validation)
    model.set_params(verbose=False)
    model._notes |= {
        "labels": list(data.layout.labels),
        "sep": data.layout.sep,
        "units": data.layout.units,
    }
    held = np.isin(np.arange(len(data.x)), model._held_out_rows)
    weights = None if data.weights is None else data.weights[~held]
    baseline.attach(model, data.x[~held], data.paths[~held], weights)
    model.save(options.output)
    sizes = " / ".join(f"{size:,}" for size in model.taxonomy_.sizes)
    say(f"Wrote {options.output} in {time.monotonic() - start:.0f} s. Classes by level: {sizes}.\n")

    if model.held_out_ is None:
        lacking = "figures or report" if options.report else "figures"
        say(f"With too few rows to hold any out, there are no {lacking}.")
        say("The probabilities are not calibrated, and will be too sure.")
        say("For --max-error, first run `lexjax calibrate` on other labelled rows.")
        return
    scores = _scores(model, data, validation, options)
    if options.report:
        write_report(scores, options.report, options.output)
        say(f"Wrote {options.report}.")
    print(scores, flush=True)
    say(
        f"\n--max-error rests on these {'validation' if validation else 'held-out training'} rows, "
        "so new data that differs from them can exceed it.\nLabel some new rows, and run: "
        f"lexjax calibrate {options.output} recent.csv -o calibrated.safetensors"
    )


def _scores(
    model: LexClassifier, data: TrainingSet, validation: Labelled | None, options: Namespace
) -> Scores:
    if validation:
        answers = Answers.of(probabilities(model, validation.x), model.taxonomy_)
        return Scores(model, *validation, answers, f"rows of {Path(options.validation).name}")
    # The saved model has since trained on these rows, so its own answers would flatter it.
    answers, rows = Answers.of([model._held_out_proba], model.taxonomy_), model._held_out_rows
    source = f"held-out rows of {Path(data.name).name}"
    return Scores(model, data.x.iloc[rows], data.paths.iloc[rows], answers, source)


def _describe(data: TrainingSet) -> None:
    """Say how each column was understood."""
    groups: dict[str, list[Any]] = {}
    for name, role in data.roles.items():
        groups.setdefault(role, []).append(name)
    say(f"{data.name}: {count(len(data.x), 'row')}")
    lines = [
        (_shortened(names), f"{role} ({len(names):,} columns)")
        if len(names) > _LISTED
        else (", ".join(names), role)
        for role, names in groups.items()
    ]
    width = min(max(len(names) for names, _ in lines), 40)
    for names, role in lines:
        say(f"  {names:{width}}  {role}")


def _shortened(names: Sequence[str]) -> str:
    return f"{names[0]}, {names[1]}, ..., {names[-1]}"
