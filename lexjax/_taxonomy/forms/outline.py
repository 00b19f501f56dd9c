"""Rows in reading order, whose depth shows in an indent, a staircase of columns, or a number."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise, takewhile

from lexjax._base import MAX_DEPTH, check_depth
from lexjax._io import trimmed
from lexjax._taxonomy.forms.cells import (
    CODE,
    INDENT,
    SECTION,
    are_names,
    codes_and_titles,
    is_code,
    share,
)
from lexjax._taxonomy.forms.columns import (
    depth_column,
    id_column,
    is_coded,
    is_numeric,
    name_columns,
    nests,
    title_column,
)
from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading
from lexjax._taxonomy.forms.listed import coded, left_out, listed
from lexjax._taxonomy.forms.table import Table, spread
from lexjax._taxonomy.forms.zeros import paths_with_zeros
from lexjax._taxonomy.paths import Path

FORMAT, STRONGEST = "outline", Evidence.CODED
NEEDS = "the levels, or the one that is indented"

_Step = tuple[int, Sequence[str]]  # A row's depth from 0, and its names from there down.


def fits(table: Table) -> Iterator[Fit]:
    """Each way in which the rows step in and out."""
    if fit := next(_coded_staircase(table), None):
        yield fit
        return
    names = name_columns(table)
    yield from _numbered(table, names)
    worded = [index for index in names if not is_numeric(table, index)] or names
    worded = [index for index in worded if are_names(table.sample(index))] or worded
    if len(worded) == 1 and table.text:
        if worded[0]:  # The whole line may be set in, though numbers can merely be aligned.
            for fit in _indented(table, worded[0], 0):
                yield fit._replace(evidence=Evidence.NONE)
        yield from _indented(table, worded[0], worded[0])
    if len(names) > 1:
        yield from _staircase(table, names)


def steps_in_and_out(depths: Sequence[int]) -> bool:
    """Whether depths are in reading order. Rows that are sorted by depth never step out."""
    jumps = [after - before for before, after in pairwise([-1, *depths])]
    return depths[0] == 0 and min(jumps) < 0 and sum(jump > 1 for jump in jumps) <= len(jumps) / 20


def walk(table: Table, steps: Sequence[_Step]) -> list[Path]:
    """Each row's path: the nearest shallower rows above it, and then its own names."""
    paths: list[Path] = []
    depths, path = list[int](), list[str]()
    for (line, _), (depth, names) in zip(table.rows, steps, strict=True):
        if names:
            while depths and depths[-1] >= depth:
                del depths[-1], path[-1]
            if depth > 0 and not depths:
                raise ValueError(f"Line {line} is set in, but has no parent above it. Add one.")
            depths += range(depth, depth + len(names))
            path += names
            if len(path) > MAX_DEPTH:
                check_depth(len(path), f"Line {line}")
        paths.append(tuple(path) if names else ())
    return paths


def _indented(table: Table, index: int, indented: int) -> Iterator[Fit]:
    """The names in the column `index`, at the depths to which the column `indented` is set in."""
    cells, indents, names = table.columns[index], [], []
    for (line, _), cell, mark in zip(table.rows, cells, table.columns[indented], strict=True):
        before = table.lines[line - 1].partition(mark.partition('"')[0] or '"')[0]
        if table.width > 1:  # Only spaces within the cell are its indent.
            before = before[len(before.rstrip(" \xa0")) :]
        names.append(name := INDENT.sub("", cell, 1) or cell)
        indents.append(len(before.replace('"', "").expandtabs(4)) + len(cell) - len(name))
        if len(indents) == 2000 and max(indents) == min(indents) and not table.options.format:
            return
    least = min(indent for indent, name in zip(indents, names, strict=True) if name)
    deeper = [indent - least for indent, name in zip(indents, names, strict=True) if name]
    if max(deeper) > 1 or 3 * sum(deeper) > len(deeper) + 1:  # One stray space is no indent.
        has_codes = any(nests(table, other) for other in table.usable if other != index)
        is_outline = not deeper[0] and are_names(spread(names)) and not has_codes
        evidence = Evidence.PATTERN if is_outline else Evidence.NONE
    elif (table.options.format and index == indented) or names != list(cells):
        evidence = Evidence.PATTERN if set(cells).isdisjoint(names) else Evidence.NONE  # Bullets.
    else:
        return
    if table.options.format:
        names = [name.removesuffix(":") for name in names]  # As YAML writes a parent.
    yield Fit(evidence, [index], partial(_read_column, table, index, names, indents, least))


def _read_column(
    table: Table, index: int, names: Sequence[str], depths: Sequence[int], least: int = 0
) -> Reading:
    table.names(index)
    codes, titles = codes_and_titles(names) or ([""], [])
    has_codes = all(codes) and len(set(codes)) == len(codes) and not all(map(str.isalpha, codes))
    names = codes if has_codes else names
    steps = [(d - least, [name] if name else []) for d, name in zip(depths, names, strict=True)]
    paths = walk(table, steps)
    return coded(paths, titles) if has_codes else listed(table, [index], paths)


def _numbered(table: Table, names: list[int]) -> Iterator[Fit]:
    """A column such as "Level" gives each row's depth."""
    if (found := depth_column(table)) is None or min(depths := found[1]) < 0:
        return
    ids = id_column(table, found[:1])
    index = title_column(table, found[0] if ids is None else ids)
    if index is not None and (steps_in_and_out(depths) or table.options.format):
        read = partial(_read_column, table, index, table.columns[index], depths)
        yield Fit(Evidence.PATTERN, [found[0], index], read)


def _staircase(table: Table, columns: list[int]) -> Iterator[Fit]:
    """Names that are left out stand in a row above."""
    if all(table.columns[columns[0]]) and not table.options.format:
        return
    rows = table.cells(columns)
    depths = list(map(_start, rows))
    width = max(depths) + 1
    # A column in which no row starts is a level only if it always continues the one before.
    while width < len(columns) and all(row[width - 1] for row in rows if row[width]):
        width += 1
    steps = [(d, trimmed([*row[d:width]])) for d, row in zip(depths, rows, strict=True)]
    tops = [row[0] for row in rows if row[0]]
    # Where other rows do repeat their first level, a blank is a name that was forgotten.
    is_regular = len(set(tops)) == len(tops) and not depths[0]
    enough = sum(map(bool, depths)) > (0 if all(len(names) < 2 for _, names in steps) else 1)
    evidence = Evidence.PATTERN if is_regular and enough else Evidence.NONE
    yield Fit(evidence, columns[:width], partial(_read_steps, table, columns[:width], steps))


def _start(row: Sequence[str]) -> int:
    """The place of the first cell that is filled."""
    return row.index(next(filter(None, row), ""))


def _read_steps(table: Table, columns: list[int], steps: Sequence[_Step]) -> Reading:
    for index in columns:
        table.names(index)
    return listed(table, columns, walk(table, steps))


def _coded_staircase(table: Table) -> Iterator[Fit]:
    """Each row has its code in the column of its level, perhaps after its parents', and a title."""
    for start in range(min(2, len(table.usable) - 2)):  # The first column may number the rows.
        columns = table.usable[start:]
        # A row of one cell may be a title, a heading or a footnote.
        rows = [row for row in spread(table.cells(columns)) if row.count("") < len(row) - 1]
        sample = list(map(_coded_step, rows))
        whole = [(depth, codes) for depth, codes, title in sample if codes and title]
        if len(whole) <= 0.7 * len(sample) or 3 * len(rows) < min(len(table.rows), 500):
            continue
        if not is_coded(table, columns[0]):
            continue
        if share(is_code, [title for _, _, title in sample if title]) > 0.4:
            continue
        ends = {depth + len(codes) for depth, codes in whole}
        extends = all(any(b.startswith(a) for a, b in pairwise(codes)) for _, codes in whole)
        if max(ends) < 2 or not (len(ends) > 1 or extends):
            continue
        firsts = list(filter(None, table.columns[columns[0]]))
        if len(set(firsts)) == len(table.rows) or nests(table, columns[max(ends) - 1]):
            # One column lists all the codes.
            continue
        steps = [_coded_step(row) for row in table.cells(columns)]
        if _skips_levels([(depth, codes) for depth, codes, _ in steps if codes and depth >= 0]):
            continue
        tops = [codes[0] for depth, codes, _ in steps if codes and not depth]
        alone = {codes[0] for depth, codes, _ in steps if len(codes) == 1 and not depth}
        stepped = any(depth > 0 for depth, codes, _ in steps if codes)
        if (stepped and steps[0][0] <= 0) or (
            len(set(tops)) < len(tops) and (extends or alone == set(tops))
        ):
            used = columns[: max(ends) + 1]
            yield Fit(Evidence.CODED, used, partial(_read_coded, table, steps))


def _skips_levels(steps: Sequence[_Step]) -> bool:
    """Whether many rows start more than one of the levels in use below the row before."""
    levels = sorted({depth for depth, _ in steps})
    gaps = [
        any(depth + len(codes) <= level < after for level in levels)
        for (depth, codes), (after, _) in pairwise(steps)
    ]
    return sum(gaps) > len(steps) / 20


def _coded_step(row: Sequence[str]) -> tuple[int, list[str], str]:
    """Where a row's codes start, those codes, and its title."""
    depth = _start(row)
    codes = list(takewhile(CODE.fullmatch, row[depth:]))
    title = next(filter(None, row[depth + len(codes) :]), "")
    if not codes and (section := SECTION.match(title)):  # A heading across the columns.
        return -1, [section[1]], section[2] or next(filter(None, row[depth + 1 :]), "")
    if not title and codes[1:] and codes[-1][:2].isalpha() and codes[-1][:2] != codes[-2][:2]:
        title = codes.pop()  # Such as "ICT" or "MP3".
    return depth, codes, "" if CODE.fullmatch(title) and not title[:2].isalpha() else title


def _read_coded(table: Table, steps: list[tuple[int, list[str], str]]) -> Reading:
    paths, mended = paths_with_zeros(walk(table, [(depth, codes) for depth, codes, _ in steps]))
    reading = coded(paths, [title for _, _, title in steps])
    skipped = [row for row, path in zip(table.rows, paths, strict=True) if not path]
    reading.warnings += mended + left_out(skipped, "with no code")
    return reading
