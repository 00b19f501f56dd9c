"""Trees given as links: parent and child, or id and parent id."""

import re
from collections.abc import Iterable, Sequence

from lexjax._io import linked_paths
from lexjax._taxonomy.limits import check_nodes
from lexjax._taxonomy.paths import Name, Path

# What databases write for "no parent". Each counts only if no row has it as its id.
NO_PARENT = frozenset({"", "0", "-1", "-", "null", "none", "nan", "na", "n/a", "\\n", "root"})
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


def edge_paths(edges: Iterable[tuple[Name, Name]]) -> list[Path]:
    """The paths that (parent, child) pairs make. A pair with "" in it only lists a node."""
    edges = list(edges)
    listed = dict.fromkeys(node for edge in edges for node in edge if node != "")
    check_nodes(len(listed) - 1)  # A single root is no node.
    links = [edge for edge in edges if "" not in edge]
    children = {child for _, child in links}
    tops = [node for node in listed if node not in children]
    # Above everything else, NULL is a missing parent. "root" and "0" may be the root's own name.
    if links and len(tops) == 1 and str(tops[0]).casefold() in NO_PARENT - {"root", "0"}:
        links = [("" if parent == tops[0] else parent, child) for parent, child in links]
    else:
        links += [("", top) for top in tops]
    return list(linked_paths(links, {}).values())


def id_paths(ids: Sequence[str], parents: Sequence[str], names: Sequence[str] | None) -> list[Path]:
    """The paths that rows of an id, a parent's id and a name make. Without names, ids serve."""
    check_nodes(len(known := set(ids)) - 1)
    parents = [parent_id(parent, known) for parent in parents]
    # Some databases make the root its own parent.
    parents = ["" if parent == own else parent for own, parent in zip(ids, parents, strict=True)]
    unlisted = sorted(set(parents) - known - {""})
    if unlisted and ("" in parents or (names is not None and len(unlisted) > 1)):
        raise ValueError(
            f"{ids[parents.index(unlisted[0])]!r} has the parent {unlisted[0]!r}, but no row has "
            "that id. Add the row, or leave the parent empty at the top level."
        )
    if names is None and unlisted:
        return edge_paths(zip(parents, ids, strict=True))
    name_of: dict[Name, Name] = {}
    for own, name in zip(ids, names or ids, strict=True):
        if name_of.setdefault(own, name) != name:
            raise ValueError(f"Id {own} is both {name_of[own]!r} and {name!r}. Change one id.")
    links = zip(("" if parent in unlisted else parent for parent in parents), ids, strict=True)
    return list(linked_paths(links, name_of).values())


def parent_id(cell: str, ids: set[str]) -> str:
    """The id that a parent cell means, or "" for none."""
    if cell in ids:
        return cell
    if match := _WHOLE_FLOAT.fullmatch(cell):  # pandas writes an integer column with gaps so.
        cell = match[1]
    return "" if cell not in ids and cell.casefold() in NO_PARENT else cell
