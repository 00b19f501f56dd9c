"""A tree as text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lexjax._taxonomy.layout import child_offsets
from lexjax._taxonomy.paths import Name

if TYPE_CHECKING:
    from lexjax._taxonomy.tree import Taxonomy

_WHOLE_UP_TO = 150  # Nodes; enough for CIFAR-100.
_SHORT_LINES = 60
_SHORT_SIBLINGS = 25


def draw(tax: Taxonomy) -> str:
    """The whole of a small tree, or as many top levels of a large one as fit on a screen."""
    depth, siblings = tax.depth, _WHOLE_UP_TO
    if len(tax.nodes) > _WHOLE_UP_TO:
        depth = max(1, int((np.cumsum(tax.sizes) <= _SHORT_LINES).sum()))
        siblings = _SHORT_SIBLINGS
    offsets = [child_offsets(tax, level) for level in range(tax.depth)]

    def leaves_under(level: int, column: int) -> int:
        start, stop = column, column + 1
        for below in offsets[level + 1 :]:
            start, stop = below[start], below[stop]
        return stop - start

    def branch(level: int, parent: int, indent: str) -> Iterator[str]:
        children = range(offsets[level][parent], offsets[level][parent + 1])
        if len(children) == 1 and len(tax.levels[level][children[0]]) <= level:
            return  # A shallow leaf's copy of itself.
        for column in children[:siblings]:
            path, last = tax.levels[level][column], column == children[-1]
            line = f"{indent}{'└── ' if last else '├── '}"
            if len(path) <= level:
                yield f"{line}(itself)"
            elif level + 1 < depth:
                yield line + _show_name(path[-1])
                yield from branch(level + 1, column, indent + ("    " if last else "│   "))
            else:
                hidden = leaves_under(level, column)
                note = f" ({_count(hidden, 'leaf', 'leaves')})" if path not in ends else ""
                yield line + _show_name(path[-1]) + note
        if len(children) > siblings:
            yield f"{indent}└── … and {len(children) - siblings:,} more"

    ends = set(tax.leaves) - {node[:-1] for node in tax.nodes if len(node) == depth + 1}
    title = (
        f"Taxonomy: {_count(tax.depth, 'level', 'levels')}, "
        f"{_count(len(tax.nodes), 'node', 'nodes')}, {_count(len(tax.leaves), 'leaf', 'leaves')}"
    )
    return "\n".join([title, *branch(0, 0, "")])


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _show_name(name: Name) -> str:
    text = str(name)
    return text if text.isprintable() and text == text.strip() else repr(text)
