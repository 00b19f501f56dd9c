"""Which tree a table holds: level columns, edges, ids, or a column of paths."""

from collections.abc import Sequence
from itertools import permutations

from lexjax._base import Option, OptionError, warn
from lexjax._io import Row
from lexjax._taxonomy.forms.doubts import AS_EDGES, AS_LEVELS, doubt
from lexjax._taxonomy.forms.grid import Grid
from lexjax._taxonomy.forms.headings import CHILD, ID, NAME, NOTE, PARENT, PATH, ranks, says, words
from lexjax._taxonomy.forms.levels import (
    check_levels,
    in_level_order,
    is_numeric,
    level_paths,
    name_columns,
    row_path,
)
from lexjax._taxonomy.forms.lines import check_flat, split_paths
from lexjax._taxonomy.forms.links import edge_paths, id_paths, parent_id
from lexjax._taxonomy.paths import Path

_Reading = tuple[str, list[int]]

_COLUMNS = {
    "paths": ((1,), "the one that holds the paths"),
    "edges": ((2,), "the parent and the child"),
    "ids": ((2, 3), "the id, the parent's id and, if there is one, the name"),
}
_EDGE_HEADERS = [["source"], ["target"]], [["from"], ["to"]]


def table_paths(
    table: Grid, format: str | None, columns: Sequence[str | int] | None, sep: str | None
) -> list[Path]:
    """The paths in `table`, working out whichever of `format` and `columns` is None."""
    if not table.rows:
        return []
    if columns is None:
        format, chosen = _choose(table, format, sep)
    else:
        chosen = [table.position(column) for column in columns]
        format = format or _format_of(table, chosen)
    if format in _COLUMNS and len(chosen) not in _COLUMNS[format][0]:
        given, needed = Option("format", format), f" with {_COLUMNS[format][1]}."
        raise OptionError("For ", given, ", pass ", Option("columns"), needed)
    cells = [table.column(index) for index in chosen]
    _check_cells(table, cells, required=[0, *range(2, len(cells))] if format == "ids" else [])
    if format == "levels":
        return level_paths(table, chosen)
    if format == "paths":
        rows = [Row(row.line, [cell]) for row, cell in zip(table.rows, cells[0], strict=True)]
        return [row_path(row) for row in split_paths([row for row in rows if row.cells[0]], sep)]
    if format == "ids":
        return id_paths(cells[0], cells[1], cells[2] if len(cells) == 3 else None)
    try:
        return edge_paths(zip(*cells, strict=True))
    except ValueError as error:
        if _parent_column(table):
            raise
        advice = {"the child comes first": Option("columns", chosen[::-1])}
        raise doubt(str(error), advice | {"the columns are two levels": AS_LEVELS}) from None


def _choose(table: Grid, format: str | None, sep: str | None) -> _Reading:
    if format in (None, "edges", "ids"):
        links = _links_by_heading(table) if table.header else _links_by_content(table)
        if links and format in (None, links[0]):
            return links
        if links and len(links[1]) == 2 and format:
            return format, links[1][::-1]
        if format:
            return format, list(range(table.width))
    columns = name_columns(table)
    if format == "levels":
        return format, in_level_order(table, columns)
    if paths := _path_column(table, columns, sep):
        if format is None and sep is None:
            check_flat(table.column(paths[0]))
        return "paths", paths
    format = format or _format_of(table, columns)
    if format == "levels":
        check_levels(table, columns)
        columns = in_level_order(table, columns)
    return format, columns


def _format_of(table: Grid, columns: list[int]) -> str:
    """The format of columns that are in the order that it would need."""
    headings = [table.header[index] for index in columns] if table.header else []
    parent = _parent_column(table)
    if len(columns) == 1:
        return "paths"
    if len(columns) in (2, 3) and parent == columns[1:2]:
        return "ids"
    if len(columns) != 2:
        return "levels"
    if parent == columns[:1] or [words(heading) for heading in headings] in _EDGE_HEADERS:
        return "edges"
    pairs = {(a, b) for a, b in zip(*map(table.column, columns), strict=True) if b}
    tops, children = {a for a, _ in pairs}, {b for _, b in pairs}
    chained = tops & {b for a, b in pairs if a != b}
    one_parent_each = len(children) == len(pairs)
    both = f"{min(chained, default='')!r} is in both columns"
    advice = {"that is one node": AS_EDGES, "the columns are two levels": AS_LEVELS}
    if not headings:
        child_first = len(tops) == len(pairs) and not one_parent_each
        plain = one_parent_each and not tops & children
        if chained and one_parent_each and len(tops - children) > 1:
            warn(doubt(f"{both}, so they were read as parent and child.", advice))
        return "edges" if chained or child_first or plain else "levels"
    if chained and one_parent_each and (not ranks(headings) or "sub" in headings[1].casefold()):
        raise doubt(f"{both}.", advice)
    return "levels"


def _parent_column(table: Grid) -> list[int]:
    """The column headed as the parent, in a list that is empty if there is none."""
    header = table.header or []
    if any(word.startswith("grand") for heading in header for word in words(heading)):
        return []
    found = [index for index, heading in enumerate(header) if says(heading, PARENT)]
    return sorted(found, key=lambda index: not says(header[index], ID))[:1]


def _links_by_heading(table: Grid) -> _Reading | None:
    header = table.header or []
    others = [i for i, heading in enumerate(header) if heading and not says(heading, PARENT | NOTE)]
    if not _parent_column(table) or not others:
        return None
    [parent] = _parent_column(table)
    parents = set(table.column(parent))
    by_id = says(header[parent], ID) or is_numeric(table, parent)

    def likeness(index: int) -> tuple[bool, int, bool]:
        ids = set(table.column(index))
        shared = ids & {parent_id(cell, ids) for cell in parents} - {""}
        fits = by_id and says(header[index], ID) and not says(header[index], frozenset({"unnamed"}))
        return fits, len(shared), says(header[index], CHILD | NAME)

    child = max(others, key=likeness)
    others.remove(child)
    if not says(header[child], ID):
        if not any(likeness(child)) and others:
            return None  # "parent category,category,product" are levels.
        return "edges", [parent, child]
    named = [i for i in others if words(header[i]) == ["name"]]
    named = named or [i for i in others if says(header[i], NAME) and not says(header[i], ID)]
    named = named or [i for i in others if not says(header[i], ID) and not is_numeric(table, i)]
    if len(named) > 1:
        finding = f"Any of {[header[index] for index in named]} could hold the names."
        columns = Option("columns", [header[index] for index in (child, parent, named[0])])
        raise doubt(finding, {"it is the first": columns})
    return "ids", [child, parent, *named]


def _links_by_content(table: Grid) -> _Reading | None:
    """Ids without a header show as distinct values that a later column refers to."""
    if table.width not in (2, 3):
        return None
    for own, parent, *name in permutations(range(table.width)):
        ids, cells = set(table.column(own)), table.column(parent)
        if own > parent or "" in ids or len(ids) < len(table.rows):
            continue
        parents = [parent_id(cell, ids) for cell in cells]
        refers = not ids.isdisjoint(parents)
        differs = any(a != b for a, b in zip(table.column(own), parents, strict=True) if b)
        if refers and differs and "" in parents and (name or set(parents) <= ids | {""}):
            return "ids", [own, parent, *name]
    return None


def _path_column(table: Grid, columns: list[int], sep: str | None) -> list[int]:
    """The column of whole paths, in a list that is empty if there is none."""
    for index in columns:
        cells = table.column(index)[:1000]
        paths = split_paths([Row(0, [cell]) for cell in cells], sep)
        split = sum(len(names) > 1 and all(names) for _, names in paths)
        headed = table.header is not None and says(table.header[index], PATH)
        if len(columns) == 1 or (split and (headed or sep)):
            return [index]
        if 2 * split >= len(cells):
            shown = table.header[index] if table.header else index
            advice = {"so": Option("columns", [shown]), "the columns are levels": AS_LEVELS}
            raise doubt(f"Column {shown!r} seems to hold whole paths.", advice)
    return []


def _check_cells(table: Grid, columns: list[list[str]], required: list[int]) -> None:
    for position, cells in enumerate(columns):
        for row, cell in zip(table.rows, cells, strict=True):
            if "\n" in cell:
                raise ValueError(
                    f"The name in line {row.line} runs over several lines: {cell!r:.60}. "
                    "Remove the line break, or the stray quote."
                )
            if not cell and position in required:
                missing = "name" if position else "id"
                raise ValueError(
                    f"Line {row.line} has no {missing}. Fill it in, or remove the row."
                )
