"""What the forms share whose rows each give a path: ids, titles, and rows that are no class."""

from collections import Counter
from collections.abc import Sequence

from lexjax._base import count, listing
from lexjax._io import Row
from lexjax._taxonomy.forms.cells import on_one_line
from lexjax._taxonomy.forms.columns import id_column, is_coded, parent_column, title_column
from lexjax._taxonomy.forms.evidence import Reading
from lexjax._taxonomy.forms.header import suspect_titles
from lexjax._taxonomy.forms.headings import DESCRIPTION, NAME, says
from lexjax._taxonomy.forms.links import root_note, top_rows, twins_warning
from lexjax._taxonomy.forms.table import Table
from lexjax._taxonomy.paths import Name, Path, checked_path, show_path


def listed(table: Table, columns: Sequence[int], names: Sequence[Sequence[Name]]) -> Reading:
    """The reading in which each row has these `names`, from these columns, and perhaps an id."""
    lines = [line for line, _ in table.rows]
    paths = [checked_path([*each], "line", line) for each, line in zip(names, lines, strict=True)]
    reading = Reading(paths)
    if table.options.header is None:
        rows = [Row(n, [*map(str, path)]) for n, path in zip(lines, paths, strict=True) if path]
        reading.warnings += suspect_titles(rows if table.width == 1 else table.rows)
    _drop_root(table, columns, reading)
    if (ids := id_column(table, columns)) is not None:
        add_ids(reading, table.columns[ids])
    elif all(is_coded(table, index) for index in columns):
        titles = title_column(table, columns[-1])
        if titles is not None and says(table.headings[titles], NAME | DESCRIPTION):
            return coded(reading.paths, table.columns[titles])
    return reading


def coded(paths: Sequence[Path], titles: Sequence[str]) -> Reading:
    """The reading of paths whose names are codes, each with the title of its last node."""
    titles = on_one_line(titles)
    reading, nodes = Reading(paths), dict(zip(paths, titles, strict=True))
    if len(nodes) < len(paths):
        nodes, repeats = _without_repeats(paths, titles)
        reading.notes += [f"merged {count(repeats, 'row')} with others of one code"] * bool(repeats)
    nodes.pop((), None)
    reading.titles = nodes if all(titles) else {path: t for path, t in nodes.items() if t}
    unlisted = {path[:-1] for path in nodes} - nodes.keys()
    above = {path[:end] for path in unlisted for end in range(1, len(path) + 1)} - nodes.keys()
    every = [*nodes, *sorted(above)]
    reading.ids = {str(path[-1]): path for path in every}
    if len(reading.ids) < len(every):  # Some lists number each node's children afresh.
        uses = Counter(path[-1] for path in every)
        reading.ids = {id: path for id, path in reading.ids.items() if uses[id] == 1}
    return reading


def add_ids(reading: Reading, ids: Sequence[str]) -> None:
    """Give each path its id, unless paths repeat so often that the ids are those of examples."""
    pairs = list(dict.fromkeys(p for p in zip(ids, reading.paths, strict=True) if all(p)))
    uses = Counter(path for _, path in pairs)
    if len(uses) < 0.75 * len(pairs) or len(dict(pairs)) < len(pairs):
        reading.notes.append("left out the ids, since they do not each stand for one class")
        return
    twins = [path for path, number in uses.items() if number > 1]
    inner = {path[:-1] for path in uses} - {()} if twins else set()
    # Only where every node has a row is a second row another node. Its children could be either's.
    if twins and inner <= uses.keys() and inner.isdisjoint(twins):
        apart = {id: (*p[:-1], f"{p[-1]} ({id})") for id, p in pairs if uses[p] > 1}
        reading.paths = [apart.get(id, path) for id, path in zip(ids, reading.paths, strict=True)]
        reading.warnings.append(twins_warning(list(apart.values())))
    else:
        apart = {}
        if twins:
            reading.warnings.append(
                f"Rows with different ids but one path were merged into {count(len(twins), 'node')}"
                f": {listing([*map(show_path, twins)], 3)}. To keep them apart, rename them."
            )
    reading.ids = {id: apart.get(id, path) for id, path in pairs}
    reading.titles = {apart.get(id, path): str(path[-1]) for id, path in pairs}


def left_out(rows: Sequence[Row], reason: str) -> list[str]:
    """The warning for rows that a form skips, in a list that is empty if there are none."""
    if not rows:
        return []
    first = f"line {rows[0].line}, {' '.join(rows[0].cells).strip()!r:.60}"
    return [f"Left out {count(len(rows), 'row')} {reason}, such as {first}."]


def _without_repeats(paths: Sequence[Path], titles: Sequence[str]) -> tuple[dict[Path, str], int]:
    """Each node's one title, and how many rows only repeat a node."""
    nodes: dict[Path, str] = {}
    for path, title in zip(paths, titles, strict=True):
        if path and title and nodes.get(path, "") not in ("", title):
            raise ValueError(
                f"The code {path[-1]} is both {nodes[path]!r:.60} and {title!r:.60}. Change one. "
                "If a spreadsheet took leading zeros away, store the codes as text."
            )
        nodes[path] = title or nodes.get(path, "")
    return nodes, sum(map(bool, paths)) - sum(map(bool, nodes))


def _drop_root(table: Table, columns: Sequence[int], reading: Reading) -> None:
    """Leave out a root that the table's column of parents would leave out too."""
    parent, paths = parent_column(table), reading.paths
    if parent is not None and parent not in columns and len({path[:1] for path in paths}) == 1:
        tops = top_rows(table, parent)
        if len(paths) > 1 and len(tops) == 1 and len(paths[tops[0]]) == 1:
            reading.notes.append(root_note(paths[0][0]))
            reading.paths = [path[1:] for path in paths]
