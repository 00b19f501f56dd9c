"""The commands for a model of one path a row.

Those that only ask a model use its record, since `LexClassifier` waits for scikit-learn to load.
"""

import dataclasses
import json
import sys
import time
from argparse import Namespace
from collections.abc import Collection, Iterator

import pyarrow as pa
import wrapt
from tqdm import tqdm

from lexjax._base import count, enable_compilation_cache, say, warn
from lexjax._cli.answer_columns import REASONS, AnswerColumns, new_names, unfamiliarity
from lexjax._cli.inputs import (
    Layout,
    groups_of,
    read_labelled,
    read_with_cells,
    rows_of,
    say_unseen,
)
from lexjax._cli.outcome import Outcome
from lexjax._cli.outputs import answers_output, check_names, check_outputs, sole_writer, write_table
from lexjax._cli.training_set import read_training_set
from lexjax._estimator import Fitted, Promises, model_file
from lexjax._features import EncoderOptions
from lexjax._io import open_table, writers
from lexjax._report import Scores

_NO_FIGURES = """With too few rows to hold any out, there are no {}.
The probabilities are not calibrated, and will be too sure.
For --max-error, first run `lexjax calibrate` on other labelled rows."""
_CALIBRATE_NEXT = """
--max-error holds for new rows from the same source as these {} rows.
For another source, label some of its rows and run:
lexjax calibrate {} recent.csv -o calibrated.safetensors"""


def fit(options: Namespace) -> None:
    """Train, save, and print the held-out figures."""
    from lexjax._estimator import LexClassifier, note_origin, record_of

    start, inputs = time.monotonic(), [options.file, options.validation, options.taxonomy]
    check_names(options.output, options.report)
    check_outputs([options.output, options.report], inputs)
    say(f"Reading the {rows_of(options.file)}.")
    data = read_training_set(options)
    keep_compiled_code()
    model = LexClassifier(
        **data.settings(options),
        time_limit=options.time_limit and max(start + options.time_limit - time.monotonic(), 1e-3),
        class_weight=options.class_weight,
        baseline=True,
    )
    model.fit(*data.rows, data.weights, groups=data.groups, validation=data.validation)
    note_origin(model, data.layout.origin)
    model.save(options.output)
    sizes = " / ".join(f"{size:,}" for size in model.taxonomy_.sizes)
    say(f"Wrote {options.output} in {time.monotonic() - start:.0f} s. Classes by level: {sizes}.\n")

    if (fitted := record_of(model)).held_out is None:
        say(_NO_FIGURES.format("figures or report" if options.report else "figures"))
        return
    (rows, answers), (x, paths) = fitted.held_out, data.validation or data.rows
    source = rows_of(options.validation) if data.validation else f"held-out {rows_of(options.file)}"
    scores = Scores(fitted, x.iloc[rows], paths.iloc[rows], answers, source)
    _report(scores, options.report, options.output)
    print(scores, flush=True)
    basis = "validation" if data.validation else "held-out training"
    say(_CALIBRATE_NEXT.format(basis, options.output))


@sole_writer
def calibrate(options: Namespace) -> None:
    """Calibrate and save. The output may be the model itself, which is replaced at the end."""
    from lexjax._estimator import LexClassifier, record_of

    model = LexClassifier.load(options.model)
    model.set_params(encoder=options.encoder or model.encoder, verbose=sys.stderr.isatty())
    if (fitted := record_of(model)).encoder.pretrained:
        keep_compiled_code()
    layout = Layout.of(fitted, model.sep)
    rows, table, chunk = read_with_cells(options.file, layout, fitted.tax, options)
    model.calibrate(*rows, groups=groups_of(table, chunk, options)).save(options.output)
    calibration = record_of(model).calibration
    least = max(calibration.trial_rows / (calibration.rows + calibration.trial_rows), 1e-6)
    say(
        f"Wrote {options.output}, calibrated on {count(calibration.rows, 'row')}. For new rows "
        f"like them, --max-error holds on average, down to {least:.2g}."
    )


def evaluate(options: Namespace) -> None:
    """Print the figures, and perhaps write the report."""
    check_names(report=options.report)
    check_outputs([options.report], [options.model, options.file])
    fitted, layout = _load(options)
    promises = _promises(options)
    fitted.calibration.limits(promises, fitted.tax)  # With too few rows, fail before the work.
    x, paths = read_labelled(options.file, layout, fitted.tax, options)
    answers, _, doubt = fitted.examine(x, baseline=bool(options.report or not options.json))
    if doubt:
        warn(doubt, " Use rows that it has never seen.")
    scores = Scores(fitted, x, paths, answers, rows_of(options.file), promises, doubt)
    say_unseen(fitted.encoder.count_unseen(answers.unseen))
    _report(scores, options.report, options.model)
    print(
        json.dumps(scores.figures)
        if options.json
        else "\n".join([str(scores), *scores.automated_lines])
    )


def predict(options: Namespace) -> None:
    """Write the input's rows, each with its answer, a chunk at a time."""
    output, format = answers_output(options)
    # Only pictures are slow enough for their encoder to show a bar of its own.
    fitted, layout = _load(options, with_bars={"image"})
    labels, promises = layout.origin.labels, _promises(options)
    limits = fitted.calibration.limits(promises, fitted.tax)
    outcome = Outcome(fitted, promises, limits)
    top = min(options.top or 0, len(fitted.tax.leaves))
    columns = AnswerColumns(fitted.tax, layout.origin.sep or " > ", top)
    extras = ["unfamiliarity"] * bool(options.unfamiliar) + [*REASONS] * bool(options.explain)

    def answered() -> Iterator[pa.Table]:
        for chunk in table.chunks:
            answers, cells = fitted.answer(x := read(chunk), top=top or 1), chunk.cells
            guess = answers.guess(*limits)
            own = columns.cells(answers, guess)
            if options.unfamiliar:
                own.append(unfamiliarity(fitted, answers))
            if options.explain:
                own += columns.reasons(fitted, x)
            for name, column in zip(added, own, strict=True):
                cells = cells.append_column(name, column)
            outcome.add(answers, guess)
            bar.update(len(cells))
            yield cells

    with open_table(options.file, layout.hints(options, ["", *labels])) as table:
        if format == "xlsx":
            writers.check_sheet_rows(table.rows or 0)
        read = layout.reader(table, labels, options)
        added = new_names([*columns.names(fitted.level_names), *extras], table)
        # On a terminal a bar would break up the answers.
        hidden = (output is None and sys.stdout.isatty()) or fitted.encoder.options.verbose or None
        with tqdm(total=table.rows, unit=" rows", disable=hidden, leave=False, delay=1) as bar:
            write_table(output, format, [*table.header, *added], answered())
    outcome.say(output)


def _promises(options: Namespace) -> Promises:
    return Promises(options.max_error, options.min_precision, options.unfamiliar)


def _load(
    options: Namespace, with_bars: Collection[str] = ("text", "image")
) -> tuple[Fitted, Layout]:
    settings, fitted = model_file.load(options.model)
    if pretrained := fitted.encoder.pretrained:
        keep_compiled_code()
    verbose = sys.stderr.isatty() and any(kind in with_bars for kind in pretrained)
    asked = EncoderOptions(options.encoder or settings["encoder"], settings["image_size"], verbose)
    encoder = dataclasses.replace(fitted.encoder, options=asked)
    return dataclasses.replace(fitted, encoder=encoder), Layout.of(fitted, settings["sep"])


def keep_compiled_code() -> None:
    """Once JAX is loaded, if it ever is. Until then, other work need not wait for it."""
    wrapt.register_post_import_hook(lambda _: enable_compilation_cache(), "jax")


def _report(scores: Scores, file: str | None, model_file: str) -> None:
    for note in scores.unanswered_notes:
        say(note)
    if file:
        from lexjax._report import write_report  # It loads Jinja.

        write_report(scores, file, model_file)
        say(f"Wrote {file}.")
