"""The tree, with each node's precision and recall. Branches fold, so thousands of nodes fit."""

from collections import defaultdict
from typing import Any

from lexjax._base import count
from lexjax._report.markup import Html, join, section, table, tag
from lexjax._report.scores import percent
from lexjax._taxonomy import Path, show_path

_OPEN_UP_TO = 60  # Nodes.
_MOST = 20_000
_WEAKEST = 8

Node = dict[str, Any]


def tree(nodes: list[Node]) -> Html:
    """The section, from the `per_node` of `lexjax.evaluate`."""
    small, listed = len(nodes) <= _OPEN_UP_TO, nodes
    if len(nodes) > _MOST:
        # A parent has no fewer rows than its child and comes before it, so it is never cut first.
        kept = sorted(range(len(nodes)), key=lambda i: -nodes[i]["support"])[:_MOST]
        listed = [nodes[i] for i in sorted(kept)]
    children: dict[Path, list[Node]] = defaultdict(list)
    for node in listed:
        children[tuple(node["path"][:-1])].append(node)

    def branch(node: Node) -> Html:
        below = children.get(tuple(node["path"]))
        name = tag("b", node["path"][-1], below and tag("small", f" {len(below):,}"))
        cells = (
            name,
            tag("span", f"{node['support']:,}"),
            _bar(node["precision"]),
            _bar(node["recall"]),
        )
        if not below:
            return tag("div.node", cells)
        return tag(
            "details", tag("summary.node", cells), map(branch, below), open="" if small else None
        )

    heads = tag(
        "div.node.heads",
        tag("b", "node"),
        (tag("span", word) for word in ("rows", "precision", "recall")),
    )
    lead = "Precision: how often that answer is right. Recall: how many of its rows get it."
    lead += "" if small else " Click a branch to open it."
    if len(listed) < len(nodes):
        lead += f" These are the {_MOST:,} with the most rows, of {count(len(nodes), 'node')}."
    return section(
        "The tree", lead, heads, map(branch, children[()]), None if small else _weakest(nodes)
    )


def _weakest(nodes: list[Node]) -> Html:
    def missed(node: Node) -> int:
        return round(node["support"] * (1 - (node["recall"] or 0)))

    parents = {tuple(node["path"][:-1]) for node in nodes}
    leaves = [node for node in nodes if missed(node) and tuple(node["path"]) not in parents]
    rows = [
        [
            show_path(node["path"]),
            f"{missed(node):,} of {node['support']:,}",
            percent(node["precision"]),
            percent(node["recall"]),
        ]
        for node in sorted(leaves, key=missed, reverse=True)[:_WEAKEST]
    ]
    heads = "leaf", "missed", "precision", "recall"
    return (
        join(tag("h3", "Leaves with the most missed rows"), table(heads, rows)) if rows else join()
    )


def _bar(share: float | None) -> Html:
    if share is None:
        return tag("span", "–")
    return tag(
        "span.meter.low" if share < 0.8 else "span.meter", percent(share), style=f"--w:{share:.0%}"
    )
