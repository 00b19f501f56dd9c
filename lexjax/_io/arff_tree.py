"""The hierarchical attribute of an ARFF file, as the Clus system defines it.

The header lists the tree as paths, `a,a/b,a/b/c`, or as edges, `root/a,a/b,b/c`. A row's label is
nodes joined by "@", each a path in the first form and a bare name in the second. Only edges can
give a node several parents.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from lexjax._base import check_depth, nearest
from lexjax._io.links import linked_paths

Path = tuple[str, ...]


class Hierarchy(NamedTuple):
    """What the header declares.

    Attributes:
        spellings: The node that each way of writing one in a label stands for. The root is ().
        edges: Each (parent, child), if a node has several parents. Nodes are then single names.
    """

    spellings: dict[Path, Path]
    edges: Sequence[tuple[str, str]] = ()

    @property
    def nodes(self) -> list[Path]:
        """Every node, sorted."""
        return sorted(set(self.spellings.values()) - {()})


def hierarchy_of(entries: Sequence[str], labels: Iterable[str]) -> Hierarchy:
    """The hierarchy that the header's entries make. Where they leave a doubt, the labels tell."""
    paths = list(map(_names, entries))
    for entry, path in zip(entries, paths, strict=True):
        check_depth(len(path), "A node of the hierarchy")
        if "" in path:
            fix = "List the nodes like this: bike,bike/bell,car"
            raise ValueError(f"The hierarchy has an empty name in {entry!r}. {fix}")
    if all(len(path) == 2 for path in paths) and _are_edges(paths, labels):
        edges = list(dict.fromkeys((parent, child) for parent, child in paths))
        is_tree = len({child for _, child in edges}) == len(edges)
        return Hierarchy(_edge_spellings(edges)) if is_tree else _graph(edges)
    # Clus's own default is "1,1.2". A dot separates only where "/" never does and a parent shows.
    parents = {entry.rpartition(".")[0] for entry in entries}
    if all(len(path) == 1 for path in paths) and parents.intersection(entries):
        nodes = (node for entry in entries for node in _chain(entry.split(".")))
        return Hierarchy({(".".join(node),): node for node in nodes})
    return Hierarchy({node: node for path in paths for node in _chain(path)})


def deepest_nodes(label: str, line: int, known: dict[Path, Path]) -> list[Path]:
    """The nodes of a label that are not on the path of another of them, sorted."""
    if label == "n" and (label,) not in known:  # How Clus writes a label with no nodes.
        return []
    nodes = set()
    for node in label.split("@"):
        names = next((names for names in map(_names, forms(node)) if names in known), None)
        if names is None:
            raise ValueError(
                f"Line {line} has the label {node!r:.60}, which the header's hierarchy lacks; "
                f"the nearest is {nearest(node, ['/'.join(each) for each in known])!r}. Correct "
                "it, add it to the header, or write ? for a missing label."
            )
        nodes.add(known[names])
    return sorted(nodes - {(), *(above for node in nodes for above in _chain(node[:-1]))})


def forms(text: str) -> list[str]:
    """`text`, and with its accents stored the other way: rows may come from another system."""
    return [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]


def _names(spelling: str) -> Path:
    return tuple(name.strip() for name in spelling.split("/"))


def _chain(path: Sequence[str]) -> Iterable[Path]:
    return accumulate((name,) for name in path)


def _are_edges(pairs: list[Path], labels: Iterable[str]) -> bool:
    """Whether "1/2,2/3" are edges, and not paths without their ancestors. The labels tell."""
    parents, children = map(set, zip(*pairs, strict=True))
    if any(parent.lower() == "root" for parent in parents):
        return True
    names = {name.strip() for label in labels for name in label.split("@")}
    are_paths = any("/" in name for name in names) or any(a == b for a, b in pairs)
    return not (are_paths or children.isdisjoint(parents | names))


def _edge_spellings(edges: list[Any]) -> dict[Path, Path]:
    """A node may be written with any number of its nearest ancestors, up to the root."""
    paths: dict[Any, Any] = linked_paths(edges, {})
    root = next(iter(paths))  # It is "" where there are several top nodes.
    lines = [((root, *path) if root else path, path) for path in paths.values()]
    return {line[start:]: path for line, path in lines for start in range(len(line))}


def _graph(edges: list[tuple[str, str]]) -> Hierarchy:
    """As in a tree, a lone top node is the root. So is one that is called so."""
    parents, children = map(set, zip(*edges, strict=True))
    tops = parents - children
    roots = {top for top in tops if len(tops) == 1 or top.lower() == "root"}
    return Hierarchy({(name,): () if name in roots else (name,) for name in tops | children}, edges)
