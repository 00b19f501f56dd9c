"""A column for each level, of names or of codes and titles. Blanks may repeat the row above."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from lexjax._base import check_depth, count
from lexjax._io.hierarchies import headings
from lexjax._io.hierarchies.code_lists import coded
from lexjax._io.hierarchies.codes import SECTION, code_in, most, paths_with_zeros, zeros_warning
from lexjax._io.hierarchies.grid import ARROW, Grid, Names, is_name
from lexjax._io.hierarchies.headings import says
from lexjax._io.hierarchies.hierarchy import Hierarchy, MisfitError
from lexjax._io.hierarchies.linked import ends
from lexjax._io.label_cells import EMPTY_RANK
from lexjax._io.rows import Row, trimmed

Titles = dict[int, int]  # For a column of codes, the column of their titles.

_NEEDS = "It needs a column for each level, coarsest first."
_TITLE = headings.NAME | headings.DESCRIPTION


def marked_levels(grid: Grid) -> Hierarchy:
    """Levels that the file shows to be levels: by their headings, their codes or their steps."""
    return levels(grid, needs_sign=True)


def levels(grid: Grid, *, needs_sign: bool = False) -> Hierarchy:
    """Columns of which each divides the classes of the one before."""
    format = grid.options.format
    if len(grid.filled) < 2:
        raise MisfitError(_NEEDS)
    if any(map(grid.without_captions.is_coded, grid.without_captions.filled[:1])):
        grid = _aligned(grid.without_captions)
    titles = _titles(grid)
    keys = _keys(grid, titles)
    titles = {code: title for code, title in titles.items() if code in keys}
    codes = list(filter(grid.is_coded, keys))
    if len(keys) < 2 or (format == "codes" and len(codes) < 2):
        raise MisfitError(_NEEDS)
    check_depth(len(keys), "The table")
    rows = list(zip(*map(grid.names, keys), strict=True))
    are_ranked = bool(grid.ranked(keys))
    # Beside its title, a blank is a code that is missing.
    is_titled = codes == keys[:-1] and not are_ranked and all(row[-1] for row in rows)
    is_stepped = not is_titled and _is_stepped(grid, rows)
    if format == "outline" and not (is_stepped or are_ranked):
        raise MisfitError("It needs the levels, or the one column that is indented.")
    title = grid.title(*keys, *titles.values()) if keys[-1] in codes else None
    if title is not None and grid.chosen and not says(grid.headings[title], _TITLE):
        title = None

    grid.expect(grid.chosen or not any(map(grid.nests, codes)), "One column has every level.")
    _check_not_links(grid, keys, rows, is_told=keys[0] in titles)
    if not (are_ranked or is_stepped or (codes[1:] and (titles or title is not None))):
        grid.expect(not needs_sign, _NEEDS)
        _check_names(grid, keys)

    if is_stepped:
        rows = grid.walk((_start(row), trimmed([*row[_start(row) :]])) for row in rows)
    paths = grid.paths(rows)
    is_coded = bool(titles) or title is not None
    tree = _of_codes(grid, keys, titles, title, paths) if is_coded else grid.listed(paths, keys)
    if gaps := sum("" in trimmed([*row]) for row in rows):
        tree.warnings.append(f"Skipped the empty levels within the paths of {count(gaps, 'row')}.")
    return tree


def choices(grid: Grid) -> list[dict[str, Any]]:
    """Options that read columns as levels which the cells alone show to nest."""
    columns = sorted(grid.candidates, key=lambda index: (-grid.kinds(index), grid.is_coded(index)))
    chains = [
        _chain(grid, [first, *(i for i in columns if 2 * grid.kinds(i) <= grid.kinds(first))])
        for first in columns[:2]
    ]
    return [{"format": "levels", "columns": grid.choice(chain)} for chain in chains if chain[1:]]


def _aligned(grid: Grid) -> Grid:
    """A staircase of codes whose titles step in with them, with the titles in a last column.

    Headings such as "Section A: Bikes" get a first column of their own.
    """
    rows, places, has_sections = [], set(), False
    for line, cells in grid.rows:
        words = [i for i, cell in enumerate(cells) if cell and code_in(cell) != cell]
        if words and (section := SECTION.match(cells[words[0]])) and not any(cells[: words[0]]):
            rest = [section[2], *cells[words[0] + 1 :]]
            rows.append((line, [section[1]], next(filter(None, rest), "")))
            has_sections = True
        elif words in ([len(cells) - 1], []) and any(cells[:-1]):
            rows.append((line, ["", *cells[:-1]], cells[-1]))
            places.add((len(cells), sum(map(bool, cells))))
        else:
            return grid
    is_staircase = len(places) > 1 and all(filled == 2 for _, filled in places)
    if grid.chosen or not (
        has_sections or (is_staircase and not all(grid.columns[grid.filled[0]]))
    ):
        return grid
    width, start = max(len(codes) for _, codes, _ in rows), 0 if has_sections else 1
    aligned = [Row(n, [*codes, *[""] * (width - len(codes)), t][start:]) for n, codes, t in rows]
    return replace(grid, header=None, rows=aligned, text="")


def _titles(grid: Grid) -> Titles:
    """For each column of codes, the column that is filled with it and varies only with it."""
    codes = [index for index in _columns(grid) if grid.is_coded(index) or grid.has_iris(index)]
    codes = [i for i in codes if grid.header or grid.is_all_codes(i)]
    ranked = grid.ranked(grid.candidates)
    notes = headings.NOTE - headings.DESCRIPTION
    worded = [i for i in grid.chosen or grid.filled if grid.is_worded(i) and i not in codes]
    worded = [i for i in worded if not says(grid.headings[i], notes)]
    subjects = list(map(headings.subject, grid.headings))

    def is_title(index: int, key: Sequence[int]) -> bool:
        heading, rows = grid.headings[index], set(grid.cells([*key, index]))
        if {index, key[-1]} <= set(ranked) or any(row[-1] and not row[-2] for row in rows):
            return False
        if subjects[index] == subjects[key[-1]] != frozenset():
            return True
        nodes = {row[:-1] for row in rows if row[-2]}
        is_level = headings.is_level(heading) and subjects[key[-1]] and not says(heading, _TITLE)
        varies = len(nodes) < 2 * len({row[-1] for row in rows if row[-1]})
        return len(nodes) == sum(bool(row[-2]) for row in rows) and varies and not is_level

    def nearness(pair: tuple[int, int]) -> tuple[object, ...]:
        code, title = pair
        return (
            subjects[code] == subjects[title],
            says(grid.headings[title], headings.NAME),
            says(grid.headings[title], headings.ENGLISH),
            -abs(title - code),
            (title > code) == (codes[0] < worded[0]),
        )

    # Codes that start afresh under each parent determine a title only with those to their left.
    found = [
        (code, index)
        for place, code in enumerate(codes, 1)
        for index in [i for i in worded if is_title(i, [code])]
        or [i for i in worded if place > 1 and is_title(i, codes[:place])]
    ]
    pairs: Titles = {}
    for code, index in sorted(found, key=nearness, reverse=True):
        if code not in pairs and index not in pairs.values():
            pairs[code] = index
    # Beside one column of codes, a column of names is a level unless it is headed as their title.
    if len(pairs) == 1 and (len(codes) == 1 or grid.is_id(min(pairs))):
        return {
            c: i
            for c, i in pairs.items()
            if says(grid.headings[i], _TITLE) or subjects[c] == subjects[i] != frozenset()
        }
    # With no headings, it takes a pattern that holds throughout to tell titles from names.
    are_filled = all(bool(a) == bool(b) for pair in pairs.items() for a, b in grid.cells(pair))
    is_regular = are_filled and len({title - code for code, title in pairs.items()}) == 1
    is_regular &= {*pairs, *pairs.values()} >= set(_columns(grid))
    if pairs and not (grid.header or is_regular or _show_codes(grid, codes, pairs.values())):
        return pairs if _is_said_to_be_titles(grid, min(pairs.values())) else {}
    return pairs


def _show_codes(grid: Grid, codes: Sequence[int], titles: Collection[int]) -> bool:
    """Whether the finest codes are numbers or continue those above, and titles end every row."""
    nest = all(not b or b[0].isdecimal() or b.startswith(a) for a, b in grid.cells(codes[-2:]))
    are_last = min(titles) > max(codes) and all(map(all, grid.cells(titles)))
    return nest and are_last and all(map(grid.is_all_codes, codes))


def _is_said_to_be_titles(grid: Grid, index: int) -> bool:
    """Whether the format says so of a column that could be a level. Raises if none is named."""
    choices = [{"format": "levels"}, {"format": "codes"}]
    grid.doubt(f"The {grid.called(index)} could be a level, or titles.", choices=choices)
    return grid.options.format == "codes"


def _columns(grid: Grid) -> list[int]:
    """The candidates, less one that only holds the end of the next, as in A00, 1, A001."""
    triples = zip(grid.candidates, grid.candidates[1:], grid.candidates[2:], strict=False)
    endings = [t[1] for t in triples if all(a + b == c != a for a, b, c in grid.cells(t))]
    return grid.chosen or [index for index in grid.candidates if index not in endings]


def _keys(grid: Grid, titles: Titles) -> list[int]:
    """The columns that hold the nodes, coarsest first. Raises if another one could."""
    columns = [index for index in _columns(grid) if index not in titles.values()]
    if grid.chosen:
        return columns
    ranked = grid.ranked(columns)
    told = [i for i in columns if i in ranked or headings.is_level(grid.headings[i])]
    if len(told) == len(ranked):  # A class lies above a family, but not beside a segment.
        in_order = iter(ranked)
        columns = [next(in_order) if index in ranked else index for index in columns]
    columns = _without_attributes(grid, columns, titles, ranked, told)

    keys, unsure = columns[:1], []
    for index in columns[1:]:
        if index in told or index in titles or _divides(grid, keys, index):
            keys.append(index)
        elif not _describes(grid, keys, index, are_ranked=bool(ranked)):
            unsure += [index] if grid.header and keys[1:] else []
            keys.append(index)
    # Unless headings say otherwise, no level has fewer names than the one above it.
    for above, index in pairwise(keys):
        fewer, more = (_names(grid, titles.get(each, each), index) for each in (index, above))
        if fewer < more and not (above in ranked and index in ranked and above < index):
            chain = _chain(grid, sorted(columns, key=lambda index: -grid.kinds(index)))
            coded = [i for i in columns if says(grid.headings[i], headings.CODE)]
            if chain[1:] and set(chain) == {*told, *titles, *coded} & set(columns):
                return chain  # The finest level came first.
            grid.doubt(f"The {grid.called(index)} has fewer names than the {grid.called(above)}.")
    for index in unsure[:1]:
        choice = {"format": "levels", "columns": grid.choice([i for i in keys if i not in unsure])}
        grid.doubt(f"The {grid.called(index)} could be a level, or not.", choices=[choice])
    return keys


def _without_attributes(
    grid: Grid, columns: list[int], titles: Titles, ranked: list[int], told: list[int]
) -> list[int]:
    """The columns less those that only number the rows, or say something of every row."""
    if ranked:  # Beside these, another column must divide their classes or group them.
        others = [] if _is_stepped(grid, grid.cells(ranked)) else columns
        kept = [i for i in others if _divides(grid, ranked, i) or _chain(grid, [ranked[0], i])[1:]]
        columns = [index for index in columns if index in told or index in kept]
    levels = {*ranked, *(index for index in told if index in titles)}
    ids = [index for index in columns if grid.is_id(index) and index not in levels]
    groups = [i for i in columns if i in told or not says(grid.headings[i], _TITLE)]
    groups = [index for index in groups if index not in ids]
    # An id is a level where it tells apart rows that are otherwise the same, and has a name.
    if groups and grid.kinds(*groups) < len(grid.rows):
        named = [index for index in ids if index in titles]
        named += [index for index in ids if headings.subject(grid.headings[index])]
        ids = [index for index in ids if index not in named[:1]]
    # With no heading, codes are ids only if the next level has fewer names, or if they are numbers.
    if not grid.header and groups and grid.is_unique(groups[0]):
        ids = [index for index in ids if all(map(str.isdecimal, grid.sample(index)))]
    columns = [index for index in columns if index not in ids]
    varied = [i for i in columns if not grid.header or i in told or grid.kinds(i) > 1]
    return varied if varied[1:] else columns


def _names(grid: Grid, index: int, filled: int) -> int:
    """How many names a column has, in the rows where the column `filled` is."""
    return len({name for name, cell in grid.cells([index, filled]) if cell and name})


def _divides(grid: Grid, above: Sequence[int], index: int) -> bool:
    """Whether rows that agree in the columns `above` differ in this one, or some start in it."""
    rows = set(grid.cells([*above, index]))
    starts = any(row[-1] and not any(row[:-1]) for row in rows)
    return starts or len(rows) > len({row[:-1] for row in rows})


def _describes(grid: Grid, keys: Sequence[int], index: int, *, are_ranked: bool) -> bool:
    """Whether a column that divides nothing plainly holds no nodes, but titles or numbers."""
    if not grid.header:
        is_title = grid.is_coded(keys[-1]) and grid.is_worded(index) and len(keys) > 1
        if is_title and not _show_codes(grid, keys, [index]):
            return _is_said_to_be_titles(grid, index)
        return is_title
    heading = grid.headings[index]
    if not are_ranked and says(heading, headings.CODE) and grid.kinds(index) < grid.kinds(*keys):
        return False
    is_title = says(heading, headings.NAME) or grid.is_coded(keys[-1])
    return is_title or are_ranked or not (heading and grid.is_worded(index))


def _chain(grid: Grid, columns: Sequence[int]) -> list[int]:
    """The first column, below those of the others that each put the one before in groups."""
    chain = list(columns[:1])
    for index in columns[1:]:
        pairs = {pair for pair in grid.cells([chain[0], index]) if pair[0]}
        is_function = len(pairs) == len({name for name, _ in pairs})
        if is_function and most(grid.columns[index]) and 1 < grid.kinds(index) < len(pairs):
            chain.insert(0, index)
    return chain


def _start(row: Names) -> int:
    """The place of the first cell that is filled."""
    return row.index(next(filter(None, row), ""))


def _is_stepped(grid: Grid, rows: Sequence[Names]) -> bool:
    """Whether rows leave their upper levels to the rows above, and never repeat them."""
    starts = list(map(_start, rows))
    if grid.options.format == "outline" or not any(starts):
        return any(starts)
    tops = [row[0] for row in rows if row[0]]
    # Where just one row starts late, a name may have been forgotten.
    is_habit = all(sum(map(bool, row)) < 2 for row in rows) or sum(map(bool, starts)) > 1
    is_regular = not starts[0] and all(a != b for a, b in pairwise(tops))
    return is_habit and is_regular


def _check_not_links(grid: Grid, keys: list[int], rows: list[Names], *, is_told: bool) -> None:
    """In links, parents recur as children. So do titled codes that count afresh at each level."""
    are_ranked = bool(grid.ranked(keys))
    is_told |= are_ranked and (grid.is_coded(keys[0]) or len(grid.filled) > 2)
    tops, inner, _ = ends({(row[0], name) for row in set(rows) for name in row[1:] if name})
    refers = grid.is_unique(keys[1]) and {row[0] for row in rows} <= {row[1] for row in rows}
    recur = len(inner) > len(tops) and not (is_told and grid.header)
    is_headed = grid.parent in keys and len(grid.candidates) == 2
    grid.expect(not (recur or is_headed or (refers and not are_ranked)), "It may be links.")


def _check_names(grid: Grid, keys: Sequence[int]) -> None:
    """With nothing else to go by, the cells must be names, and classes must have several rows."""
    if grid.chosen:
        return
    for index in keys:
        are_names = most(is_name(cell) and not ARROW.search(cell) for cell in grid.sample(index))
        grid.expect(are_names, f"The {grid.called(index)} does not hold names.")
    is_headed = all(headings.is_level(grid.headings[index]) for index in keys)
    if not (is_headed or grid.kinds(keys[0]) < len(grid.rows)):
        grid.doubt(f"No two rows share a class in {grid.called(keys[0])}.")


def _of_codes(
    grid: Grid, keys: list[int], titles: Titles, title: int | None, typed: list[Names]
) -> Hierarchy:
    """The tree of levels of codes. `title` is for each row's last code, if `titles` have none."""
    paths = paths_with_zeros(typed) if all(map(grid.is_coded, keys)) else typed
    found, disputed, blank = dict[Names, str](), dict[Names, str](), [""] * len(grid.rows)
    texts = zip(*(grid.names(titles[key]) if key in titles else blank for key in keys), strict=True)
    for path, cells, row in zip(paths, grid.cells(keys), texts, strict=True):
        own = [t for c, t in zip(cells, row, strict=True) if c and not EMPTY_RANK.fullmatch(c)]
        for end, text in enumerate(own, len(path) - len(own) + 1):
            if text and found.setdefault(path[:end], text) != text:
                disputed[path[:end]] = text
    last = zip(paths, blank if title is None else grid.names(title), strict=True)
    untitled = [(path, text) for path, text in last if text and path not in found]
    tree = coded(paths, [*found.items(), *untitled])
    used = [*keys, *titles.values(), *([title] if title is not None and untitled else [])]
    for index in grid.ids(used):
        tree.add_other_ids(
            p for p in zip(grid.columns[index], paths, strict=True) if p[0] not in tree.ids
        )
    tree.warnings += zeros_warning(*([("", *p)[-1] for p in each] for each in (typed, paths)))
    for node, text in list(disputed.items())[:1]:
        tree.warnings.append(
            f"Kept the first of several titles for {count(len(disputed), 'code')}: {node[-1]} is "
            f"{found[node]!r:.60}, and not {text!r:.60}."
        )
    tree = grid.described(tree, paths, used)
    # Beside "family id", a column "family" holds the names. Beside "family", they are titles.
    are_ids = all(
        index in titles
        and headings.is_id(grid.headings[index])
        and not says(grid.headings[titles[index]], headings.NOTE)
        for index in keys
        if index in titles or grid.is_coded(index)
    )
    return tree.named_by_titles() if are_ids and grid.options.format != "codes" else tree
