"""`lexjax evaluate`: how well a model answers labelled rows."""

import json
from argparse import Namespace
from pathlib import Path

from lexjax._base import count, say
from lexjax._cli.inputs import Layout, load_model, read_labelled
from lexjax._cli.outputs import check_names, check_outputs
from lexjax._estimator import record_of
from lexjax._report import Scores, write_report


def run(options: Namespace) -> None:
    """Print the figures, and perhaps write the report."""
    check_names(report=options.report)
    check_outputs([options.report], [options.model, options.file])
    model = load_model(options)
    fitted = record_of(model)
    fitted.calibration.threshold(options.max_error)  # With too few rows, fail before the work.
    x, paths = read_labelled(options.file, Layout.of(model), fitted.tax.leaves, options)
    answers = fitted.answer(x, baseline=bool(options.report or not options.json))
    source = f"rows of {'standard input' if options.file == '-' else Path(options.file).name}"
    scores = Scores(fitted, x, paths, answers, source, options.max_error)
    if unreadable := int(answers.unreadable.sum()):
        say(f"No readable picture in {count(unreadable, 'row')}: counted as not answered.")
    if options.report:
        write_report(scores, options.report, options.model)
        say(f"Wrote {options.report}.")
    print(json.dumps(scores.figures) if options.json else scores)
