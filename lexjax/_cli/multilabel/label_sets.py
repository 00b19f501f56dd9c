"""From a file's cells to a list of nodes for each row."""

import re
from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lexjax._base import Tally, listing, say
from lexjax._graph import Graph, Node, declared_labels, is_node, label_lists
from lexjax._io import JOINING_MARKS, NEVER, Chunk, Table, cells, unwrapped_lists
from lexjax._taxonomy import warn_of_unsplit

_TRUE, _FALSE = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no", ""}


class LabelSets(NamedTuple):
    """The rows whose truth is known, their labels, and the mark that separated those."""

    chunk: Chunk
    labels: list[list[Node]]
    label_sep: str | None


def label_names(table: Table, options: Namespace) -> list[str]:
    """The columns that the flags name, with their repeats; or the one that the format marks."""
    if options.code_lengths:
        raise ValueError("With several labels a row, give the list of codes as --taxonomy.")
    if options.sep and options.sep == options.label_sep:
        raise ValueError("--sep separates names, and --label-sep labels. Give different marks.")
    names = [name for typed in options.labels or () for name in table.find_all(typed)]
    if not (names or table.label):
        raise ValueError(
            f"Name the column of labels with --labels. {table.name} has {listing(table.names, 20)}."
        )
    return list(dict.fromkeys(names)) or [str(table.label)]


def read_label_sets(
    table: Table, names: list[str], graph: Graph | None, options: Namespace
) -> LabelSets:
    """Read the whole table."""
    chunk, mark = table.whole(), options.label_sep
    if table.hierarchy and names == [table.label]:
        declared = declared_labels(table, chunk)
        known = np.array([nodes is not None for nodes in declared])
        if not known.all():
            say(f"{table.name}: left out {_tally(chunk, ~known)} whose label is ?.")
        chunk = Chunk(chunk.cells.filter(known), chunk.rows[known])
        labels = [nodes for nodes in declared if nodes is not None]
    elif (ticked := _ticked(table, chunk, names)) is not None:
        labels = label_lists(ticked, options.sep)
    else:
        sep = (table.sep if names == [table.label] else None) or options.sep
        columns = [_cells(chunk, name) for name in names]
        texts = {cell for column in columns for cell in column if isinstance(cell, str)}

        def is_whole(text: str) -> bool:
            return graph is not None and is_node(text, graph, sep)

        mark = mark or _likely_mark(table, [text for text in texts if not is_whole(text)], sep)
        parts = {text: _split(text, mark, is_whole) for text in texts}
        listed = (
            [item for cell in row for item in (parts[cell] if isinstance(cell, str) else cell)]
            for row in zip(*columns, strict=True)
        )
        labels = label_lists(listed, sep)
        if graph is None and (found := {node for row in labels for node in row}):
            warn_of_unsplit([node if isinstance(node, tuple) else (node,) for node in found], sep)
    if options.unlabelled and (empty := np.array([not row for row in labels])).any():
        meaning = "left out" if options.unlabelled == "unknown" else 'taken as "none of these"'
        say(f"{table.name}: no label in {_tally(chunk, empty)}, {meaning}.")
    return LabelSets(chunk, labels, mark)


def _tally(chunk: Chunk, marked: Any) -> Tally:
    return Tally(int(marked.sum()), chunk.rows[marked][0])


def _ticked(table: Table, chunk: Chunk, names: list[str]) -> list[list[str]] | None:
    """If the columns hold only such as 1 and 0, each is a node: each row's that are ticked."""
    if len(names) < 2 or any(cells.is_nested(chunk.cells, name) for name in names):
        return None
    columns = [
        [cell.strip().lower() for cell in cells.text(chunk.cells, n).to_pylist()] for n in names
    ]
    if not all(set(column) <= _TRUE | _FALSE for column in columns):
        return None
    say(f"{table.name}: each column of labels is a node, which holds where it is 1, true or yes.")
    rows = zip(*columns, strict=True)
    return [[name for name, cell in zip(names, row, strict=True) if cell in _TRUE] for row in rows]


def _cells(chunk: Chunk, name: str) -> list[Any]:
    """Each cell as a string that is still to be split, or as its labels."""
    if cells.is_nested(chunk.cells, name):
        values = cells.values(chunk.cells, name)
        return [cell if isinstance(cell, list | str) else [cell] for cell in values]
    texts = [text.strip() for text in cells.text(chunk.cells, name).to_pylist()]
    lists = unwrapped_lists(set(texts))
    return [lists[text] for text in texts]


def _likely_mark(table: Table, texts: list[str], sep: str | None) -> str | None:
    """The first that occurs, since a comma is the likeliest to be part of a name."""
    for mark in JOINING_MARKS:
        if mark not in (sep or "") and any(mark in text for text in texts):
            say(f"{table.name}: {mark!r} separates the labels in a cell. If not, pass --label-sep.")
            return mark
    return None


def _split(text: str, mark: str | None, is_whole: Callable[[str], bool]) -> list[str]:
    """A mark stays within a name that the graph has, or after a backslash."""
    if mark is None or mark == NEVER:
        return [text]
    parts = [p.replace(f"\\{mark}", mark) for p in re.split(rf"(?<!\\){re.escape(mark)}", text)]
    labels = []
    while parts:
        longest = (n for n in range(min(len(parts), 8), 1, -1) if is_whole(mark.join(parts[:n])))
        taken = next(longest, 1)
        labels.append(mark.join(parts[:taken]).strip())
        del parts[:taken]
    return labels
