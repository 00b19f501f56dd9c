"""Names that are spelt nearly alike, or that look like paths which were not split."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from lexjax._base import Option, look, warn
from lexjax._taxonomy.paths import Name, Path, show_path, sort_paths

_SHOWN = 5


def one_spelling(cell: str) -> str:
    """Programs differ in how they write a boolean, a whole number and an accent."""
    if cell.lower() in ("true", "false"):
        return cell.lower()
    return unicodedata.normalize("NFC", re.sub(r"^(-?\d+)\.0$", r"\1", cell))


def respelt(labels: Collection[Path], known: Iterable[Path]) -> list[Path]:
    """The labels spelt as in `known`, where they differ only as formats do: 7, "7" and "7.0"."""
    nodes = {path[:end] for path in known for end in range(1, len(path) + 1)}
    children = {(node[:-1], _key(node[-1])): node[-1] for node in sort_paths(nodes)}

    def follow(label: Path) -> Path:
        path: Path = ()
        for name in label:
            path += (name if (*path, name) in nodes else children.get((path, _key(name)), name),)
        return path

    found = {label: follow(label) for label in set(labels)}
    return [found[label] for label in labels]


def warn_of_unsplit(labels: Collection[Path], sep: str | None) -> None:
    """Warn if distinct labels are all single names, most of which hold a likely separator."""
    if max(map(len, labels)) == 1:
        for mark in (">", "/", "|", "::"):
            if mark != sep and 2 * sum(mark in str(label) for label in labels) > len(labels):
                advice = f"Most labels hold {mark!r}. If it separates the levels, pass "
                warn(advice, Option("sep", mark), ".")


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


def _key(name: object) -> str:
    return one_spelling(str(name).strip())
