"""From a file's cells to a path for each row."""

import re
import unicodedata
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from lexjax._base import listing, warn
from lexjax._io import Chunk, Hints, Table, cells
from lexjax._taxonomy import (
    Name,
    Path,
    clean_path,
    path_ends,
    show_path,
    sort_paths,
    warn_of_unsplit,
)

_FORMAT_SEP = "/"  # In the labels that a folder or an ARFF file gives.
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)")
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?", re.IGNORECASE)


def hints_of(options: Namespace, wanted: Sequence[str], labels: Sequence[str]) -> Hints:
    """What the flags say about a file. A short row may lack all `labels` but the first."""
    flags = options.format, options.encoding, options.delimiter, options.sheet, options.columns
    return Hints(*flags, not options.no_quotes, options.pad_rows, wanted, labels[1:])


def label_columns(
    table: Table, given: Sequence[str], sep: str | None
) -> tuple[list[str], str | None]:
    """The columns of labels, and the mark that splits them."""
    if table.label and [table.find(name) for name in given] in ([], [table.label]):
        return [table.label], _FORMAT_SEP
    if not given:
        raise ValueError(
            f"Name the columns of labels with --labels, coarsest first. {table.name} has "
            f"{listing(table.names, 20)}."
        )
    names = [table.find(name) for name in given]
    if len(set(names)) < len(names):
        raise ValueError("--labels names a column twice. Give one column for each level.")
    return names, sep


def read_labels(table: Table, chunk: Chunk, names: Sequence[str], sep: str | None) -> list[Path]:
    """Each row's path, from level columns or from one column of paths."""
    if sep is not None and len(names) > 1:
        raise ValueError("--sep splits one column of paths, but --labels names several columns.")
    if len(names) == 1 and cells.is_nested(chunk.cells, names[0]):
        typed = [_listed(value, sep) for value in cells.values(chunk.cells, names[0])]
    else:
        typed = list(zip(*(_names(chunk.cells, name) for name in names), strict=True))
    first_rows = dict(zip(typed[::-1], chunk.rows[::-1].tolist(), strict=True))
    tops = {str(label[0]).split(sep)[0].strip() for label in first_rows if label} if sep else set()
    paths = {}
    for label in dict.fromkeys(typed):
        row = first_rows[label]
        if sep and len(label) == 1:
            # In an ARFF label "@" always joins nodes, and in a folder's name nothing does.
            joins = "[@|;]" if names[0] != table.label else "@" if table.hierarchy else "(?!)"
            paths[label] = _one_path(str(label[0]), sep, joins, tops, bool(table.hierarchy), row)
        else:
            paths[label] = clean_path(label, None, row)
    _warn_of_doubts(table, {path: first_rows[label] for label, path in paths.items()}, sep)
    _warn_of_totals(table, chunk)
    return [paths[label] for label in typed]


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def _names(table: pa.Table, name: str) -> list[Name]:
    """A column's names. They are integers if the file stores them all as whole numbers."""
    column = cells.text(table, name).dictionary_encode()
    names: list[Any] = [_tidy(text) for text in column.dictionary.to_pylist()]
    if cells.is_number(table[name].type) and all(re.fullmatch(r"(-?\d+)?", text) for text in names):
        names = [text and int(text) for text in names]
    return [names[index] for index in column.indices.to_pylist()]


def _listed(value: Any, sep: str | None) -> tuple[Any, ...]:
    """A cell that may list the names of its path. `clean_path` refuses several paths."""
    if isinstance(value, dict):
        raise ValueError(f"A label is the object {value!r:.60}. Make it a list of names.")
    names = value if isinstance(value, list) else [value]
    if sep and len(names) > 1 and any(sep in str(name) for name in names):
        names = [str(name).split(sep) for name in names]
    if len(names) == 1 and isinstance(names[0], list):
        return _listed(names[0], sep)
    return tuple(
        _listed(name, None)
        if isinstance(name, list)
        else name
        if type(name) is int
        else _tidy(cells.spell(name))
        for name in names
    )


def _one_path(cell: str, sep: str, joins: str, tops: set[str], sure: bool, row: int) -> Path:
    """The path in a cell, which may list it with its ancestors, as in 6@6/2@6/2/0."""
    parts = [] if re.search(joins, sep) else re.split(joins, cell)
    nodes = [tuple(name.strip() for name in part.split(sep)) for part in parts]
    # Otherwise the mark is just part of a name.
    if len(nodes) > 1 and (sure or (all(node[0] in tops for node in nodes[1:]) and nodes[-1][1:])):
        ends = path_ends(sort_paths(set(nodes)))
        if len(ends) > 1:
            raise ValueError(
                f"Row {row} lies on several paths: {show_path(ends[0])} and {show_path(ends[1])}. "
                "A label here is one path; for rows on several, use lexjax.abstention in Python."
            )
        return clean_path(ends[0], None, row)
    return clean_path(cell, sep, row)


def _warn_of_doubts(table: Table, first_rows: dict[Path, int], sep: str | None) -> None:
    for path, row in first_rows.items():
        if any(_SPREADSHEET_ERROR.fullmatch(str(name)) for name in path):
            warn(
                f"{table.name}: row {row} has the label {show_path(path)}, which looks like a "
                "formula that failed. It counts as a class; empty the cell if it is not one."
            )
            break
    warn_of_unsplit(first_rows, sep)


def _warn_of_totals(table: Table, chunk: Chunk) -> None:
    if _TOTAL.fullmatch(cells.text(chunk.cells[-1:], table.names[0])[0].as_py()):
        warn(f"{table.name}: row {chunk.rows[-1]} looks like a row of totals. If so, delete it.")
