"""A column for each level, perhaps beside columns of ids and notes."""

import re
from collections.abc import Sequence

from lexjax._base import Option, OptionError, check_depth
from lexjax._io import Row
from lexjax._taxonomy.forms.grid import Grid
from lexjax._taxonomy.forms.headings import ID, NAME, NOTE, is_heading, ranks, says, words
from lexjax._taxonomy.paths import Path, checked_path

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


def row_path(row: Row) -> Path:
    """The path whose names are the cells of `row`."""
    return checked_path(row.cells, "line", row.line)


def level_paths(table: Grid, columns: Sequence[int]) -> list[Path]:
    """Each row's path through `columns`."""
    cells = zip(*map(table.column, columns), strict=True)
    return [row_path(Row(row.line, [*names])) for row, names in zip(table.rows, cells, strict=True)]


def name_columns(table: Grid) -> list[int]:
    """The columns that are left after the empty ones, the notes and the ids."""
    header = table.header or [""] * table.width
    filled = [index for index in range(table.width) if any(table.column(index))]
    kept = [index for index in filled if not says(header[index], NOTE)] or filled
    if len(kept) > 1 and _numbers_the_rows(table, kept):
        kept = kept[1:]
    worded = [index for index in kept if not is_numeric(table, index)]
    # Beside "coarse" and "fine", a column of numbers is a class id whatever its heading.
    by_rank = _ranks(table, worded) and not _ranks(table, kept)
    names = worded if by_rank else [index for index in kept if not _is_id(header[index])]
    if not names:
        return kept
    # An id that tells apart rows with the same names is a level: "category,product_id".
    spare = [i for i in kept if words(header[i]) == ["id"] or not _branches(table, names, i)]
    return [index for index in kept if index in names or index not in spare]


def in_level_order(table: Grid, columns: list[int]) -> list[int]:
    """`columns`, coarsest first if their headings tell, and otherwise as they are."""
    order = _ranks(table, columns) or columns
    return [index for _, index in sorted(zip(order, columns, strict=True))]


def check_levels(table: Grid, columns: list[int]) -> None:
    """Refuse columns that neither their headings nor their cells show to be levels."""
    if _ranks(table, columns):
        return
    check_depth(len(columns), "The table")
    for level, index in enumerate(columns[1:], 1):
        if _is_attribute(table, columns[:level], index):
            shown = [table.header[i] if table.header else i for i in columns]
            finding = f"Column {shown[level]!r} does not divide the classes to its left, so {shown}"
            fix = " may not be the levels in order. Pass them as ", Option("columns")
            raise OptionError(finding, *fix, ", coarsest first.")


def is_numeric(table: Grid, index: int) -> bool:
    """Whether most of a column's cells that are not empty are numbers."""
    cells = list(filter(None, table.column(index)))
    return 2 * sum(_NUMBER.fullmatch(cell) is not None for cell in cells) >= len(cells)


def _ranks(table: Grid, columns: list[int]) -> list[int] | None:
    return ranks([table.header[i] for i in columns]) if table.header and len(columns) > 1 else None


def _is_id(heading: str) -> bool:
    return heading == "#" or (says(heading, ID) and not says(heading, NAME - {"label"}))


def _numbers_the_rows(table: Grid, columns: list[int]) -> bool:
    heading, first = table.header[columns[0]] if table.header else "", table.column(columns[0])
    if _ranks(table, columns) or len(set(first)) < len(first):
        return False
    if all(map(str.isdecimal, first)):
        # Unless a heading says otherwise, "1,10" and "2,20" are four numbered nodes.
        headed = table.header is not None and (not heading or says(heading, ID | NAME))
        return headed or not all(is_numeric(table, index) for index in columns)
    return _is_id(heading)


def _branches(table: Grid, above: Sequence[int], index: int) -> bool:
    """Whether rows that agree in the columns `above` differ in column `index`."""
    rows = set(zip(*map(table.column, [*above, index]), strict=True))
    return len(rows) > len({row[:-1] for row in rows})


def _is_attribute(table: Grid, above: Sequence[int], index: int) -> bool:
    """Whether a column describes the nodes `above`, as a coarser level or a price would."""
    nodes = {row for row in zip(*map(table.column, [*above, index]), strict=True) if row[-1]}
    parents, names = {node[:-1] for node in nodes}, {node[-1] for node in nodes}
    if len(nodes) > 1.05 * len(parents):  # A few rows of a large table may contradict each other.
        return False
    if len(names) <= 0.8 * len(parents):
        return True
    if table.header is None:
        return len(names) > 1 and all(name.isdecimal() for name in names)
    return len(names) > 1 and not is_heading(table.header[index])
