"""A row for each node: its id, its parent's id and perhaps its name."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations

from lexjax._base import count, listing
from lexjax._taxonomy.forms.cells import is_code, share
from lexjax._taxonomy.forms.columns import (
    depth_column,
    is_coded,
    is_numeric,
    parent_column,
    title_column,
)
from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading, doubt
from lexjax._taxonomy.forms.headings import (
    CHILD,
    DESCRIPTION,
    ENGLISH,
    ID,
    NAME,
    NOTE,
    PARENT,
    says,
    words,
)
from lexjax._taxonomy.forms.links import linked, parent_ids
from lexjax._taxonomy.forms.listed import coded
from lexjax._taxonomy.forms.table import Table, spread
from lexjax._taxonomy.forms.zeros import with_zeros, zeros_warning
from lexjax._taxonomy.paths import Name

FORMAT, STRONGEST = "ids", Evidence.LINKED
NEEDS = "the id, the parent's id and, if there is one, the name"


def fits(table: Table) -> Iterator[Fit]:
    """The columns that headings show to be ids, or else that refer to each other as ids do."""
    columns, parent, evidence = table.chosen, parent_column(table), Evidence.LINKED
    if columns:
        evidence = evidence if columns[1:2] == [parent] else Evidence.NONE
    elif parent is not None and (own := child_column(table, parent)) is not None:
        is_id = says(table.headings[own], ID)
        columns = [own, parent, *(_name_column(table, own) if is_id else ())]
        evidence = evidence if is_id else Evidence.NONE
    elif not (columns := _by_content(table)):
        columns, evidence = list(range(table.width)), Evidence.NONE
    if len(columns) in (2, 3) and (evidence or table.options.format):
        yield Fit(evidence, columns, partial(read, table, *columns))


def child_column(table: Table, parent: int) -> int | None:
    """The column whose values the column `parent` refers to."""
    header = table.headings
    others = [i for i, heading in enumerate(header) if heading and not says(heading, PARENT | NOTE)]
    by_id = says(header[parent], ID) or is_numeric(table, parent)
    parents = spread(list(dict.fromkeys(table.columns[parent])))

    def likeness(index: int) -> tuple[bool, bool, int, bool]:
        ids = set(table.columns[index])
        shared = len(ids.intersection(parent_ids(parents, ids)) - {""})
        fits = by_id and says(header[index], ID) and "unnamed" not in words(header[index])
        distinct = len(ids) > 0.9 * len(table.rows)
        return (
            2 * shared > len(parents) and distinct,
            fits,
            shared,
            says(header[index], CHILD | NAME),
        )

    child = max(others, key=likeness, default=None)
    # "parent category,category,product" are levels.
    if child is None or (others[1:] and not any(likeness(child)) and not says(header[child], ID)):
        return None
    return child


def read(table: Table, own: int, parent: int, name: int | None = None) -> Reading:
    """The tree of these columns. Without names the ids serve, and a description is their title."""
    typed = _filled(table, own, "id")
    ids, parents = _told_apart(table, typed, parent_ids(table.names(parent), set(typed)))
    known = set(ids)
    # Some databases make a top node its own parent.
    parents = ["" if above == id else above for id, above in zip(ids, parents, strict=True)]
    unlisted = sorted(set(parents) - known - {""})
    if unlisted and "" in parents:
        raise ValueError(
            f"{ids[parents.index(unlisted[0])]!r} has the parent {unlisted[0]!r}, but no row has "
            "that id. Add the row, or leave the parent empty at the top level."
        )
    names: dict[Name, str] = {}
    for id, called in zip(ids, () if name is None else _filled(table, name, "name"), strict=False):
        if names.setdefault(id, called) != called:
            raise ValueError(f"Id {id} is both {names[id]!r} and {called!r}. Change one id.")
    reading = linked(zip(parents, ids, strict=True), names)
    if names and len(unlisted) > 1:
        reading.warnings.append(
            f"{count(len(unlisted), 'parent')} have no row, and are top nodes that are called by "
            f"their ids: {listing(unlisted, 3)}."
        )
    if not names:
        add_titles(reading, table, own, ids)
    reading.warnings += zeros_warning(typed, ids)
    return reading


def add_titles(reading: Reading, table: Table, own: int, codes: Sequence[str]) -> None:
    """Where the nodes are named by each row's code, make those their ids, and add their titles."""
    if is_coded(table, own):
        reading.ids = {str(path[-1]): path for path in reading.paths}
        index = title_column(table, own)
        if index is not None and says(table.headings[index], NAME | DESCRIPTION):
            paths = [reading.ids.get(code, ()) for code in codes]
            reading.titles = coded(paths, table.columns[index]).titles


def _told_apart(
    table: Table, ids: Sequence[str], parents: list[str]
) -> tuple[Sequence[str], list[str]]:
    """Codes that repeat since they lost their zeros get them back, if their parents agree."""
    if len(set(ids)) == len(ids) or not all(map(is_code, ids)):
        return ids, parents
    codes, nesting = with_zeros(list(ids), (depth_column(table) or (0, None))[1])
    typed = dict(zip(codes, ids, strict=True)) | {"": ""}
    found = [nesting.parents[code] for code in codes]
    return (codes, found) if [typed[code] for code in found] == parents else (ids, parents)


def _name_column(table: Table, own: int) -> list[int]:
    """The column of names, in a list that is empty if there is none."""
    header = table.headings
    others = [i for i in table.usable if header[i] and not says(header[i], PARENT | NOTE)]
    others = [index for index in others if index != own and not says(header[index], ID)]
    named = [i for i in others if words(header[i]) == ["name"]]
    named = named or [i for i in others if says(header[i], NAME)]
    named = [i for i in named if all(table.columns[i])] or named
    named = [i for i in named if says(header[i], ENGLISH)] or named
    if not named and not any(says(heading, DESCRIPTION) for heading in header):
        named = [i for i in others if not is_numeric(table, i)]
    elif not named:  # Beside a description, only a column with a name for every row will do.
        named = [i for i in others if all(table.columns[i]) and _is_varied(table, i)]
    if len(named) > 1 and table.options.format in (None, "ids"):
        finding = f"Any of {[header[index] for index in named]} could hold the names."
        parent = parent_column(table) or 0
        raise doubt(finding, {"it is the first": table.choice([own, parent, named[0]])})
    return named[:1]


def _is_varied(table: Table, index: int) -> bool:
    cells = table.sample(index)
    is_worded = not (is_numeric(table, index) or is_coded(table, index))
    return is_worded and 2 * len(set(cells)) > len(cells)


def _by_content(table: Table) -> list[int]:
    """Ids show as distinct values that a later column refers to, unless the node is at the top."""
    for own, parent, *name in permutations(range(table.width) if table.width in (2, 3) else (0, 0)):
        cells = table.columns[own]
        if own >= parent or "" in (ids := set(cells)) or len(ids) < len(cells):
            continue
        if ids.isdisjoint(cell.removesuffix(".0") for cell in table.sample(parent)):
            continue
        parents = parent_ids(table.columns[parent], ids)
        differs = any(a != b for a, b in zip(cells, parents, strict=True) if b)
        known = share(ids.__contains__, list(filter(None, parents)))
        enough = known >= 0.5 and all(table.columns[name[0]]) if name else known == 1
        # If no parent recurs, and names are others' ids, both columns list children.
        borrowed = any(b in ids and a != b for a, b in table.cells([own, *name, own][:2]))
        shared = len(set(filter(None, parents))) < sum(map(bool, parents))
        if differs and "" in parents and enough and (shared or not borrowed):
            return [own, parent, *name]
    return []


def _filled(table: Table, index: int, what: str) -> Sequence[str]:
    cells = table.names(index)
    if "" in cells:
        line = table.rows[cells.index("")].line
        raise ValueError(f"Line {line} has no {what}. Fill it in, or remove the row.")
    return cells
