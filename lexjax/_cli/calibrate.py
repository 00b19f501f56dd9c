"""`lexjax calibrate`: a copy of a model whose --max-error rests on the given rows."""

from argparse import Namespace

from lexjax._base import count, say
from lexjax._cli.inputs import Layout, load_model, read_labelled
from lexjax._cli.outputs import check_names, check_outputs
from lexjax._estimator import record_of


def run(options: Namespace) -> None:
    """Calibrate and save. The output may be the model itself, which is replaced at the end."""
    check_names(model=options.output)
    check_outputs([options.output], [options.file])
    model = load_model(options)
    x, paths = read_labelled(options.file, Layout.of(model), model.taxonomy_.leaves, options)
    model.calibrate(x, paths)
    model.save(options.output)
    rows = record_of(model).calibration.rows
    say(
        f"Wrote {options.output}, calibrated on {count(rows, 'row')}. For new rows like them, "
        f"--max-error holds on average, down to {max(1 / (rows + 1), 1e-6):.2g}."
    )
