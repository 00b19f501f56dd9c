"""Siblings whose names are nearly the same."""

from collections.abc import Sequence

from lexjax._base import look, warn
from lexjax._taxonomy.paths import Name, Path, show_path

_SHOWN = 5


def warn_of_lookalikes(nodes: Sequence[Path]) -> None:
    """Warn of siblings that differ only in case, spaces, Unicode form or type."""
    twins = []
    parent: Path | None = None
    siblings: dict[str, Name] = {}
    for node in nodes:  # Siblings are neighbours in this order.
        if node[:-1] != parent:
            parent, siblings = node[:-1], {}
        first = siblings.setdefault(look(node[-1]), node[-1])
        if first != node[-1]:
            twins.append(f"{first!r} and {node[-1]!r} under {show_path(parent)}")
    if twins:
        more = f"; and {len(twins) - _SHOWN} more" if len(twins) > _SHOWN else ""
        warn(
            f"These names look alike but are separate classes: {'; '.join(twins[:_SHOWN])}{more}. "
            "If they mean the same, spell them the same."
        )
