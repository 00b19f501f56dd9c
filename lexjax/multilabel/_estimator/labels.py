"""What users pass as `y`, as targets on a graph."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._base import Option, Tally, check_limit, listing, warn
from lexjax._features import is_named
from lexjax._graph import (
    Graph,
    Node,
    deepest,
    encode,
    is_node,
    label_lists,
    names_of,
    show_node,
    with_ancestors,
)
from lexjax._taxonomy import Taxonomy
from lexjax.multilabel._checks import UNKNOWN, by_node, checked_targets

Unlabelled = Literal["none", "unknown"]

MAX_CELLS = 2**31


def targets_of(
    y: Any,
    graph: Graph | None,
    sep: str | None,
    unlabelled: Unlabelled | None,
    rows: Sequence[int],
    strict: bool,
) -> tuple[NDArray[np.int8], Graph]:
    """1, 0 or `UNKNOWN` for each row and node; and the graph, which by default the labels make."""
    if y is None:
        raise ValueError("MultiLabelClassifier requires y to be passed, but the target y is None.")
    if _has_named_marks(y):
        y, graph = _by_name(y, graph, sep)
    if (marks := _as_marks(y, graph)) is not None:
        graph = graph or Graph.from_edges([], nodes=range(marks.shape[1]))
        _check_rows(marks.shape[0], rows, graph)
        targets = _closed(marks, graph)
        empty = np.flatnonzero(~targets.any(axis=1))
    else:
        lists = label_lists(y, sep)
        graph = graph or _graph_of(lists)
        _check_rows(len(lists), rows, graph)
        empty = np.flatnonzero([not nodes for nodes in lists])
        lists = lists if strict else _within(lists, graph, rows)
        targets = encode(lists, graph, rows).view(np.int8)

    if unlabelled == "unknown":
        targets[empty] = UNKNOWN
    elif unlabelled is None and len(empty):
        warn(
            f"There is no label in {Tally(len(empty), rows[empty[0]])}, which is taken to mean "
            '"none of these". If nobody has labelled such rows, pass ',
            Option("unlabelled", "unknown"),
            ".",
        )
    return targets, graph


def _has_named_marks(y: Any) -> bool:
    if not hasattr(y, "columns") or not is_named(y.columns):
        return False
    return all(value in (1, 0, UNKNOWN) for value in pd.Series(np.ravel(y)).dropna().unique())


def _by_name(y: Any, graph: Graph | None, sep: str | None) -> tuple[NDArray[np.float32], Graph]:
    """The columns in the graph's order. A node without one holds only above a true node."""
    names = label_lists([[name] for name in y.columns], sep)
    graph = graph or _graph_of(names)
    try:
        columns = deepest(encode(names, graph), graph).argmax(axis=1)
    except ValueError as error:
        reason = str(error).partition(" has the label ")[2]
        raise ValueError(f"`y` has a column {reason}") from None
    marks = np.zeros((len(y), len(graph.nodes)), np.float32)
    marks[:, columns] = np.where(pd.isna(cells := np.asarray(y)), np.nan, cells)
    return marks, graph


def _as_marks(y: Any, graph: Graph | None) -> Any:
    """`y` if it has a column for each node, and None if it lists nodes."""
    if sparse.issparse(y):
        return y
    try:
        table = np.asarray(y)
    except ValueError:  # Ragged.
        return None
    if table.ndim != 2 or table.dtype.kind not in "biuf" or not table.size:
        return None
    if graph is None:
        is_binary = np.isin(np.nan_to_num(table), (UNKNOWN, 0, 1)).all()
        return table if is_binary and hasattr(y, "shape") else None
    names_numbers = any(isinstance(node, int) for node in graph.nodes) or graph.ids
    is_table = table.shape[1] == len(graph.nodes) or table.dtype == bool
    return table if is_table or (hasattr(y, "shape") and not names_numbers) else None


def _closed(marks: Any, graph: Graph) -> NDArray[np.int8]:
    marks = by_node("targets", marks.toarray() if sparse.issparse(marks) else marks, graph)
    marks = np.nan_to_num(marks, nan=UNKNOWN)
    targets = np.asarray(checked_targets(marks, graph, marks.shape))
    return np.where(with_ancestors(targets > 0, graph), np.int8(1), targets)


def _within(lists: list[list[Node]], graph: Graph, rows: Sequence[int]) -> list[list[Node]]:
    """The labels that the graph has, and of other paths as much as it has."""
    lacked: dict[Node, Sequence[Node]] = {}
    for label in dict.fromkeys(label for nodes in lists for label in nodes):
        if not is_node(label, graph):
            starts = (names_of(label)[:end] for end in range(len(names_of(label)) - 1, 0, -1))
            lacked[label] = [start for start in starts if is_node(start, graph)][:1]
    found = [row for row, nodes in zip(rows, lists, strict=True) if lacked.keys() & nodes]
    if len(found) == len(lists) and not any(
        label not in lacked or lacked[label] for nodes in lists for label in nodes
    ):
        return lists  # None fits, so they are misread, which `encode` explains.
    if found:
        warn(
            f"In {Tally(len(found), found[0])} there are labels that the model lacks: "
            f"{listing(list(map(show_node, lacked)), 3)}. They are left out, so they do not count "
            "as missed."
        )
    return [[node for label in nodes for node in lacked.get(label, [label])] for nodes in lists]


def _graph_of(lists: list[list[Node]]) -> Graph:
    nodes = dict.fromkeys(node for row in lists for node in row)
    if not nodes:
        raise ValueError("No row has a label. Pass some that do.")
    if any(isinstance(node, tuple) for node in nodes):
        return Graph.from_taxonomy(Taxonomy.from_paths(list(nodes)))
    return Graph.from_edges([], nodes=nodes)


def _check_rows(labelled: int, rows: Sequence[int], graph: Graph) -> None:
    if labelled != len(rows):
        raise ValueError(f"`X` has {len(rows):,} rows, but `y` has {labelled:,}. Pass as many.")
    fix = "Use fewer rows, or only the part of the graph that the labels use."
    check_limit(labelled * len(graph.nodes), MAX_CELLS, "The labels have", "rows × nodes", fix)
