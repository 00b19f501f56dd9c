"""A code and a title for each level, side by side: Segment, Segment Name, Family, Family Name."""

from collections.abc import Iterator
from functools import partial

from lexjax._base import count
from lexjax._taxonomy.forms.columns import depth_column, is_coded, is_id_heading, is_numeric, nests
from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading
from lexjax._taxonomy.forms.headings import (
    DESCRIPTION,
    ID,
    LEVEL,
    NAME,
    NOTE,
    is_title_of,
    says,
    words,
)
from lexjax._taxonomy.forms.links import twins_warning
from lexjax._taxonomy.forms.listed import coded, left_out
from lexjax._taxonomy.forms.table import Table, spread
from lexjax._taxonomy.forms.zeros import paths_with_zeros
from lexjax._taxonomy.paths import Path, checked_path

FORMAT, STRONGEST = "codes", Evidence.CODED
NEEDS = "the codes and their titles"

_Pairs = list[tuple[int, int]]


def fits(table: Table) -> Iterator[Fit]:
    """Two or more columns of codes that each determine a column of words."""
    codes = [index for index in table.usable if is_coded(table, index)]
    worded = [i for i in table.usable if i not in codes and not is_numeric(table, i)]
    depths = (depth_column(table) or ())[:1] if codes[1:] else ()
    codes = [index for index in codes if index not in depths]
    worded = [i for i in worded if not says(table.headings[i], NOTE - DESCRIPTION)]
    if len(codes) < 2 or len(worded) < 2 or len(pairs := _pairs(table, codes, worded)) < 2:
        return
    if nests(table, pairs[-1][0]):
        return
    used = [index for pair in pairs for index in pair]
    spare = [table.headings[index] for index in table.usable if index not in [*used, *depths]]
    # A level that is in no pair would be lost.
    if not any(says(h, LEVEL) and not says(h, NAME | NOTE | ID) for h in spare):
        # Beside "family id", a column "family" holds the names. Beside "family", they are titles.
        named = not table.options.format and all(
            is_id_heading(table.headings[code]) and not says(table.headings[title], NOTE)
            for code, title in pairs
        )
        yield Fit(Evidence.CODED, used, partial(_read, table, pairs, named))


def _pairs(table: Table, codes: list[int], worded: list[int]) -> _Pairs:
    """Each column of codes with its titles, coarsest first."""
    rows = [cells + [""] * (table.width - len(cells)) for _, cells in spread(table.rows)]
    rows = [row for row in rows if sum(map(bool, row)) > 1]

    def kinds(*columns: int) -> int:
        return len({tuple(row[index] for index in columns) for row in rows})

    def titles(*key: int) -> list[int]:
        """The columns that are filled with the code, and vary with it and only with it."""
        if headed := [i for i in worded if is_title_of(table.headings[i], table.headings[key[-1]])]:
            return headed
        alike = [i for i in worded if sum(bool(r[i]) != bool(r[key[-1]]) for r in rows) <= slack]
        return [i for i in alike if kinds(*key, i) <= 1.02 * kinds(*key) < 2.5 * kinds(i)]

    def closeness(pair: tuple[int, int]) -> tuple[int, int, int]:
        code, title = (set(words(table.headings[index])) for index in pair)
        return len(code & title), -abs(pair[1] - pair[0]), (pair[1] > pair[0]) == code_first

    # In A00, 1, A001 the middle column is only the end of the last.
    ends = {
        b
        for a, b, c in zip(codes, codes[1:], codes[2:], strict=False)
        if all(r[a] + r[b] == r[c] for r in rows)
    }
    codes = [index for index in codes if index not in ends]
    slack, code_first = len(rows) / 50, codes[0] < worded[0]
    # Codes that start afresh under each parent determine a title only with those to their left.
    found = [(c, t) for n, c in enumerate(codes, 1) for t in titles(c) or titles(*codes[:n])]
    pairs: dict[int, int] = {}
    for code, title in sorted(found, key=closeness, reverse=True):
        if code not in pairs and title not in pairs.values():
            pairs[code] = title
    if not (ordered := sorted(pairs.items())):
        return []
    if kinds(*ordered[0]) > kinds(*ordered[-1]) and all(row[ordered[-1][0]] for row in rows):
        ordered.reverse()
    first = ordered[0][0]
    if any(1 < kinds(c) < kinds(first) == kinds(first, c) for c in codes if c not in pairs):
        return []  # A level above these has no titles.
    # Two systems side by side, or one in two languages, are no levels.
    return ordered if kinds(*ordered[0]) < 0.8 * kinds(*pairs) + 2 * (len(rows) < 10) else []


def _read(table: Table, pairs: _Pairs, named: bool) -> Reading:
    titles: dict[Path, str] = {}
    disputed: dict[Path, str] = {}
    above: dict[Path, tuple[str, ...]] = {}  # Titles that most rows only repeat.
    skipped, path, blank = [], Path(), [""] * len(pairs)
    codes, texts = (table.cells(columns) for columns in zip(*pairs, strict=True))
    for row, *cells in zip(table.rows, codes, texts, strict=True):
        if len(row.cells) < 2 or not any(cells[0]):
            skipped.append(row)
            continue
        start = 0  # Levels that are left blank are as in the row above.
        while start < len(pairs) - 1 and not cells[0][start]:
            start += 1
        path = checked_path([*(*path, *blank)[:start], *cells[0][start:]], "line", row.line)
        if path[:-1] and cells[1][: len(path) - 1] == above.get(path[:-1]):
            start = len(path) - 1
        above[path[:-1]] = cells[1][: len(path) - 1]
        for end in range(start + 1, len(path) + 1):
            node, title = path[:end], cells[1][end - 1]
            titles[node] = titles.get(node) or title
            if title not in ("", titles[node]):
                disputed[node] = title
    paths, mended = paths_with_zeros(list(titles))
    reading = coded(paths, list(titles.values()))
    reading.warnings += mended
    for node, title in list(disputed.items())[:1]:
        reading.warnings.append(
            f"Kept the first of several titles for {count(len(disputed), 'code')}: {node[-1]} is "
            f"{titles[node]!r:.60}, and not {title!r:.60}."
        )
    reading.warnings += left_out(skipped, "with no code")
    return _by_title(reading) if named else reading


def _by_title(reading: Reading) -> Reading:
    """The same tree, with the titles as names and the codes as ids."""
    places: dict[tuple[Path, str], list[Path]] = {}
    for path in reading.paths:
        places.setdefault((path[:-1], reading.titles.get(path, str(path[-1]))), []).append(path)
    new, twins = dict[Path, Path]({(): ()}), []
    for (parent, title), paths in places.items():
        for path in paths:
            new[path] = (*new[parent], f"{title} ({path[-1]})" if paths[1:] else title)
            twins += [new[path]] if paths[1:] else []
    return Reading(
        list(new.values()),
        {new[path]: title for path, title in reading.titles.items()},
        {id: new[path] for id, path in reading.ids.items()},
        warnings=reading.warnings + ([twins_warning(twins)] if twins else []),
    )
