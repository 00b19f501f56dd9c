"""`lexjax fit`: a model file from labelled rows."""

import time
from argparse import Namespace
from pathlib import Path

from lexjax._base import count, say
from lexjax._cli.inputs import Labelled, read_labelled
from lexjax._cli.outputs import check_names, check_outputs
from lexjax._cli.training_set import TrainingSet, read_training_set
from lexjax._estimator import Fitted, LexClassifier, note_origin, record_of
from lexjax._report import Scores, write_report
from lexjax.training import enable_compilation_cache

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
    validation = _validation_rows(data, options) if options.validation else None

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
        baseline=True,
        verbose=True,
    )
    model.fit(*data.rows, data.weights, groups=data.groups, validation=validation)
    note_origin(model, data.layout.origin)
    model.save(options.output)
    sizes = " / ".join(f"{size:,}" for size in model.taxonomy_.sizes)
    say(f"Wrote {options.output} in {time.monotonic() - start:.0f} s. Classes by level: {sizes}.\n")

    if validation:
        source = f"rows of {Path(options.validation).name}"
    else:
        source = f"held-out rows of {Path(data.name).name}"
    _show_figures(record_of(model), validation or data.rows, source, options)


def _validation_rows(data: TrainingSet, options: Namespace) -> Labelled:
    # They have the columns of training, under their own names.
    same = Namespace(**{**vars(options), "features": None})
    known = data.taxonomy.leaves if data.taxonomy else data.rows.paths.unique()
    return read_labelled(options.validation, data.layout, known, same)


def _show_figures(fitted: Fitted, labelled: Labelled, source: str, options: Namespace) -> None:
    if fitted.held_out is None:
        lacking = "figures or report" if options.report else "figures"
        say(f"With too few rows to hold any out, there are no {lacking}.")
        say("The probabilities are not calibrated, and will be too sure.")
        say("For --max-error, first run `lexjax calibrate` on other labelled rows.")
        return
    rows, answers = fitted.held_out
    scores = Scores(fitted, labelled.x.iloc[rows], labelled.paths.iloc[rows], answers, source)
    if options.report:
        write_report(scores, options.report, options.output)
        say(f"Wrote {options.report}.")
    print(scores, flush=True)
    basis = "validation" if options.validation else "held-out training"
    say(
        f"\n--max-error rests on these {basis} rows, so new data that differs from them can exceed "
        "it.\nLabel some new rows, and run: "
        f"lexjax calibrate {options.output} recent.csv -o calibrated.safetensors"
    )


def _describe(data: TrainingSet) -> None:
    """Say how each column was understood."""
    groups: dict[str, list[str]] = {}
    for name, role in data.roles.items():
        groups.setdefault(role, []).append(name)
    say(f"{data.name}: {count(len(data.rows.x), 'row')}")
    lines = [
        (f"{names[0]}, {names[1]}, ..., {names[-1]}", f"{role} ({len(names):,} columns)")
        if len(names) > _LISTED
        else (", ".join(names), role)
        for role, names in groups.items()
    ]
    width = min(max(len(names) for names, _ in lines), 40)
    for names, role in lines:
        say(f"  {names:{width}}  {role}")
