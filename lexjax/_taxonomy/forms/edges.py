"""A parent and a child in each row."""

from collections.abc import Iterator
from functools import partial

from lexjax._base import Option
from lexjax._taxonomy.forms import children, ids
from lexjax._taxonomy.forms.cells import are_names
from lexjax._taxonomy.forms.columns import is_coded, level_ranks, name_columns, parent_column
from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading, doubt
from lexjax._taxonomy.forms.header import suspect_titles
from lexjax._taxonomy.forms.headings import ID, says, words
from lexjax._taxonomy.forms.links import linked
from lexjax._taxonomy.forms.table import Table

FORMAT, STRONGEST = "edges", Evidence.LINKED
NEEDS = "the parent and the child"

_HEADERS = [["source"], ["target"]], [["from"], ["to"]]


def fits(table: Table) -> Iterator[Fit]:
    """A column that is headed as the parent, or else two whose names recur as edges' do."""
    parent = parent_column(table)
    if table.width > 2 and children.is_headed(table) and not table.chosen:
        return
    if not table.chosen and parent is not None:
        child = ids.child_column(table, parent)
        if child is not None:
            evidence = Evidence.NONE if says(table.headings[child], ID) else Evidence.LINKED
            yield Fit(evidence, [parent, child], partial(_read, table, parent, child))
            return
    columns = name_columns(table)
    if table.options.format and not table.chosen and table.width == 2:
        columns = [0, 1]
    if len(columns) == 2:
        first, second = columns
        yield Fit(_evidence(table, columns), columns, partial(_read, table, first, second))
        if not table.header:
            reverse = [table.choice([second, first])]
            yield Fit(Evidence.NONE, columns, partial(_read, table, second, first), reverse)


def _evidence(table: Table, columns: list[int]) -> Evidence:
    headings = [table.headings[index] for index in columns]
    if parent_column(table) == columns[0] or list(map(words, headings)) in _HEADERS:
        return Evidence.LINKED
    if table.header and set(table.columns[columns[0]]).isdisjoint(table.columns[columns[1]]):
        return Evidence.NONE
    pairs = {(a, b) for a, b in table.cells(columns) if b}
    tops, below = {a for a, _ in pairs}, {b for _, b in pairs}
    chained, one_parent_each = bool(_in_both(pairs)), len(below) == len(pairs)
    if "" in tops and not chained:
        return Evidence.NONE
    if table.header:  # Such a chain is as much evidence as the headings give for two levels.
        if not (chained and one_parent_each):
            return Evidence.NONE
        if level_ranks(table, columns):
            return Evidence.MARKED if "sub" in headings[1].casefold() else Evidence.NONE
        return Evidence.SHAPE
    # One column repeats its names, as parents do, and the other does not.
    repeats = len(set(table.columns[columns[0]])) < len(table.rows) or len(pairs) == 1
    fans_out = repeats if one_parent_each else len(tops) == len(pairs)
    plain = fans_out and not tops & below and all(are_names(table.sample(i)) for i in columns)
    if is_coded(table, columns[0]) > is_coded(table, columns[1]) and 2 * len(tops) > len(pairs):
        plain = False  # In a list of codes, some titles repeat.
    return Evidence.PATTERN if chained or plain else Evidence.NONE


def _in_both(pairs: set[tuple[str, str]]) -> set[str]:
    return {a for a, _ in pairs} & {b for a, b in pairs if a != b}


def _read(table: Table, parent: int, child: int) -> Reading:
    headed = parent_column(table) == parent
    if headed and says(table.headings[child], ID):
        return ids.read(table, child, parent)  # Or a mark such as 0 would be a node here alone.
    edges = list(zip(table.names(parent), table.names(child), strict=True))
    if headed:  # A total may be its own parent.
        above = {a for a, b in edges if a != b} - {b for a, b in edges if a != b}
        edges = [("", b) if a == b and a in above else (a, b) for a, b in edges]
    reading = linked(edges)
    ids.add_titles(reading, table, child, table.columns[child])
    if table.header is None and table.options.header is None:
        reading.warnings += suspect_titles(table.rows)
    if not (table.header or table.options.format or table.chosen):
        pairs = {edge for edge in edges if all(edge)}
        if (both := _in_both(pairs)) and len({a for a, _ in pairs} - both) > 1:  # Several tops.
            finding = f"{min(both)!r} is in both columns, so they were read as parent and child."
            advice = {"that is one node": "edges", "the columns are two levels": "levels"}
            options = {case: Option("format", format) for case, format in advice.items()}
            reading.warnings.append(doubt(finding, options))
    return reading
