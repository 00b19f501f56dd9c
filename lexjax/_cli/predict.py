"""`lexjax predict`: the input's rows, each with its answer, a chunk at a time."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from tqdm import tqdm

from lexjax._base import atomic_path, count, say
from lexjax._cli.inputs import Layout, frame_reader, load_model, wanted_columns
from lexjax._cli.labels import hints_of
from lexjax._cli.outputs import check_outputs, check_standard_output
from lexjax._estimator import Fitted, record_of
from lexjax._io import Table, open_table, writers

_DIGITS = 6


def run(options: Namespace) -> None:
    """Write the answers."""
    output = None if options.output == "-" else options.output
    check_outputs([output], [options.model, options.file])
    check_standard_output(options.file)
    format = "csv" if output is None else writers.format_of(output)
    model = load_model(options)
    layout = Layout.of(model)
    # Only pictures are slow enough for their encoder to show a bar of its own.
    model.verbose &= "image" in layout.kinds.values()
    columns = _AnswerColumns(record_of(model), layout, options.max_error, options.top or 0)
    hints = hints_of(options, wanted_columns(layout, options), ["", *layout.origin.labels])
    with open_table(options.file, hints) as table, ExitStack() as stack:
        if format == "xlsx":
            writers.check_sheet_rows(table.rows or 0)
        read = frame_reader(table, layout, layout.origin.labels, options)
        added = _new_names(columns.names, table)
        # On a terminal a bar would break up the answers.
        hidden = (output is None and sys.stdout.isatty()) or model.verbose or None
        progress = stack.enter_context(
            tqdm(total=table.rows, unit=" rows", disable=hidden, leave=False, delay=1)
        )

        def answered() -> Iterator[pa.Table]:
            for chunk in table.chunks:
                cells = chunk.cells
                for name, column in zip(added, columns(read(chunk)), strict=True):
                    cells = cells.append_column(name, column)
                progress.update(len(cells))
                yield cells

        file = (
            stack.enter_context(stack.enter_context(atomic_path(output)).open("wb"))
            if output
            else sys.stdout.buffer
        )
        zipped = (output or "").lower().endswith(".gz")
        writers.write(file, format, [*table.header, *added], answered(), zipped=zipped)
    done = count(columns.rows - columns.unreadable, "row")
    say(f"Answered {done} in {output}." if output else f"Answered {done}.")
    if options.max_error:
        say(f"To keep within --max-error, {count(columns.stopped, 'answer')} stopped early.")
    if columns.unreadable:
        say(f"Left {count(columns.unreadable, 'row')} with no readable picture unanswered.")


class _AnswerColumns:
    """Answers rows with the columns that are added to them, and counts them."""

    def __init__(self, fitted: Fitted, layout: Layout, max_error: float | None, top: int) -> None:
        tax = fitted.tax
        self._fitted, self._threshold = fitted, fitted.calibration.threshold(max_error)
        self._top = min(top, len(tax.leaves))
        self.rows = self.stopped = self.unreadable = 0
        self.names = ["predicted_path"]
        for level in fitted.level_names:
            self.names += [
                f"predicted_{level}" if level != "path" else "predicted_name",
                f"{level}_probability",
            ]
        for rank in range(1, self._top + 1):
            self.names += [f"top_{rank}_path", f"top_{rank}_probability"]
        sep = layout.origin.sep or " > "
        joined = [sep.join(map(str, path)) for level in tax.levels for path in level]
        self._paths = pa.array(joined, pa.large_string())
        self._starts = np.cumsum([0, *tax.sizes[:-1]])
        self._names = [_name_array(level, depth) for depth, level in enumerate(tax.levels, 1)]

    def __call__(self, x: pd.DataFrame) -> list[pa.Array]:
        answers = self._fitted.answer(x, top=self._top or 1)
        guess, unreadable = answers.guess(self._threshold), answers.unreadable
        depth = (guess >= 0).sum(axis=1)
        last = self._starts[depth - 1] + guess[np.arange(len(x)), depth - 1]
        columns = [self._paths.take(pa.array(last, mask=depth == 0))]
        for names, said, confidence in zip(self._names, guess.T, answers.confidence.T, strict=True):
            name = names.take(pa.array(said, mask=said < 0))
            columns += [name, _shares(confidence, np.asarray(name.is_null()))]
        for rank in range(self._top):
            leaves = pa.array(self._starts[-1] + answers.top[:, rank], mask=unreadable)
            columns += [self._paths.take(leaves), _shares(answers.chances[:, rank], unreadable)]
        self.rows += len(x)
        self.unreadable += int(unreadable.sum())
        self.stopped += int(((depth < guess.shape[1]) & ~unreadable).sum())
        return columns


def _name_array(level: tuple[Any, ...], depth: int) -> pa.Array:
    """A level's names, as integers if all are. A shallow leaf has none."""
    names = [path[-1] if len(path) == depth else None for path in level]
    if all(name is None or (isinstance(name, int) and abs(name) < 2**63) for name in names):
        return pa.array(names, pa.int64())
    return pa.array([None if name is None else str(name) for name in names], pa.large_string())


def _shares(values: NDArray[Any], missing: NDArray[np.bool_]) -> pa.Array:
    return pa.array(values.astype(float).clip(0, 1).round(_DIGITS), mask=missing)


def _new_names(names: list[str], table: Table) -> list[str]:
    """`names`, all with a suffix if the table has any of them, as an earlier answer does."""
    suffix, copy = "", 1
    while any(table.has(name + suffix) for name in names):
        suffix = f"_{(copy := copy + 1)}"
    if suffix:
        say(f"{table.name} has columns of answers already, so the new ones end in {suffix}.")
    return [name + suffix for name in names]
