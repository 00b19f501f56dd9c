"""What a file says of a graph, and the rules that several forms share."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lexjax._base import Option, OptionError, count, listing, look, loosely
from lexjax._taxonomy import detection

Edge = tuple[str, str]


@dataclass
class Found:
    """The arguments of `Graph`, and what the user is told. A parent "" only lists its child."""

    edges: list[Any]
    nodes: Collection[Any] = ()
    titles: dict[Any, str] = field(default_factory=dict)
    ids: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[object] = field(default_factory=list)

    def add_titles(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Give each id its title, which every mention of it must agree on."""
        for id, title in pairs:
            if title := " ".join(title.split()):
                first = self.titles.setdefault(id, title)
                if first != title and look(first) != look(title):
                    raise ValueError(
                        f"Id {id} is both {first!r:.60} and {title!r:.60}. Change one."
                    )

    def add_ids(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Give nodes further ids, but none that could also mean another node."""
        pairs = sorted({(id, node) for id, node in pairs if id and id != node})
        titled = [(title, node) for node, title in self.titles.items()]
        meanings = {(look(id), node) for id, node in [*pairs, *titled]}
        uses = Counter(id for id, _ in meanings)
        self.ids |= {id: node for id, node in pairs if uses[look(id)] == 1}


def of_hierarchy(nodes: Sequence[tuple[str, ...]], edges: Sequence[Edge]) -> Found:
    """An ARFF hierarchy with several parents, without its root."""
    names = {name for (name,) in nodes}
    return Found([edge for edge in edges if edge[0] in names], names)


def of_names(edges: Iterable[Edge]) -> Found:
    """Links between names. A lone top such as "root" or NULL only marks the top level."""
    edges = [(parent, child) if child else ("", parent) for parent, child in edges]
    below = {child for parent, child in edges if parent not in ("", child)}
    # A node that is its own only parent is a top node, as some databases write one.
    edges = [("" if a == b and b not in below else a, b) for a, b in edges if b]
    tops = {parent for parent, _ in edges} - below - {""}
    found = Found(edges, warnings=_lookalikes({name for edge in edges for name in edge}))
    if len(tops) == 1 and detection.parent_ids(list(tops), {"0"}) == [""]:
        found.edges = [("" if a in tops else a, b) for a, b in edges if b not in tops]
        found.notes.append(f"left out {min(tops)!r}, which only marks the top level")
    return found


def of_ids(edges: Iterable[Edge], ids: Collection[str]) -> Found:
    """Links between the `ids` that have an entry. A parent 0, -1 or NULL that has none is none."""
    cells, children = zip(*edges, strict=True)
    pairs = zip(detection.parent_ids(cells, ids), children, strict=True)
    found = Found([("" if parent == child else parent, child) for parent, child in pairs])
    unlisted = [(parent, child) for parent, child in found.edges if parent and parent not in ids]
    # Where top nodes have entries, a parent without one is a slip.
    if unlisted and not all(parent for parent, _ in found.edges):
        parent, child = unlisted[0]
        raise ValueError(
            f"{child!r:.60} has the parent {parent!r:.60}, but no entry has that id. "
            "Add one, or leave the parent empty at the top level."
        )
    return found


def of_terms(edges: Iterable[Edge], terms: Collection[str], obsolete: Collection[str]) -> Found:
    """An ontology without its obsolete terms. It may refer to terms of another file."""
    kept = [(a, b) for a, b in edges if a not in obsolete and b not in obsolete]
    found = Found(kept, [term for term in terms if term not in obsolete])
    if obsolete:
        found.notes.append(f"left out {count(len(obsolete), 'obsolete term')}")
    if foreign := sorted({term for edge in kept for term in edge if term not in terms}):
        found.notes.append(
            f"kept {count(len(foreign), 'term')} that it links to but does not define: "
            f"{listing(foreign, 2)}"
        )
    return found


def tops_and_inner(edges: Collection[Sequence[str]]) -> tuple[set[str], set[str]]:
    """The parents that are no one's child, and the others, which two levels seldom have."""
    parents, children = {a for a, _ in edges if a}, {b for a, b in edges if a and a != b}
    return parents - children, parents & children


def doubts(edges: Collection[Edge], turn: Sequence[object], as_tree: Option | None) -> list[object]:
    """A warning, if pairs that nothing calls parent and child may be something else.

    `turn` says how to put the child first, and `as_tree` reads the pairs as two levels.
    """
    tops, inner = tops_and_inner(edges)
    children = Counter(child for parent, child in set(edges) if parent and child)
    shared = {child for child, uses in children.items() if uses > 1}
    if inner and len(tops) > len(children) - len(inner):
        finding = f"makes {count(len(tops), 'top node')}, and fewer at the bottom"
        other = ["If the child comes first, ", *turn]
    elif as_tree and len(tops) > max(len(inner), 1) and (inner or shared):
        finding = f"makes {min(inner or shared)!r:.60} one node wherever it stands"
        other = ["If they are two levels of a tree, pass ", as_tree, "."]
    else:
        return []
    start = f"Each pair was read as parent and child, which {finding}. If that is right, pass "
    return [OptionError(start, Option("format", "edges"), ". ", *other)]


def _lookalikes(names: Collection[str]) -> list[object]:
    """A warning, if a name seems to be spelt in two ways."""
    first: dict[str, str] = {}
    for name in sorted(names):
        if (other := first.setdefault(loosely(name), name)) != name:
            return [
                f"{other!r:.60} and {name!r:.60} differ only in case, spaces or Unicode form, and "
                "were read as two nodes. If they are one, spell them alike."
            ]
    return []
