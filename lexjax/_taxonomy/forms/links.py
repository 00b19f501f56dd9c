"""What the forms share that link each node to its parent: edges, ids and children."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain

from lexjax._base import count
from lexjax._io import linked_paths
from lexjax._taxonomy.forms.evidence import Reading
from lexjax._taxonomy.forms.table import Table
from lexjax._taxonomy.limits import check_nodes
from lexjax._taxonomy.paths import Name, Path, show_path

# What databases write for "no parent". Each counts only if no row has it as its id.
_NO_PARENT = frozenset({"", "0", "-1", "-", "#", "null", "none", "nan", "na", "n/a", "\\n", "root"})
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


def linked(edges: Iterable[tuple[Name, Name]], names: Mapping[Name, str] | None = None) -> Reading:
    """The tree that (parent, child) pairs make, with a path for each node that is not the root.

    A pair with "" in it only lists a node. With `names`, the nodes are ids that are called so.
    """
    edges = list(edges)
    nodes = dict.fromkeys(chain.from_iterable(edges))
    nodes.pop("", None)
    check_nodes(len(nodes) - 1)  # A single root is no node.
    links = [edge for edge in edges if "" not in edge]
    children = {child for _, child in links}
    tops = [node for node in nodes if node not in children]
    # Above everything else, NULL is a missing parent. "root" and "0" may be the root's own name.
    if not names and links and len(tops) == 1 and _is_mark(tops[0]):
        links = [("" if parent == tops[0] else parent, child) for parent, child in links]
    else:
        links += [("", top) for top in tops]
    twins = _twins(links, names) if names else {}
    path_of = linked_paths(links, {**(names or {}), **twins})
    root = next(iter(path_of))
    del path_of[root]
    reading = Reading(list(path_of.values()))
    if root != "":
        reading.notes.append(root_note((names or {}).get(root, root)))
    if names:
        reading.ids = {str(id): path for id, path in path_of.items()}
        reading.titles = {path: names[id] for id, path in path_of.items() if id in names}
    if twins:
        reading.warnings.append(twins_warning([path_of[id] for id in twins]))
    return reading


def parent_ids(cells: Sequence[str], ids: Collection[str]) -> list[str]:
    """The id that each parent cell means, or "" for none."""

    @cache
    def by_digits() -> dict[str, str]:
        """Ids without their leading zeros, which a column of parents may have lost."""
        padded = [id for id in ids if id[:1] == "0"]
        uses = Counter(id.lstrip("0") for id in padded)
        return {id.lstrip("0"): id for id in padded if uses[id.lstrip("0")] == 1}

    def meant(cell: str) -> str:
        if cell not in ids and (match := _WHOLE_FLOAT.fullmatch(cell)):
            cell = match[1]  # pandas writes an integer column with gaps so.
        if cell and cell in ids:
            return cell
        if cell.casefold() in _NO_PARENT:
            return ""
        return by_digits().get(cell, cell) if cell.isdecimal() else cell

    meaning = {cell: meant(cell) for cell in set(cells)}
    return [meaning[cell] for cell in cells]


def top_rows(table: Table, parent: int) -> list[int]:
    """The indices of the rows that have no parent in that column."""
    cells = table.columns[parent]
    return [index for index, cell in enumerate(cells) if cell.casefold() in _NO_PARENT]


def root_note(name: Name) -> str:
    """What is said of a root that is left out."""
    return f"left out {name!r:.60}, the only top node, as the root"


def twins_warning(paths: Sequence[Path]) -> str:
    """What is said of nodes whose names had to be told apart."""
    return (
        f"{count(len(paths), 'node')} share a name with a sibling, and have their ids added to "
        f"stay apart, as in {show_path(paths[0])}. If they are one class, remove the extra rows."
    )


def _is_mark(name: Name) -> bool:
    return str(name).casefold() in _NO_PARENT - {"root", "0"}


def _twins(links: Sequence[tuple[Name, Name]], names: Mapping[Name, str]) -> dict[Name, str]:
    """A name of its own for each node that is called as one of its siblings is."""
    places = {child: (parent, names[child]) for parent, child in links if child in names}
    uses = Counter(places.values())
    if len(uses) == len(places):
        return {}
    return {id: f"{names[id]} ({id})" for id, place in places.items() if uses[place] > 1}
