"""Layouts in which one column holds the names: paths, an outline or a flat list."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, product

from lexjax._io.hierarchies import headings
from lexjax._io.hierarchies.codes import most
from lexjax._io.hierarchies.grid import ARROW, INDENT, Grid, Names, is_name, shown_row
from lexjax._io.hierarchies.headings import says
from lexjax._io.hierarchies.hierarchy import Hierarchy, MisfitError

_OTHER_SEPS = "::", "&gt;", "/", "\\", "»", "|", ":", ".", " - "
_SPACED_ANGLE = re.compile(r"(?<!\S)>(?!\S)")
_FIELDS = re.compile(r"[^:]+:\s|\d+\s+\d+\s")  # "name: value" and "7 2 bell"
_NEEDS = "It needs the one column that holds the paths."


def paths(grid: Grid) -> Hierarchy:
    """A path on each line or in one column, as in "a > b > c"."""

    def is_path(index: int, split: list[Names]) -> bool:
        if grid.options.sep or grid.options.format or says(grid.headings[index], headings.PATH):
            return True
        # A title such as "cattle > 80 kg" has an arrow too, but shares its start with few.
        tops = [names[0] for names in split if names[1:]]
        return _are_most_split(split) and (len(set(tops)) < len(tops) or _have_parents(split))

    return _of_paths(grid, [grid.options.sep], is_path)


def other_paths(grid: Grid) -> Hierarchy:
    """Paths with a mark that names may hold too, such as "/". Each one's parent must be listed."""

    def is_path(index: int, split: list[Names]) -> bool:
        return grid.is_worded(index) and _are_most_split(split) and _have_parents(split)

    return _of_paths(grid, _OTHER_SEPS, is_path)


def plain_list(grid: Grid) -> Hierarchy:
    """One column of names, few of which are paths, if any."""
    if any(map(grid.is_id, grid.without_captions.filled[:1])):
        grid = grid.without_captions
    ids = list(filter(grid.is_id, grid.candidates))
    columns = [i for i in grid.candidates if i not in ids] or [grid.title(*ids) or ids[0]]
    named = [index for index in columns if says(grid.headings[index], headings.NAME)]
    if columns[1:] and not named:
        raise MisfitError(_NEEDS)
    index = (named or columns)[0]
    heading, names = grid.headings[index], grid.names(index)
    if grid.header and grid.candidates[1:]:
        grid.expect(grid.is_worded(index) or headings.is_heading(heading), "It has no names.")
        # Beside "product id", categories that repeat are a level above it.
        if headings.is_level(heading) and any(headings.subject(grid.headings[i]) for i in ids):
            grid.expect(grid.is_unique(index), "Its names repeat.")
    if not ids and most(not is_name(name) for name in names):
        row = next(row for row, name in zip(grid.rows, names, strict=True) if not is_name(name))
        grid.expect(False, f"{shown_row(row)} is not a name.", line=row.line)

    if not grid.filled[1:] and most(map(_FIELDS.match, names)):
        grid.doubt("Its lines could have several cells.", choices=[{"delimiter": " "}])
    for sep in _OTHER_SEPS if grid.is_worded(index) else ():
        split = _split(list(dict.fromkeys(names)), sep)
        tops = Counter(path[0] for path in split)
        if most(path[1:] for path in split) and most(tops[path[0]] > 1 for path in split):
            choices = [{"sep": sep}, {"format": "paths"}]
            grid.doubt(f"Most names hold {sep!r}, and could be paths.", choices=choices)
    split = _split(names, None)
    is_table = grid.filled[1:] and not grid.has_ids
    if is_table and not (grid.header or any(path[1:] for path in split)):
        for other in [i for i in ids if not all(map(str.isdecimal, grid.sample(i)))]:
            choices = [{"format": "paths"}, {"format": "levels"}]
            grid.doubt(f"The {grid.called(other)} could hold ids, or a level.", choices=choices)
    if is_table and not (most(path[1:] for path in split) or _have_parents(split)):
        row = next(row for row, path in zip(grid.rows, split, strict=True) if path[1:])
        grid.doubt(f"{shown_row(row)} could have a path, or a name with an arrow in it.")
    return _listed(grid, [index], grid.paths(split))


def outline(grid: Grid) -> Hierarchy:
    """Names in reading order, whose depth shows in an indent or in a column such as "Level"."""
    worded = list(filter(grid.is_worded, grid.candidates)) or grid.candidates
    index = next((i for i in worded if most(map(is_name, grid.sample(i)))), worded[0])
    if grid.depths and min(depths := grid.depths[1]) == 0 < max(depths):
        index = index if (title := grid.title(grid.depths[0])) is None else title
        names, steps = grid.names(index), [b - a for a, b in pairwise([-1, *depths])]
        if not (max(steps) == 1 and min(steps) < 0):  # Rows sorted by depth never step out.
            grid.doubt("It has a column of depths, but its rows do not follow their parents.")
    else:
        names, depths = _indents(grid, index, is_whole_line=grid.has_ids)
        if not any(depths) and grid.options.format:
            depths = _indents(grid, index, is_whole_line=True)[1]
        # One stray space is no indent, but a bullet on every line is.
        is_set_in = sum(depths) > 1 or set(names).isdisjoint(grid.columns[index])
        grid.expect(is_set_in and most(map(is_name, names)), "Its lines are not set in.")
        if grid.candidates[1:] and not is_set_in and not any(depths):
            raise MisfitError("It needs the levels, or the one column that is indented.")
        if grid.options.format:
            names = [name.removesuffix(":") for name in names]  # As YAML writes a parent.
    own = [(name,) if name else () for name in names]
    return _listed(grid, [index], grid.walk(zip(depths, own, strict=True)))


def _indents(grid: Grid, index: int, *, is_whole_line: bool) -> tuple[Sequence[str], list[int]]:
    """The names in a column, and how far each cell or its line is set in."""
    lines, names, indents = grid.text.split("\n"), [], []
    for row, cell in zip(grid.rows, grid.names(index), strict=True):
        line = lines[row.line - 1] if grid.text else ""
        before = line.partition(cell.partition('"')[0] or '"')[0]
        if is_whole_line:
            before = line[: len(line) - len(line.lstrip())]
        elif len(grid.columns) > 1:  # Only spaces within the cell count.
            before = before[len(before.rstrip(" \xa0")) :]
        names.append(name := INDENT.sub("", cell, 1) or cell)
        indent = len(before.replace('"', "").expandtabs(4)) + len(cell) - len(name)
        indents.append(indent if name else -1)
    least = min((indent for indent in indents if indent >= 0), default=0)
    return names, [max(indent - least, 0) for indent in indents]


def _of_paths(
    grid: Grid, seps: Sequence[str | None], is_path: Callable[[int, list[Names]], bool]
) -> Hierarchy:
    found: dict[int, list[Names]] = {}
    for index, sep in product(grid.candidates, seps):
        cells = "\n".join(grid.columns[index])
        if index not in found and (sep in cells if sep else ARROW.search(cells)):
            split = _split(grid.names(index), sep)
            if any(names[1:] for names in split) and is_path(index, split):
                found[index] = split
    if not found:
        raise MisfitError(_NEEDS)
    if len({tuple(map(len, split)) for split in found.values()}) > 1:
        choices = [{"columns": grid.choice([index])} for index in found]
        grid.doubt("Several columns hold paths.", choices=choices)
    return _listed(grid, list(found), grid.paths(found[next(iter(found))]))


def _have_parents(split: list[Names]) -> bool:
    known = set(split)
    return all(names[:-1] in known for names in known if names[1:])


def _are_most_split(split: list[Names]) -> bool:
    tops = {names[0] for names in split if names[1:]}
    return most(names[0] in tops for names in split if names[0])


def _split(texts: Sequence[str], sep: str | None) -> list[Names]:
    """Each text's names, split at `sep` or else at the commonest kind of arrow."""
    arrows = Counter(() if sep else ARROW.findall("\n".join(texts)))
    mark = sep or max(arrows, key=arrows.__getitem__, default=">")
    split = (text.split(mark) if sep or mark != ">" else _split_at_angles(text) for text in texts)
    found = [tuple(map(str.strip, names)) for names in split]
    if sep is not None and all(path[1:] and not path[0] for path in found if any(path)):
        return [path[1:] or path for path in found]  # "/bike/bell"
    return found


def _split_at_angles(text: str) -> list[str]:
    """Split at ">", but keep the names "<b>", ">50" and "x >= 1" whole."""
    names: list[str] = []
    for part in _SPACED_ANGLE.split(text):
        whole = "<" in part or ">=" in part or part.lstrip().startswith(">")
        names += [part] if whole and (part != text or part.count(">") == 1) else part.split(">")
    return names


def _listed(grid: Grid, used: Sequence[int], found: list[Names]) -> Hierarchy:
    """The tree of the first column used. Any other holds ids, numbers, titles or its names."""
    titles = []
    for index in grid.candidates:
        if index in used or grid.is_id(index) or grid.kinds(index) == 1 < len(found):
            continue
        rows, heading = set(zip(grid.columns[index], found, strict=True)), grid.headings[index]
        is_title = says(heading, headings.NAME) and len(rows) == len(set(found))
        # Beside a flat list, numbers may be all that shows the tree.
        is_number = grid.header and not (grid.is_worded(index) or headings.is_level(heading))
        is_number = is_number and any(path[1:] for path in found)
        if not (is_title or is_number or all(cell in ("", *path) for cell, path in rows)):
            choices = [{"columns": grid.choice(used[:1])}]
            grid.doubt(f"The {grid.called(index)} could hold classes too.", choices=choices)
        titles += [index] if is_title and any(cell not in path for cell, path in rows) else []
    tree = grid.listed(found, [*used[:1], *titles[:1]])
    for index in titles[:1]:
        tree.titles |= {
            path: title for path, title in zip(tree.nodes, grid.names(index), strict=True) if title
        }
    return tree
