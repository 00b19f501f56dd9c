"""The graph that a hierarchical ARFF file declares, and its rows' labels."""

from collections.abc import Sequence
from typing import Any

from lexjax._graph.graph import Graph
from lexjax._graph.order import Node
from lexjax._io import Chunk, Table
from lexjax._taxonomy import Taxonomy


def declared_graph(table: Table) -> Graph:
    """The graph of a table that has a `hierarchy`. A tree's nodes are paths, and else names."""
    try:
        return graph_of(table.hierarchy, table.edges)
    except ValueError as error:
        raise ValueError(f"{table.name}: {error}") from None


def declared_labels(table: Table, chunk: Chunk) -> list[list[Node] | None]:
    """Each row's nodes of `declared_graph`, or None where its label is unknown."""

    def nodes(cell: str) -> list[Node]:
        names = filter(None, cell.split("@"))
        return [name if table.edges else tuple(name.split("/")) for name in names]

    return [None if cell is None else nodes(cell) for cell in chunk.cells[table.label].to_pylist()]


def graph_of(hierarchy: Sequence[Any], edges: Sequence[tuple[str, str]]) -> Graph:
    """The graph of a hierarchy as `Table` holds it."""
    if not edges:
        return Graph.from_taxonomy(Taxonomy.from_paths(hierarchy))
    names = {name for (name,) in hierarchy}
    return Graph([edge for edge in edges if edge[0] in names], nodes=names)
