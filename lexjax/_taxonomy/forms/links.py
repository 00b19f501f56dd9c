"""Trees given as links: parent and child, or id and parent id."""

import re
from collections.abc import Iterable, Mapping, Sequence

from lexjax._base import check_depth
from lexjax._taxonomy.limits import check_nodes
from lexjax._taxonomy.paths import Name, Path

# What databases write for "no parent". Each counts only if no row has it as its id.
NO_PARENT = frozenset({"", "0", "-1", "-", "null", "none", "nan", "na", "n/a", "\\n", "root"})
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


def edge_paths(edges: Iterable[tuple[Name, Name]]) -> list[Path]:
    """The paths that (parent, child) pairs make. A pair with "" in it only lists a node."""
    parent_of: dict[Name, Name] = {}
    listed: dict[Name, None] = {}
    for parent, child in edges:
        listed[parent] = listed[child] = None
        if parent != "" and child != "" and parent_of.setdefault(child, parent) != parent:
            raise ValueError(
                f"{child!r} has two parents, {parent_of[child]!r} and {parent!r}, but a node of a "
                "tree has one. Remove a link, or give the two nodes different names."
            )
        check_nodes(len(listed) - 2)  # Neither "" nor a single root is a node.
    tops = [node for node in listed if node != "" and node not in parent_of]
    # Above everything else, NULL is a missing parent. "root" and "0" may be the root's own name.
    missing = {top for top in tops if str(top).casefold() in NO_PARENT - {"root", "0"}}
    if len(tops) == 1 and missing and parent_of:
        return edge_paths(("" if a in missing else a, b) for b, a in parent_of.items())
    return _descend({node: parent_of.get(node, "") for node in listed if node != ""}, {})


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
    parent_of: dict[Name, Name] = {}
    name_of: dict[Name, Name] = {}
    for own, parent, name in zip(ids, parents, names or ids, strict=True):
        parent = "" if parent in unlisted else parent
        if parent_of.setdefault(own, parent) != parent:
            raise ValueError(
                f"{name!r} (id {own}) has two parents, {parent_of[own]!r} and {parent!r}, but a "
                "node of a tree has one. Remove one of its rows."
            )
        if name_of.setdefault(own, name) != name:
            raise ValueError(f"Id {own} is both {name_of[own]!r} and {name!r}. Change one id.")
    return _descend(parent_of, name_of)


def parent_id(cell: str, ids: set[str]) -> str:
    """The id that a parent cell means, or "" for none."""
    if cell in ids:
        return cell
    if match := _WHOLE_FLOAT.fullmatch(cell):  # pandas writes an integer column with gaps so.
        cell = match[1]
    return "" if cell not in ids and cell.casefold() in NO_PARENT else cell


def _descend(parent_of: Mapping[Name, Name], name_of: Mapping[Name, Name]) -> list[Path]:
    """Every node's path, from the top ones, whose parent is "". A lone top node is the root."""
    children: dict[Name, list[Name]] = {}
    for node, parent in parent_of.items():
        children.setdefault(parent, []).append(node)
    tops = children.get("", [])
    root = tops[0] if len(tops) == 1 and tops[0] in children else ""
    path_of: dict[Name, Path] = {root: ()}
    queue = [root]
    for parent in queue:
        for node in children.get(parent, ()):
            path_of[node] = (*path_of[parent], name_of.get(node, node))
            queue.append(node)
        if parent in children:
            check_depth(len(path_of[parent]) + 1, f"The branch through {parent!r}")
    for node in parent_of:
        if node not in path_of:
            raise ValueError(_describe_cycle(node, parent_of, name_of))
    return list(path_of.values())


def _describe_cycle(node: Name, parent_of: Mapping[Name, Name], names: Mapping[Name, Name]) -> str:
    """A node that no root reaches has a cycle among its ancestors."""
    seen: dict[Name, int] = {}
    while node not in seen:
        seen[node] = len(seen)
        node = parent_of[node]
    cycle = [str(names.get(each, each)) for each in [node, *reversed(list(seen)[seen[node] :])]]
    shown = cycle if len(cycle) <= 8 else [*cycle[:4], "…", *cycle[-3:]]
    return (
        f"{names.get(node, node)!r} is its own ancestor, in the cycle {' > '.join(shown)}. "
        "Remove one of these links."
    )
