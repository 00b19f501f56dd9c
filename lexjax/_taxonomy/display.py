"""A tree as text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from lexjax._base import count
from lexjax._taxonomy.paths import Name, Path

if TYPE_CHECKING:
    from lexjax._taxonomy.tree import Taxonomy

_WHOLE_UP_TO = 150  # Nodes; enough for CIFAR-100.
_SHORT_LINES = 60
_SHORT_SIBLINGS = 25


def draw(tax: Taxonomy) -> str:
    """The whole of a small tree, or as many top levels of a large one as fit on a screen."""
    depth, siblings = tax.depth, _WHOLE_UP_TO
    if len(tax.nodes) > _WHOLE_UP_TO:
        depth = max(1, sum(lines <= _SHORT_LINES for lines in accumulate(tax.sizes)))
        siblings = _SHORT_SIBLINGS
    children: dict[Path, list[Path]] = defaultdict(list)
    for level, paths in enumerate(tax.levels[:depth]):
        for path in paths:
            if len(path) >= level:  # Below that, a shallow leaf only repeats.
                children[path[:level]].append(path)
    leaves_under = Counter(leaf[:depth] for leaf in tax.leaves)
    cut = {leaf[:depth] for leaf in tax.leaves if len(leaf) > depth}

    def branch(parent: Path, indent: str) -> Iterator[str]:
        below = children[parent] if children[parent] != [parent] else []
        for path in below[:siblings]:
            joint, rail = ("└── ", "    ") if path == below[-1] else ("├── ", "│   ")
            if path == parent:
                yield f"{indent}{joint}(itself)"
                continue
            note = f" ({_leaves(leaves_under[path])})" if path in cut else ""
            yield f"{indent}{joint}{_show_name(path[-1])}{note}"
            yield from branch(path, indent + rail)
        if len(below) > siblings:
            yield f"{indent}└── … and {len(below) - siblings:,} more"

    sizes = count(tax.depth, "level"), count(len(tax.nodes), "node"), _leaves(len(tax.leaves))
    return "\n".join([f"Taxonomy: {', '.join(sizes)}", *branch((), "")])


def _leaves(number: int) -> str:
    return count(number, "leaf").replace("leafs", "leaves")


def _show_name(name: Name) -> str:
    text = str(name)
    return text if text.isprintable() and text == text.strip() else repr(text)
