"""A column for each level, of names or of codes and titles. Blanks may repeat the row above."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

from lexjax._base import check_depth, count
from lexjax._io.hierarchies import headings
from lexjax._io.hierarchies.codes import SECTION, code_in, most, paths_with_zeros, zeros_warning
from lexjax._io.hierarchies.grid import ARROW, Grid, is_name
from lexjax._io.hierarchies.headings import says
from lexjax._io.hierarchies.hierarchy import Hierarchy, MisfitError
from lexjax._io.hierarchies.linked import ends
from lexjax._io.hierarchies.lists import Names, coded, walk
from lexjax._io.rows import Row, trimmed

_NEEDS = "It needs a column for each level, coarsest first."


def marked_levels(grid: Grid) -> Hierarchy:
    """Levels that the file shows to be levels: by their headings, their codes or their steps."""
    return _read(grid, needs_sign=True)


def levels(grid: Grid) -> Hierarchy:
    """Levels that are just columns of names, each of which divides the classes to its left."""
    return _read(grid, needs_sign=False)


def _read(grid: Grid, *, needs_sign: bool) -> Hierarchy:
    format = grid.options.format
    is_literal = format == "levels" and bool(grid.chosen)
    body = grid.without_captions
    if not is_literal and any(map(body.is_coded, body.filled[:1])):
        grid = _aligned(body)
    titles = {} if is_literal else _titles(grid)
    keys = _keys(grid, titles)
    titles = {code: title for code, title in titles.items() if code in keys}
    codes = [index for index in keys if grid.is_coded(index)]
    if len(keys) < (1 if is_literal else 2) or (format == "codes" and len(codes) < 2):
        raise MisfitError(_NEEDS)
    if not (format or grid.chosen) and any(map(grid.nests, codes)):
        raise MisfitError("One column has the codes of every level.")
    check_depth(len(keys), "The table")
    rows = list(zip(*map(grid.names, keys), strict=True))
    starts = [row.index(next(filter(None, row), "")) for row in rows]
    is_stepped = _is_stepped(grid, rows, starts)
    if format == "outline" and not is_stepped:
        raise MisfitError("It needs the levels, or the one column that is indented.")
    are_ranked = len(grid.ranked(keys)) > 1
    grid.expect(grid.parent not in keys or keys[2:], "It has a column of parents.")
    # Codes that start afresh under each parent recur as well, but each has its title.
    tops, inner, _ = ends({(row[0], name) for row in set(rows) for name in row[1:] if name})
    is_chain = len(inner) > len(tops) and not (keys[0] in titles and grid.header)
    grid.expect(not is_chain or (are_ranked and keys[0] in codes), "Its parents are children too.")
    if needs_sign:
        has_titles = bool(titles) or grid.title(*keys) is not None
        grid.expect(are_ranked or is_stepped or (codes[1:] and has_titles), _NEEDS)
    if not (are_ranked or is_stepped or grid.chosen or (titles and grid.header)):
        _check_plain(grid, keys)

    if is_stepped:
        steps = [(d, trimmed([*row[d:]])) for d, row in zip(starts, rows, strict=True)]
        rows = walk(grid, steps)
    paths = [grid.path(row, line) for row, (line, _) in zip(rows, grid.rows, strict=True)]
    has_gaps = sum(len(p) < len(trimmed([*row])) for p, row in zip(paths, rows, strict=True))
    title = grid.title(*keys, *titles.values()) if keys[-1] in codes else None
    if (
        title is not None
        and grid.chosen
        and not says(grid.headings[title], headings.NAME | headings.DESCRIPTION)
    ):
        title = None
    if titles or title is not None:
        tree = _of_codes(grid, keys, titles, title, paths)
    else:
        tree = grid.listed(paths, keys)
    if has_gaps:
        tree.warnings.append(
            f"Skipped the empty levels within the paths of {count(has_gaps, 'row')}."
        )
    return tree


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
        elif len(words) == 1 == len(cells) - words[0] and sum(map(bool, cells)) > 1:
            rows.append((line, ["", *cells[:-1]], cells[-1]))
            places.add((len(trimmed(cells[:-1])), words[0], sum(map(bool, cells))))
        else:
            return grid
    is_staircase = len({at for _, at, _ in places}) > 1 and all(n == 2 for _, _, n in places)
    is_staircase &= not grid.is_unique(grid.filled[0])
    if grid.chosen or not (has_sections or is_staircase):
        return grid
    width, start = max(len(codes) for _, codes, _ in rows), 0 if has_sections else 1
    aligned = [Row(n, [*codes, *[""] * (width - len(codes)), t][start:]) for n, codes, t in rows]
    return replace(grid, header=None, rows=aligned, text="")


def _titles(grid: Grid) -> dict[int, int]:
    """For each column of codes, the column that is filled with it and varies only with it."""
    codes = [index for index in grid.candidates if grid.is_coded(index)]
    notes = headings.NOTE - headings.DESCRIPTION
    worded = [i for i in grid.chosen or grid.filled if grid.is_worded(i)]
    worded = [i for i in worded if not says(grid.headings[i], notes)]

    def is_title(index: int, key: Sequence[int]) -> bool:
        rows = [row for row in set(grid.cells([*key, index])) if row[-1] or row[-2]]
        nodes = len({row[:-1] for row in rows})
        own, its = (headings.subject(grid.headings[i]) for i in (index, key[-1]))
        if (
            own
            and its
            and own != its
            and headings.is_level(grid.headings[index]) > says(grid.headings[index], headings.NAME)
        ):
            return False
        is_told = own == its != frozenset()
        are_alike = len(rows) == nodes < 2 * len({row[-1] for row in rows})
        return all(row[-2] for row in rows) and (is_told or are_alike)

    def nearness(pair: tuple[int, int]) -> tuple[object, ...]:
        code, title = (grid.headings[index] for index in pair)
        return (
            headings.subject(code) == headings.subject(title),
            says(title, headings.NAME),
            says(title, headings.ENGLISH),
            -abs(pair[1] - pair[0]),
            (pair[1] > pair[0]) == (codes[0] < worded[0]),
        )

    # Codes that start afresh under each parent determine a title only with those to their left.
    found = [
        (code, index)
        for place, code in enumerate(codes, 1)
        for index in [i for i in worded if is_title(i, [code])]
        or [i for i in worded if place > 1 and is_title(i, codes[:place])]
        if code not in _endings(grid, codes)
    ]
    pairs: dict[int, int] = {}
    for code, index in sorted(found, key=nearness, reverse=True):
        if code not in pairs and index not in pairs.values():
            pairs[code] = index
    # Beside one column of ids, a column of names is a level unless it is headed as a title.
    titled = headings.NAME | headings.DESCRIPTION
    if len(pairs) == 1 and (len(codes) == 1 or grid.is_id(min(pairs))):
        return {code: i for code, i in pairs.items() if says(grid.headings[i], titled)}
    return pairs


def _endings(grid: Grid, codes: Sequence[int]) -> list[int]:
    """In A00, 1, A001 the middle column is only the end of the last."""
    triples = zip(codes, codes[1:], codes[2:], strict=False)
    return [t[1] for t in triples if all(a + b == c != a for a, b, c in grid.cells(t))]


def _keys(grid: Grid, titles: dict[int, int]) -> list[int]:
    """The columns that hold the nodes, coarsest first. Raises if another one could."""
    endings = _endings(grid, [index for index in grid.candidates if grid.is_coded(index)])
    columns = [i for i in grid.candidates if i not in titles.values() and i not in endings]
    if grid.chosen:
        return columns
    ranked = grid.ranked(columns)
    is_told = {i: i in ranked or headings.is_level(grid.headings[i]) for i in columns}
    # In biology a class lies above a family, but not in a list that has segments too.
    if sum(is_told.values()) == len(ranked):
        in_order = iter(ranked)
        columns = [next(in_order) if index in ranked else index for index in columns]
    ids = [
        i for i in columns if grid.is_id(i) and i not in ranked and not (is_told[i] and i in titles)
    ]
    rest = [index for index in columns if index not in ids]
    told = [
        index for index in rest if is_told[index] or not says(grid.headings[index], headings.NAME)
    ]
    # An id is a level only where it tells apart rows that are otherwise the same.
    if told and grid.kinds(*told) < len(grid.rows):
        own = [i for i in ids if i in titles] or [
            i for i in ids if i > told[0] and headings.subject(grid.headings[i])
        ]
        rest = [index for index in columns if index in rest or index in own[:1]]
    if rest and rest[0] not in ranked and grid.is_unique(rest[0]):
        if any(_groups(grid, rest[:1], index) for index in rest[1:]):
            if rest[0] in titles:
                return _finest_first(grid, rest, titles)
            finding = f"The {grid.called(rest[0])} has no value twice, so it is not the top level."
            grid.doubt(finding, choices=_choices(grid, rest))

    keys: list[int] = []
    for index in rest:
        if not keys or is_told[index] or index in titles or _divides(grid, keys, index):
            keys.append(index)
        elif not _describes(grid, keys, index, ranked):
            if (grid.header and keys[1:] + ranked) or _groups(grid, keys, index):
                finding = f"The {grid.called(index)} could be a level, or not."
                grid.doubt(
                    finding,
                    choices=[
                        {"format": "levels", "columns": grid.choice(keys)},
                        *_choices(grid, rest),
                    ],
                )
            keys.append(index)
    for end, index in enumerate(keys[1:], 1):
        is_sure = index in ranked and keys[end - 1] in ranked and keys[end - 1] < index
        if not is_sure and _groups(grid, keys[:end], index):
            finding = f"The {grid.called(index)} is coarser than the {grid.called(keys[end - 1])}."
            grid.doubt(finding, choices=_choices(grid, keys))
    return keys


def _divides(grid: Grid, above: Sequence[int], index: int) -> bool:
    """Whether rows that agree in the columns `above` differ in this one, or some start in it."""
    rows = set(grid.cells([*above, index]))
    return len(rows) > len({row[:-1] for row in rows}) or any(
        not any(r[:-1]) for r in rows if r[-1]
    )


def _groups(grid: Grid, above: Sequence[int], index: int) -> bool:
    """Whether a column puts the nodes of the columns `above` in groups, as a coarser level does."""
    rows = {row for row in grid.cells([*above, index]) if row[-1]}
    return len({row[-1] for row in rows}) < len(rows) == len({row[:-1] for row in rows})


def _describes(grid: Grid, keys: Sequence[int], index: int, ranked: Collection[int]) -> bool:
    """Whether a column that divides nothing plainly holds no nodes: it has titles or numbers."""
    if not grid.header:
        return grid.is_coded(keys[-1]) and grid.is_worded(index) and len(keys) > 1
    is_title = says(grid.headings[index], headings.NAME) or grid.is_coded(keys[-1])
    return is_title or not grid.is_worded(index) or keys[-1] in ranked or not grid.headings[index]


def _finest_first(grid: Grid, columns: list[int], titles: Collection[int]) -> list[int]:
    """The levels of a list of codes, after which come the groups that each is in."""
    keys = _chains(grid, columns)[0]
    for index in columns:
        is_level = index in titles or headings.is_level(grid.headings[index])
        is_level |= says(grid.headings[index], headings.CODE)
        if (index in keys) != is_level and 1 < grid.kinds(index) < len(grid.rows):
            choices = [{"format": "levels", "columns": grid.choice(keys)}]
            grid.doubt(f"The {grid.called(index)} could be a level, or not.", choices=choices)
    return keys


def _chains(grid: Grid, columns: Sequence[int]) -> list[list[int]]:
    """Columns of which each is a group of the next, up from the finest and from the next finest."""
    ordered = sorted(columns, key=lambda index: -grid.kinds(index))
    chains = []
    for start in range(min(2, len(ordered))):
        chain = [ordered[start]]
        for index in ordered[start + 1 :]:
            pairs = {pair for pair in grid.cells([chain[0], index]) if pair[0]}
            if most(grid.columns[index]) and 1 < grid.kinds(index) < len(pairs) == len(dict(pairs)):  # type: ignore[arg-type]
                chain.insert(0, index)
        chains.append(chain)
    return chains


def _is_stepped(grid: Grid, rows: Sequence[Names], starts: Sequence[int]) -> bool:
    """Whether rows leave their upper levels to the rows above, and never repeat them."""
    if grid.options.format == "outline" or not any(starts):
        return any(starts)
    tops = [row[0] for row in rows if row[0]]
    are_single = all(sum(map(bool, row)) < 2 for row in rows)
    # Where just one row starts late, a name may have been forgotten.
    is_habit = are_single or sum(map(bool, starts)) > 1
    is_regular = not starts[0] and all(a != b for a, b in pairwise(tops))
    return is_habit and is_regular and grid.options.format != "levels"


def _check_plain(grid: Grid, keys: Sequence[int]) -> None:
    """With nothing else to go by, the cells must be names, and some class must have several rows."""
    for index in keys:
        are_names = most(is_name(cell) and not ARROW.search(cell) for cell in grid.sample(index))
        grid.expect(are_names, f"The {grid.called(index)} does not hold names.")
    are_headed = all(headings.is_level(grid.headings[index]) for index in keys)
    if not (
        are_headed or grid.kinds(keys[0]) < len(grid.rows) or len(grid.rows) == 1 < 4 - len(keys)
    ):
        grid.doubt(f"No two rows share a class in {grid.called(keys[0])}.")


def _of_codes(
    grid: Grid, keys: list[int], titles: dict[int, int], title: int | None, typed: list[Names]
) -> Hierarchy:
    """The tree of levels of codes. `title` is for each row's last code, if `titles` have none."""
    paths = paths_with_zeros(typed) if all(map(grid.is_coded, keys)) else typed
    found: dict[Names, str] = {}
    disputed: dict[Names, str] = {}
    blank = [""] * len(grid.rows)
    texts = zip(*(grid.names(titles[key]) if key in titles else blank for key in keys), strict=True)
    for path, cells, row in zip(paths, grid.cells(keys), texts, strict=True):
        own = [text for cell, text in zip(cells, row, strict=True) if cell]
        for end, text in enumerate(own, len(path) - len(own) + 1):
            if text and found.setdefault(path[:end], text) != text:
                disputed[path[:end]] = text
    last = [] if title is None else zip(paths, grid.names(title), strict=True)
    last = [(path, text) for path, text in last if path not in found]
    tree = coded(paths, [*found.items(), *last])
    used = [*keys, *titles.values(), *([title] if title is not None and last else [])]
    for index in grid.ids(used):
        tree.ids = tree.ids | dict(zip(grid.columns[index], paths, strict=True)) | tree.ids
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
        for index in filter(grid.is_coded, keys)
    )
    return tree.named_by_titles() if are_ids and grid.options.format != "codes" else tree


def _choices(grid: Grid, columns: Sequence[int]) -> list[dict[str, object]]:
    """Options that read some of these columns as levels."""
    return [
        {"format": "levels", "columns": grid.choice(chain)}
        for chain in _chains(grid, columns)
        if chain[1:]
    ]


def choices(grid: Grid) -> list[dict[str, object]]:
    """Columns that could be levels, in a table that no layout explains."""
    return _choices(grid, grid.candidates)
