"""Layouts in which one column holds the nodes: codes, paths, an outline or a flat list."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise, product

from lexjax._base import MAX_DEPTH, check_depth, count, listing
from lexjax._io.hierarchies import headings
from lexjax._io.hierarchies.codes import (
    Nesting,
    code_in,
    count_up,
    empty_sections,
    most,
    nest,
    with_zeros,
    zeros_warning,
)
from lexjax._io.hierarchies.grid import ARROW, INDENT, Grid, is_name
from lexjax._io.hierarchies.headings import says
from lexjax._io.hierarchies.hierarchy import Hierarchy, MisfitError, every_node
from lexjax._io.hierarchies.lengths import split_codes, suggest_lengths

Names = tuple[str, ...]

_OTHER_SEPS = "::", "&gt;", "/", "\\", "»", "|", ":", ".", " - "
_SPACED_ANGLE = re.compile(r"(?<!\S)>(?!\S)")
_LOOSE_NUMBER = re.compile(r"(\d[\d.]*+)\)?\s++(.+)")
_FIELDS = re.compile(r"[^:]+:\s|\d+\s+\d+\s")  # "name: value" and "7 2 bell"


def codes(grid: Grid) -> Hierarchy:
    """A column of codes that show the tree, as 11, 111 and 1111 do, and perhaps their titles."""
    grid = grid.without_captions
    named = grid.ranked(filter(grid.is_worded, grid.candidates))
    is_stated = named and 2 * grid.kinds(*named) > len(grid.rows) and not grid.options.code_lengths
    grid.expect(not is_stated, "It has a column of names for each level.")
    columns = [i for i in grid.candidates if grid.is_coded(i) and most(grid.columns[i])]
    columns = [i for i in columns if not says(grid.headings[i], headings.PARENT)]
    if grid.chosen and (grid.options.format or grid.options.code_lengths):
        columns = [i for i in grid.chosen if grid.is_coded(i)] or grid.chosen[:1]
    # The column that lists the classes has the most values, unless it only numbers the rows.
    columns = [i for i in columns if not _numbers_rows(grid, i)] or columns
    columns.sort(
        key=lambda i: (
            not says(grid.headings[i], headings.CODE) or not grid.is_unique(i),
            -grid.kinds(i),
        )
    )
    if columns[1:] and not (grid.options.code_lengths or grid.chosen):
        # Beside other codes, it must show that it holds every level, and is not just one of them.
        are_levels = sum(headings.is_level(grid.headings[i]) for i in columns) > 1
        if not (nested := list(filter(grid.nests, columns))) and (are_levels or not grid.header):
            raise MisfitError("Its codes are in several columns.")
        columns, is_alone = nested or columns, bool(nested)
    else:
        is_alone = True
    if not columns:
        raise MisfitError("It needs the codes and their titles.")
    return _code_list(grid, columns[0], is_alone=is_alone)


def _numbers_rows(grid: Grid, index: int) -> bool:
    cells = grid.columns[index]
    is_open = not headings.is_level(grid.headings[index]) and grid.is_unique(index)
    return (
        is_open
        and all(map(str.isdecimal, cells))
        and (count_up(cells) or all(int(b) == int(a) + 1 for a, b in pairwise(cells)))
    )


def coded(paths: Sequence[Names], titles: Iterable[tuple[Names, str]] = ()) -> Hierarchy:
    """The tree of paths whose names are codes."""
    found, nodes = Hierarchy(list(paths)), every_node(paths)
    found.add_titles(titles)
    uses = Counter(node[-1] for node in nodes)  # Some lists number each node's children afresh.
    found.ids = {str(node[-1]): node for node in nodes if uses[node[-1]] == 1}
    return found


def _code_list(grid: Grid, index: int, *, is_alone: bool) -> Hierarchy:
    lengths = grid.options.code_lengths
    uncoded = [row for row, c in zip(grid.rows, grid.columns[index], strict=True) if not code_in(c)]
    grid = grid.without(uncoded, "with no code")
    if not grid.rows:
        raise MisfitError("It needs the codes and their titles.")
    typed = _without_stars(list(map(code_in, grid.columns[index])))
    title = grid.title(index)
    titles = [""] * len(typed) if title is None else grid.names(title)
    # Where most codes have several titles, those are the leaves, and the codes are their groups.
    uses = Counter(code for code, _ in set(zip(typed, titles, strict=True)))
    are_groups = 2 * len(uses) <= uses.total() or (bool(lengths) and len(uses) < uses.total())
    if are_groups or lengths:
        found, nesting = typed, nest(list(uses), lengths)
    else:
        found, nesting = with_zeros(typed, grid.depths and grid.depths[1])
    is_nested = any(nesting.parents.values())
    if not (is_nested or is_alone or lengths):
        raise MisfitError("Its codes are in several columns.")
    if not (lengths or grid.options.format):
        has_titles = most(titles) and 2 * len(set(titles)) > len(titles)
        _check_codes(grid, index, found, nesting, has_titles=has_titles, are_groups=are_groups)
        for line, cells in uncoded[:1]:
            grid.doubt(f"Line {line}, {' '.join(cells).strip()!r:.60}, has no code.")
        if found != typed and nesting.faults:
            grid.doubt("Its codes seem to have lost their leading zeros.")
    if not lengths and (empty := empty_sections(nesting)):
        raise ValueError(
            f"No codes follow the sections {listing(empty, 3)}, so it is not clear which are "
            "in them. Put each section above its codes, or add a column of parents."
        )

    notes = []
    if lengths and not nesting.ends and not any(re.search(r"[\Wx]$|XX$", c) for c in found):
        paths = _split(found, nesting, lengths)
    elif stated := _by_depths(grid, found, nesting):
        paths = stated
    else:
        paths = list(map(nesting.path, found))
        if nesting.ends and not lengths:
            ends = ", ".join(map(str, nesting.ends))
            notes.append(f"took zeros as padding, and levels to end after digits {ends}")
    used = [index, *([] if title is None else [title])]
    for other in _levels_above(grid, paths, used):
        paths = [(top, *path) for top, path in zip(grid.columns[other], paths, strict=True)]
        used.append(other)
    for other in set(grid.filled) - set(used) if not grid.header else ():
        # With no heading to call them notes, other codes must be on the rows' paths.
        on_path = all(c in ("", *path) for c, path in zip(grid.columns[other], paths, strict=True))
        is_number = all(re.fullmatch(r"[\d.,]*", cell) for cell in grid.sample(other))
        grid.expect(on_path or is_number or grid.is_worded(other), "It has other codes too.")
    if are_groups:
        leaves = [(*path, name) if name else path for path, name in zip(paths, titles, strict=True)]
        tree = grid.listed(leaves, used)
        tree.ids = coded(paths).ids | tree.ids
    else:
        tree = grid.described(coded(paths, zip(paths, titles, strict=True)), paths, used)
        if repeats := len(paths) - len(set(paths)):
            notes.append(f"merged {count(repeats, 'row')} with others of one code")
    tree.notes += notes
    tree.warnings += zeros_warning(typed, found)
    return tree


def _without_stars(codes: list[str]) -> list[str]:
    """One star or stop after a code is no part of it, unless it pads the code."""
    if len(set(map(len, codes))) == 1:
        return codes
    return [code[:-1] if code[-1] in ".*" and code[-2].isalnum() else code for code in codes]


def _check_codes(
    grid: Grid,
    index: int,
    codes: list[str],
    nesting: Nesting,
    *,
    has_titles: bool,
    are_groups: bool,
) -> None:
    """Any ids have some that start as others do. In a code list all do, down from one top level."""
    heading, parents = grid.headings[index], nesting.parents
    is_code = says(heading, headings.CODE)
    is_id = headings.is_id(heading) and not is_code and not are_groups
    grid.expect(has_titles or is_code or len(grid.filled) == 1, "Its codes have no titles.")
    grid.expect(
        not count_up(parents) or (nesting.ends and not is_id), "Its codes only number the rows."
    )
    if all(map(str.isalpha, parents)):  # "A" and "AB" may well be two names.
        grid.expect(has_titles and most(parents.values()), "Few codes continue another.")
    lengths = suggest_lengths(parents)
    choices = [{"code_lengths": lengths}] if lengths else []
    if not any(parents.values()):
        grid.expect(lengths and not is_id, "No code continues another.")
        finding = "No code is listed above another, so it is not clear where their levels end."
        grid.doubt(finding, choices=choices)
    for code in nesting.orphans[:1]:
        grid.expect(
            not is_id and (is_code or most(parents.values())), "Few codes continue another."
        )
        line = grid.rows[codes.index(code)].line
        grid.doubt(f"The code {code} in line {line} has no parent in the list.", choices=choices)
    are_numbers = all(code.isdecimal() and code[0] != "0" for code in parents)
    rise = are_numbers and all(int(a) < int(b) for a, b in pairwise(codes))
    # One pair such as 3 and 32 comes about by chance.
    is_chance = (
        are_numbers
        and not is_code
        and [len(parent) for parent in parents.values() if parent] == [1]
    )
    if count_up(parents) or is_chance or (rise and (is_id or (nesting.faults and not is_code))):
        grid.doubt(f"The numbers in {grid.called(index)} could be codes that nest, or just ids.")


def _split(codes: list[str], nesting: Nesting, lengths: Sequence[int]) -> list[Names]:
    """The paths of codes whose levels have these lengths, below their sections and ranges."""
    split = split_codes([code for code in codes if code not in nesting.headings], lengths)
    paths = []
    for code in codes:
        above = [each for each in nesting.path(code) if each in nesting.headings]
        width = len(re.split("[-–]", above[-1])[0]) if above and not above[-1].isalnum() else 0
        own = [str(n) for n in split.get(code, ()) if len(str(n)) > width or n in nesting.parents]
        paths.append((*above, *own))
    return paths


def _by_depths(grid: Grid, codes: list[str], nesting: Nesting) -> list[Names] | None:
    """The paths that a column of levels gives, such as 1 and 2 or Major and Minor.

    It places the codes that break the list's pattern. The codes must bear out each of its levels,
    and no code may leave the branch that it continues.
    """
    for index in grid.filled if nesting.faults and len(nesting.parents) == len(codes) else ():
        rank = {cell: depth for depth, cell in enumerate(dict.fromkeys(grid.columns[index]))}
        depths = [rank[cell] for cell in grid.columns[index]]
        if 1 < len(rank) <= min(MAX_DEPTH, len(codes) - 1) and "" not in rank:
            paths = walk(
                grid, [(depth, (code,)) for depth, code in zip(depths, codes, strict=True)]
            )
            agree = defaultdict(list)
            for depth, path in zip(depths, paths, strict=True):
                agree[depth].append(nesting.parents[path[-1]] == ("", *path)[-2])
            stay = all(nesting.parents[path[-1]] in ("", *path) for path in paths)
            if stay and all(map(most, agree.values())):
                return paths
    return None


def _levels_above(grid: Grid, paths: Sequence[Names], used: Collection[int]) -> list[int]:
    """The columns that put the top codes in groups, finest first. They hold nodes too."""
    above, tops = [], [path[0] for path in paths]
    others = [index for index in grid.candidates if index not in used and all(grid.columns[index])]
    for index in sorted(others, key=lambda index: (-grid.kinds(index), grid.is_worded(index))):
        cells = grid.columns[index]
        if 1 < grid.kinds(index) < len(set(tops)) == len(set(zip(tops, cells, strict=True))):
            if not (headings.is_level(grid.headings[index]) or grid.chosen):
                choice = {"format": "codes", "columns": grid.choice([index, *used])}
                grid.doubt(f"The {grid.called(index)} could hold a level.", choices=[choice])
                continue
            above.append(index)
            tops = list(cells)
    return above


def paths(grid: Grid) -> Hierarchy:
    """A path on each line or in one column, as in "a > b > c"."""
    sep = grid.options.sep

    def is_path(index: int, split: list[list[str]]) -> bool:
        if sep or grid.options.format or says(grid.headings[index], headings.PATH):
            return True
        # A title such as "cattle > 80 kg" has an arrow too, but shares its start with few.
        long = [names[0] for names in split if names[1:]]
        return _is_whole(split) or (_are_most_split(split) and len(set(long)) < len(long))

    return _of_paths(grid, [sep], is_path)


def other_paths(grid: Grid) -> Hierarchy:
    """Paths with a mark that names may hold too, such as "/". Each one's parent must be listed."""
    return _of_paths(grid, _OTHER_SEPS, lambda i, split: grid.is_worded(i) and _is_whole(split))


def _is_whole(split: list[list[str]]) -> bool:
    known = set(map(tuple, split))
    return _are_most_split(split) and all(names[:-1] in known for names in known if names[1:])


def _are_most_split(split: list[list[str]]) -> bool:
    tops = {names[0] for names in split if names[1:]}
    return most(names[0] in tops for names in split if names[0])


def _of_paths(
    grid: Grid, seps: Sequence[str | None], is_path: Callable[[int, list[list[str]]], bool]
) -> Hierarchy:
    found: dict[int, list[list[str]]] = {}
    for index, sep in product(grid.candidates, seps):
        cells = "\n".join(grid.columns[index])
        if index not in found and (sep in cells if sep else ARROW.search(cells)):
            split = split_paths(grid.names(index), sep)
            if any(names[1:] for names in split) and is_path(index, split):
                found[index] = split
    if not found:
        raise MisfitError("It needs the one column that holds the paths.")
    if len({tuple(map(len, split)) for split in found.values()}) > 1:
        choices = [{"columns": grid.choice([index])} for index in found]
        grid.doubt("Several columns hold paths.", choices=choices)
    return _path_list(grid, min(found), found[min(found)], list(found))


def _path_list(grid: Grid, index: int, split: list[list[str]], used: Sequence[int]) -> Hierarchy:
    listed = [grid.path(names, line) for names, (line, _) in zip(split, grid.rows, strict=True)]
    _check_others(grid, used, listed)
    tree = grid.listed(listed, [index])
    numbers = [_LOOSE_NUMBER.fullmatch(path[0]) for path in listed if path]
    if (
        all(numbers)
        and any(path[1:] for path in listed)
        and len({m[1] for m in numbers if m}) == len(listed) > len({m[2] for m in numbers if m})
    ):
        tree.warnings.append(
            f"Each line starts with its own number, as in {listed[0][0]!r}, which was read as "
            "part of the name. If it is an id, write it as '1 - a > b', or remove it."
        )
    return tree


def split_paths(texts: Sequence[str], sep: str | None) -> list[list[str]]:
    """Each text's names, split at `sep` or else at the commonest kind of arrow."""
    if sep is None:
        arrows = Counter(ARROW.findall("\n".join(texts)))
        arrow = arrows.most_common(1)[0][0] if arrows else ">"
        split = [_split_at_angles(text) if arrow == ">" else text.split(arrow) for text in texts]
    else:
        split = [text.split(sep) for text in texts]
    found = [[name.strip() for name in names] for names in split]
    if sep is not None and all(len(path) > 1 and not path[0] for path in found if any(path)):
        return [path[1:] or path for path in found]  # "/bike/bell"
    return found


def _split_at_angles(text: str) -> list[str]:
    """Split at ">", but keep the names "<b>", ">50" and "x >= 1" whole."""
    names: list[str] = []
    for part in _SPACED_ANGLE.split(text):
        whole = "<" in part or ">=" in part or part.lstrip().startswith(">")
        names += [part] if whole and (part != text or part.count(">") == 1) else part.split(">")
    return names


def _check_others(grid: Grid, used: Sequence[int], paths: Sequence[Names]) -> None:
    """Raise if another column could hold nodes: it is no id, number, title or name on the path."""
    for index in grid.candidates:
        cells, heading = grid.columns[index], grid.headings[index]
        if index in used or grid.is_id(index) or len(set(cells)) == 1 < len(cells):
            continue
        is_title = says(heading, headings.NAME) and len(set(paths)) == len(
            set(zip(paths, cells, strict=True))
        )
        # Beside a flat list, numbers may be all that shows the tree.
        is_number = grid.header and not grid.is_worded(index) and not headings.is_level(heading)
        is_number = is_number and any(path[1:] for path in paths)
        if not (
            is_title or is_number or all(c in ("", *p) for c, p in zip(cells, paths, strict=True))
        ):
            choices = [{"columns": grid.choice([each])} for each in used]
            grid.doubt(f"The {grid.called(index)} could hold classes too.", choices=choices)


def outline(grid: Grid) -> Hierarchy:
    """Names in reading order, whose depth shows in an indent or in a column such as "Level"."""
    worded = [index for index in grid.candidates if grid.is_worded(index)] or grid.candidates
    worded = [index for index in worded if most(map(is_name, grid.sample(index)))] or worded
    if grid.depths and min(depths := grid.depths[1]) == 0 < max(depths):
        index = grid.title(grid.depths[0])
        index = worded[0] if index is None else index
        names, steps = list(grid.names(index)), [b - a for a, b in pairwise([-1, *depths])]
        # Rows that are sorted by depth never step out.
        if not (max(steps) == 1 and min(steps) < 0):
            grid.doubt("It has a column of depths, but its rows do not follow their parents.")
    else:
        index = worded[0]
        names, depths = _indents(grid, index, index)
        if max(depths) == 0 and grid.options.format:  # The whole line may be set in.
            depths = _indents(grid, index, 0)[1]
        is_bulleted = set(names).isdisjoint(grid.columns[index])
        # One stray space is no indent.
        is_indented = max(depths) > 1 or sum(depths) > 1 or is_bulleted
        grid.expect(is_indented and most(map(is_name, names)), "Its lines are not set in.")
        if grid.candidates[1:] and max(depths) == 0 and not is_bulleted:
            raise MisfitError("It needs the levels, or the one column that is indented.")
        if grid.options.format:
            names = [name.removesuffix(":") for name in names]  # As YAML writes a parent.
    listed = walk(
        grid, [(d, (name,) if name else ()) for d, name in zip(depths, names, strict=True)]
    )
    _check_others(grid, [index], listed)
    return grid.listed(listed, [index])


def _indents(grid: Grid, index: int, indented: int) -> tuple[list[str], list[int]]:
    """The names in the column `index`, and how far each cell of `indented` is set in."""
    lines, names, indents = grid.text.split("\n"), [], []
    for (line, _), cell, mark in zip(
        grid.rows, grid.names(index), grid.columns[indented], strict=True
    ):
        before = lines[line - 1].partition(mark.partition('"')[0] or '"')[0] if grid.text else ""
        if grid.has_ids:  # The indent is before the id.
            before = lines[line - 1][: -len(lines[line - 1].lstrip())]
        elif len(grid.columns) > 1:  # Only spaces within the cell count.
            before = before[len(before.rstrip(" \xa0")) :]
        names.append(name := INDENT.sub("", cell, 1) or cell)
        indents.append(len(before.replace('"', "").expandtabs(4)) + len(cell) - len(name))
    least = min((indent for indent, name in zip(indents, names, strict=True) if name), default=0)
    return names, [
        indent - least if name else 0 for indent, name in zip(indents, names, strict=True)
    ]


def walk(grid: Grid, steps: Sequence[tuple[int, Sequence[str]]]) -> list[Names]:
    """Each row's path, from its depth and its names: the nearest shallower rows above, and those."""
    found: list[Names] = []
    depths, path = list[int](), list[str]()
    for (line, _), (depth, names) in zip(grid.rows, steps, strict=True):
        if names:
            while depths and depths[-1] >= depth:
                del depths[-1], path[-1]
            if depth > 0 and not depths:
                raise ValueError(f"Line {line} is set in, but has no parent above it. Add one.")
            depths += range(depth, depth + len(names))
            path += names
            if len(path) > MAX_DEPTH:
                check_depth(len(path), f"Line {line}")
        found.append(tuple(path) if names else ())
    return found


def plain_list(grid: Grid) -> Hierarchy:
    """One column of names, few of which are paths, if any."""
    if any(map(grid.is_id, grid.without_captions.filled[:1])):
        grid = grid.without_captions
    ids = [index for index in grid.candidates if grid.is_id(index)]
    columns = [index for index in grid.candidates if index not in ids] or [
        grid.title(*ids) or ids[0]
    ]
    index = next((i for i in columns if says(grid.headings[i], headings.NAME)), columns[0])
    if grid.options.sep or (columns[1:] and not says(grid.headings[index], headings.NAME)):
        raise MisfitError("It needs the one column that holds the paths.")
    names = grid.names(index)
    # Beside "product id", names that repeat are a level above it.
    is_level = any(headings.subject(grid.headings[each]) for each in ids)
    grid.expect(
        not (
            is_level and grid.kinds(index) < len(names) and headings.is_level(grid.headings[index])
        ),
        "Its names repeat.",
    )
    is_told = headings.is_heading(grid.headings[index]) or not grid.header
    grid.expect(grid.is_worded(index) or is_told or not grid.candidates[1:], "It has no names.")
    for (line, _), name in zip(grid.rows, names, strict=True):
        if not is_name(name) and not (ids or most(map(is_name, names[:1000]))):
            grid.expect(False, f"Line {line}, {name!r:.60}, is not a name.", line=line)
            break
    pairs = [name.split() for name in names]
    are_pairs = all(len(pair) == 2 for pair in pairs) and {a for a, _ in pairs} & {
        b for _, b in pairs
    }
    if len(grid.columns) == 1 and (are_pairs or most(map(_FIELDS.match, names))):
        grid.doubt("Its lines could have several cells.", choices=[{"delimiter": " "}])
    for sep in _OTHER_SEPS if grid.is_worded(index) else ():
        split = split_paths(list(dict.fromkeys(names)), sep)
        if most(path[1:] for path in split) and not most(
            n == 1 for n in Counter(p[0] for p in split).values()
        ):
            grid.doubt(
                f"Most names hold {sep!r}, and could be paths.",
                choices=[{"sep": sep}, {"format": "paths"}],
            )
    split = split_paths(names, None)
    if grid.filled[1:] and not grid.has_ids and not most(path[1:] for path in split):
        known = set(names)
        for (line, _), name, path in zip(grid.rows, names, split, strict=True):
            if path[1:] and path[0] not in known:
                grid.doubt(f"Line {line}, {name!r:.60}, could be a path or one name.")
    return _path_list(grid, index, split, [index])
