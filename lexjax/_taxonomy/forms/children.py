"""A parent and then all its children on each line, as papers on text classification have it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading
from lexjax._taxonomy.forms.headings import words
from lexjax._taxonomy.forms.links import linked
from lexjax._taxonomy.forms.listed import left_out
from lexjax._taxonomy.forms.table import Table

FORMAT, STRONGEST = "children", Evidence.LINKED
NEEDS = "a parent and then its children on each line"

_AFTER_COLON = re.compile(r"([^:,\t]+):\s+([^:\t]+)")


def fits(table: Table) -> Iterator[Fit]:
    """Lines that each start with another name, most of which are children on other lines."""
    asked = table.options.format == "children"
    headed = is_headed(table)
    if table.chosen or (table.header and not (asked or headed)):
        return
    lines = children_lines(table)
    if table.header and not headed and table.options.header is None:
        lines.insert(0, table.header)  # Classes may be called as columns are.
    evidence = _evidence(table, lines) if any(len(line) > 2 for line in lines) else None
    if evidence is not None or asked:
        yield Fit(evidence or Evidence.NONE, range(table.width), partial(_read, table, lines))


def is_headed(table: Table) -> bool:
    """Whether the header is "parent,children" or the like."""
    return table.header is not None and list(map(words, table.header[1:])) == [["children"]]


def children_lines(table: Table) -> list[list[str]]:
    """Each line's names, which cells give, or "a: b, c", or else spaces."""
    typed = [table.lines[line - 1].strip() for line, _ in table.rows] if table.text else []
    if typed and all(map(_AFTER_COLON.fullmatch, typed)):
        return [[name.strip() for name in re.split(r":\s|,", line)] for line in typed]
    if table.width == 1:
        return [cells[0].split() for _, cells in table.rows]
    return [cells for _, cells in table.rows]


def _evidence(table: Table, lines: list[list[str]]) -> Evidence | None:
    parents = [line[0] for line in lines]
    children = [name for line in lines for name in line[1:]]
    if len(set(parents)) < len(parents) or "" in (known := set(children)) or "" in parents:
        return None
    if table.header:
        return Evidence.LINKED
    parents = [line[0] for line in lines if line[1:]]
    inner = sum(parent in known for parent in parents)
    # Names of several words share some by chance, so words must make exactly one tree.
    is_tree = inner == len(parents) - 1 and len(known) == len(children)
    if table.width == 1 and not (is_tree and all(name[0].isalnum() for name in parents)):
        return None
    if inner and 2 * inner >= len(parents) - 1 and len(known) > 0.8 * len(children):
        return Evidence.PATTERN
    # With no line that continues another, these could as well be paths that never branch.
    return Evidence.NONE if len(known) == len(children) else None


def _read(table: Table, lines: list[list[str]]) -> Reading:
    below = {name for line in lines for name in line[1:]}
    tops = [line for line in lines if line[0] not in below]
    title = list(takewhile(lambda line: len(line) == 1 and line[0] not in below, lines))
    # A lone name is no class if the rest has a root, with two levels below it.
    if len(tops) != len(title) + 1 or len(lines) == len(tops):
        title = []
    reading = linked(
        (parent, child) for parent, *children in lines[len(title) :] for child in children or [""]
    )
    reading.warnings += left_out(table.rows[: len(title)], "above the root")
    return reading
