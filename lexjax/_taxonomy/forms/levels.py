"""A column for each level, perhaps beside columns of ids and notes."""

from collections.abc import Iterator, Sequence
from functools import partial

from lexjax._base import check_depth
from lexjax._taxonomy.forms.cells import ARROW, are_names, share
from lexjax._taxonomy.forms.columns import is_coded, level_ranks, name_columns
from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading
from lexjax._taxonomy.forms.headings import is_heading, is_title_of
from lexjax._taxonomy.forms.listed import listed
from lexjax._taxonomy.forms.table import Table

FORMAT, STRONGEST = "levels", Evidence.MARKED
NEEDS = "the levels, coarsest first"


def fits(table: Table) -> Iterator[Fit]:
    """Columns whose headings are ranks, or each of which divides the classes to its left."""
    columns = name_columns(table)
    if len(columns) < 2 and not table.options.format:
        return
    order = level_ranks(table, columns)
    if order and not table.chosen:
        columns = [index for _, index in sorted(zip(order, columns, strict=True))]
    evidence = Evidence.MARKED if order else Evidence.SHAPE
    if _is_staircase(table, columns):
        evidence = Evidence.NONE
    elif not (order or table.chosen or table.options.format):
        check_depth(len(columns), "The table")
        kept = columns[:1]
        for index in columns[1:]:
            kept += [] if _is_attribute(table, kept, index) else [index]
        if kept != columns or not _could_be_levels(table, columns):
            evidence = Evidence.NONE
        if kept != columns:
            order = level_ranks(table, kept)
            ranked = Evidence.SHAPE if order and order == sorted(order) else Evidence.NONE
            yield Fit(ranked, kept, partial(_read, table, kept), [table.choice(kept)])
    yield Fit(evidence, columns, partial(_read, table, columns))


def _read(table: Table, columns: Sequence[int]) -> Reading:
    return listed(table, columns, list(zip(*map(table.names, columns), strict=True)))


def _is_staircase(table: Table, columns: list[int]) -> bool:
    """Whether many rows leave their first level to the row above."""
    return 3 * sum(not row[0] and any(row) for row in table.cells(columns)) >= len(table.rows)


def _could_be_levels(table: Table, columns: list[int]) -> bool:
    """Whether the cells are single names, and some class has several rows."""
    samples = [table.sample(index) for index in columns]
    if not all(are_names(cells) and share(ARROW.search, cells) < 0.5 for cells in samples):
        return False
    first = table.columns[columns[0]]
    headed = all(is_heading(table.headings[index]) for index in columns)
    is_tiny = len(first) < (3 if table.header or len(columns) == 2 else 2)
    return headed or is_tiny or len(set(first)) < len(first)


def _is_attribute(table: Table, above: Sequence[int], index: int) -> bool:
    """Whether a column describes the nodes `above`, as a coarser level, a title or a price does."""
    nodes = {row for row in table.cells([*above, index]) if row[-1]}
    parents, names = {node[:-1] for node in nodes}, {node[-1] for node in nodes}
    if len(nodes) > 1.05 * len(parents):  # A few rows of a large table may contradict each other.
        return False
    if len(names) <= 0.8 * len(parents) or is_title_of(
        *map(table.headings.__getitem__, (index, above[-1]))
    ):
        return True
    if len(names) > 1 and is_coded(table, above[-1]) != is_coded(table, index):
        return True
    if table.header is None:
        return len(names) > 1 and all(name.isdecimal() for name in names)
    return len(names) > 1 and not is_heading(table.headings[index])
