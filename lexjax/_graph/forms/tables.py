"""Links in a table: a parent and a child, an id and its parents, or a parent and its children.

The taxonomy's reader finds the header and the columns. Only what a tree cannot have is added.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from lexjax._base import Option, count, listing
from lexjax._graph.forms.found import Edge, Found, doubts, of_ids, of_names, tops_and_inner
from lexjax._graph.order import check_size
from lexjax._taxonomy import detection

Table = detection.Table
Evidence = detection.Evidence

LINKED_FORMS = "ids", "edges", "children"
_TITLE = detection.NAME | detection.DESCRIPTION
_STARTS = "source", "from"
_PYTHON_LIST = re.compile(r"\[(.*)\]")


def read(table: Table) -> Found | None:
    """The links in `table`, or None if it has another form."""
    if not table.rows or not (choice := _choice(table)):
        return None
    found = _read_lines(table) if choice[0] == "children" else _read_columns(table, *choice)
    if table.above:
        start = " ".join(table.above[0].cells).strip()
        found.notes += [f"skipped {count(len(table.above), 'row')} above the header: {start!r:.60}"]
    if table.header is None and table.options.header is None:
        found.warnings += detection.suspect_titles(table.rows)
    return found


def _read_lines(table: Table) -> Found:
    lines = detection.children_lines(table)
    if table.header and not detection.children.is_headed(table) and table.options.header is None:
        lines.insert(0, table.header)  # Classes may be called as columns are.
    return of_names((parent, child) for parent, *below in lines for child in below or [""])


def _read_columns(table: Table, form: str, columns: Sequence[int]) -> Found:
    if table.doubt:
        raise table.doubt
    if form == "edges" and not table.chosen and table.headings[columns[1]].casefold() in _STARTS:
        columns = columns[::-1]
    directed = columns if form == "ids" else _directed(table, columns)
    child, parent, *name = columns if form == "ids" else (directed or columns)[::-1]
    check_size(len(set(table.columns[child])) - 1, len(table.rows))
    are_ids = form == "ids" or detection.says(table.headings[child], detection.ID)
    parents = _parent_columns(table, parent)
    found = _linked(table, parents, child, are_ids)
    used = {*parents, child, *_describe(found, table, parent, child, name)}
    if unused := [table.headings[index] or index for index in table.usable if index not in used]:
        found.notes.append(f"did not use {listing(unused)}")
    if not (directed or table.options.format):
        turn = "pass ", table.choice([child, parent]), "."
        as_tree = (
            None if table.headings[parent].casefold() in _STARTS else Option("format", "levels")
        )
        found.warnings += doubts(_pairs(table, parent, child), turn, as_tree)
    return found


def _choice(table: Table) -> tuple[str, Sequence[int]] | None:
    """The form of links and its columns, unless the evidence is for another form."""
    asked = table.options.format
    fits = [(name, fit) for name, fit in _fits(table) if asked in (None, name)]
    strongest = max((fit.evidence for _, fit in fits), default=Evidence.NONE)
    best = [(name, fit.columns) for name, fit in fits if fit.evidence == strongest]
    rivals = {name for name, _ in best if strongest} - set(LINKED_FORMS)
    if best and not rivals and (asked or strongest):
        return best[0]
    pair = next((fit.columns for name, fit in fits if name == "edges"), None)
    if pair is None:
        return None
    tops, inner = tops_and_inner(table.cells(pair))
    if strongest >= Evidence.MARKED:  # "category,subcategory" are levels, unless they chain on.
        is_linked = rivals == {"levels"} and len(inner) > len(tops)
        is_linked |= bool(inner) and any("super" in table.headings[i].casefold() for i in pair)
    elif rivals - {"levels"}:
        is_linked = bool(inner) and best[0][0] == "edges"
    else:  # A tree's reader prefers levels as soon as a name has several parents.
        is_linked = bool(inner) or (not table.header and len(table.usable) == 2)
    return ("edges", pair) if is_linked else None


def _fits(table: Table) -> Iterator[tuple[str, detection.Fit]]:
    if table.width == 3 and not table.header:  # There, ids are known by having one row each.
        once = list({row.cells[0]: row for row in table.rows}.values())
        yield from (("ids", fit) for fit in detection.ids.fits(Table(None, once, table.options)))
    for form in detection.FORMS:
        fits = list(form.fits(table))
        yield from ((form.FORMAT, fit) for fit in fits)
        if any(fit.evidence == Evidence.LINKED for fit in fits) and not table.options.format:
            return


def _directed(table: Table, pair: Sequence[int]) -> Sequence[int] | None:
    """The parent's column and the child's, if the user or the headings say which is which."""
    if table.chosen or detection.parent_column(table) == pair[0]:
        return pair
    if "".join(detection.words(table.headings[pair[1]])) in ("isa", "partof", "subclassof"):
        return pair[::-1]
    if ranks := detection.level_ranks(table, pair):
        return pair if ranks[0] < ranks[1] else pair[::-1]
    return None


def _pairs(table: Table, parent: int, child: int) -> list[Edge]:
    return list(zip(table.names(parent), table.names(child), strict=True))


def _parent_columns(table: Table, parent: int) -> list[int]:
    """`parent`, and the columns that continue it, as "parent 2" does "parent 1"."""
    if table.chosen or not detection.says(table.headings[parent], detection.PARENT):
        return [parent]
    stems = [[w for w in detection.words(each) if not w.isdecimal()] for each in table.headings]
    return [index for index, stem in enumerate(stems) if stem == stems[parent]]


def _linked(table: Table, parents: Sequence[int], child: int, are_ids: bool) -> Found:
    parent, *further = parents
    pairs = _pairs(table, parent, child)
    pairs += [pair for index in further for pair in _pairs(table, index, child) if pair[0]]
    own, cells = set(table.columns[child]), {cell for cell, _ in pairs}
    if are_ids and "" in own:
        line = table.rows[table.columns[child].index("")].line
        raise ValueError(f"Line {line} has no id. Fill it in, or remove the row.")
    known, is_plural = own | cells, "parents" in detection.words(table.headings[parent])
    above = {cell: [cell] if cell in own else _listed(cell, known, is_plural) for cell in cells}
    edges = [(each, below) for cell, below in pairs for each in above[cell]]
    if are_ids:
        return of_ids(edges, own)
    # pandas writes 7.0 for 7 in a column with gaps.
    meant = detection.parent_ids([cell for cell, _ in edges], own)
    return of_names((id or cell, below) for id, (cell, below) in zip(meant, edges, strict=True))


def _listed(cell: str, known: Collection[str], is_plural: bool) -> list[str]:
    """The parents in a cell such as "a|b", if each is known or the heading promises several."""
    if match := _PYTHON_LIST.fullmatch(cell):
        parts = [part.strip(" '\"") for part in match[1].split(",")]
        if is_plural or all(part in known or not part for part in parts):
            return parts
    for mark in "|;," + " " * is_plural:  # "sports car" is a name, even beside "sports" and "car".
        parts = [part.strip() for part in cell.split(mark)]
        if parts[1:] and ((is_plural and mark in "|;") or all(part in known for part in parts)):
            return list(filter(None, parts)) or [""]
    return [cell]


def _describe(
    found: Found, table: Table, parent: int, child: int, name: Sequence[int]
) -> list[int]:
    """Add the titles and the alternative ids, and return their columns."""
    headings = table.headings
    if not name and detection.is_coded(table, child):
        index = detection.title_column(table, child)
        name = [index] if index is not None and detection.says(headings[index], _TITLE) else []
    others = [index for index in table.usable if index not in (parent, child, *name)]
    alternative = [i for i in others if is_alternative_id(headings[i])]
    upper = [
        i for i in others if all(detection.says(headings[i], w) for w in (detection.PARENT, _TITLE))
    ]
    for index in name:
        found.add_titles(zip(table.columns[child], table.columns[index], strict=True))
    for index in upper[:1]:  # For the top nodes, which may have no row.
        found.titles = {
            id: text for id, text in table.cells([parent, index]) if text
        } | found.titles
    rows = (row for index in alternative for row in table.cells([child, index]))
    found.add_ids((id.strip(), node) for node, cell in rows for id in re.split("[|;,]", cell))
    return [*name, *alternative, *upper[:1]]


def is_alternative_id(heading: str) -> bool:
    """Whether a heading or a key is such as "alt_id"."""
    return "".join(detection.words(heading)).removesuffix("s") in ("altid", "alternativeid")
