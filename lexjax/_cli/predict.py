"""`lexjax predict`: the input's rows, each with its answer, a chunk at a time."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tqdm import tqdm

from lexjax._base import atomic_path, count, say
from lexjax._cli.answers import Answers, level_names
from lexjax._cli.inputs import Layout, Rows, hints_of, load_model, probabilities, wanted_columns
from lexjax._cli.outputs import check_outputs, check_standard_output
from lexjax._io import Table, open_table, writers
from lexjax._taxonomy import Taxonomy

_DIGITS = 6


def run(options: Namespace) -> None:
    """Write the answers."""
    output = None if options.output == "-" else options.output
    check_outputs([output], [options.model, options.file])
    check_standard_output(options.file)
    format = "csv" if output is None else writers.format_of(output)
    model = load_model(options)
    layout, threshold = Layout.of(model), model._threshold(options.max_error)
    hints = hints_of(options, wanted_columns(layout, options), ["", *layout.labels])
    with open_table(options.file, hints) as table, ExitStack() as stack:
        if format == "xlsx":
            writers.check_sheet_rows(table.rows or 0)
        rows = Rows(table, layout, options)
        columns = _AnswerColumns(model.taxonomy_, layout, threshold, options.top or 0)
        added = _new_names(columns.names, table)
        if "image" not in layout.kinds.values():
            model.set_params(verbose=False)
        # On a terminal a bar would break up the answers.
        hidden = (output is None and sys.stdout.isatty()) or model.verbose or None
        progress = stack.enter_context(
            tqdm(total=table.rows, unit=" rows", disable=hidden, leave=False, delay=1)
        )

        def answered() -> Iterator[pa.Table]:
            for chunk in table.chunks:
                pieces = [columns(p) for p in probabilities(model, rows(chunk))] or [columns.none()]
                cells = chunk.cells
                for name, column in zip(added, pa.concat_tables(pieces).columns, strict=True):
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
    """Turns probabilities into the columns that are added to a table, and counts the rows."""

    def __init__(self, tax: Taxonomy, layout: Layout, threshold: float, top: int) -> None:
        self._tax, self._threshold, self._top = tax, threshold, min(top, len(tax.leaves))
        self.rows = self.stopped = self.unreadable = 0
        self.names = ["predicted_path"]
        for level in level_names(list(layout.labels), tax.depth):
            self.names += [
                f"predicted_{level}" if level != "path" else "predicted_name",
                f"{level}_probability",
            ]
        for rank in range(1, self._top + 1):
            self.names += [f"top_{rank}_path", f"top_{rank}_probability"]
        sep = layout.sep or " > "
        joined = [sep.join(map(str, path)) for level in tax.levels for path in level]
        self._paths = pa.array(joined, pa.large_string())
        self._starts = np.cumsum([0, *tax.sizes[:-1]])
        self._names = [_name_array(level, depth) for depth, level in enumerate(tax.levels, 1)]

    def __call__(self, p: NDArray[Any]) -> pa.Table:
        answers = Answers.of([p] if len(p) else [], self._tax)
        guess, unreadable = answers.guess(self._threshold), answers.unreadable
        depth = (guess >= 0).sum(axis=1)
        last = self._starts[depth - 1] + guess[np.arange(len(p)), depth - 1]
        columns = [self._paths.take(pa.array(last, mask=depth == 0))]
        for names, said, confidence in zip(self._names, guess.T, answers.confidence.T, strict=True):
            name = names.take(pa.array(said, mask=said < 0))
            columns += [name, _shares(confidence, np.asarray(name.is_null()))]
        if self._top:
            leaves = np.argsort(-p, axis=1, kind="stable")[:, : self._top]
            for leaf, chance in zip(leaves.T, np.take_along_axis(p, leaves, 1).T, strict=True):
                path = self._paths.take(pa.array(self._starts[-1] + leaf, mask=unreadable))
                columns += [path, _shares(chance, unreadable)]
        self.rows += len(p)
        self.unreadable += int(unreadable.sum())
        self.stopped += int(((depth < self._tax.depth) & ~unreadable).sum())
        return pa.table(columns, self.names)

    def none(self) -> pa.Table:
        """The columns with no rows."""
        return self(np.empty((0, len(self._tax.leaves)), np.float32))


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
