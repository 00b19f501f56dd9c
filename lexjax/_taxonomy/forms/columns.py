"""The part that each column plays: names, codes, titles, ids, depths, parents or notes."""

import re
from collections.abc import Sequence

from lexjax._taxonomy.forms.cells import code_in, is_code, is_number, share
from lexjax._taxonomy.forms.headings import (
    DEPTH,
    DESCRIPTION,
    ENGLISH,
    ID,
    NAME,
    NOTE,
    PARENT,
    ranks,
    says,
    words,
)
from lexjax._taxonomy.forms.prefixes import nest
from lexjax._taxonomy.forms.table import Table

_DEPTH = re.compile(r"(?:[^\W\d]+ ?)?(\d\d?)")


def is_numeric(table: Table, index: int) -> bool:
    """Whether most of a column's filled cells are numbers."""
    return share(is_number, table.sample(index)) >= 0.5 or not table.sample(index)


def is_coded(table: Table, index: int) -> bool:
    """Whether a column holds codes. Rows of one cell may be titles and footnotes."""
    cells = table.sample(index)
    if table.width > 1 and len(cells) < 100:
        rows = zip(table.columns[index], table.rows, strict=True)
        cells = [
            cell for cell, (_, row) in rows if cell and (is_code(cell) or "".join(row) != cell)
        ]
    return share(code_in, cells) >= 0.75


def nests(table: Table, index: int) -> bool:
    """Whether a column lists codes of several levels, each of which starts as its parent does."""
    cells = table.sample(index)
    if len(set(cells)) < 0.9 * len(cells) or not is_coded(table, index):
        return False
    codes = list(filter(None, map(code_in, sorted(filter(None, table.columns[index]))[:1000])))
    parents = nest(codes).parents
    return share(lambda code: parents[code][1:] and code.startswith(parents[code]), codes) > 0.3


def is_id_heading(heading: str) -> bool:
    """Whether a heading is such as "id" or "class code", and not "code name"."""
    return heading == "#" or (says(heading, ID) and not says(heading, NAME - {"label"}))


def name_columns(table: Table) -> list[int]:
    """The chosen columns, or else those left after the empty ones, the notes and the ids."""
    if table.name_columns is None:
        table.name_columns = table.chosen or _name_columns(table)
    return table.name_columns


def _name_columns(table: Table) -> list[int]:
    header, named = table.headings, len(table.header or table.headings)
    kept = [i for i in table.usable if i < named and not says(header[i], NOTE)] or table.usable
    if len(kept) > 1 and _numbers_the_rows(table, kept):
        kept = kept[1:]
    worded = [index for index in kept if not is_numeric(table, index)]
    # Beside "coarse" and "fine", a column of numbers is a class id whatever its heading.
    by_rank = level_ranks(table, worded) and not level_ranks(table, kept)
    names = worded if by_rank else [index for index in kept if not is_id_heading(header[index])]
    if not names:
        return kept
    # An id that tells apart rows with the same names is a level: "category,product_id".
    return [
        index
        for index in kept
        if index in names
        or (index > names[0] and words(header[index]) != ["id"] and branches(table, names, index))
    ]


def id_column(table: Table, names: Sequence[int]) -> int | None:
    """A column beside `names` that gives each row its own id. An index from pandas does not."""
    for index in range(table.width):
        heading, cells = table.headings[index], table.columns[index]
        if index in names or says(heading, PARENT | {"unnamed"}) or (table.header and not heading):
            continue
        is_id = is_id_heading(heading) or (index == 0 and is_coded(table, index))
        if is_id and all(cells) and len(set(cells)) == len(cells):
            return index
    return None


def title_column(table: Table, codes: int) -> int | None:
    """The column that most likely holds the titles of the column `codes`."""
    count = sum(map(bool, table.columns[codes]))

    def merit(index: int) -> tuple[bool, ...]:
        heading, cells = table.headings[index], table.sample(index)
        is_full = sum(map(bool, table.columns[index])) >= 0.9 * count
        is_note = says(heading, NOTE - DESCRIPTION)
        varied = 2 * len(set(cells)) > len(cells)
        named, described = says(heading, NAME), says(heading, DESCRIPTION)
        return is_full, not is_note, varied, named, described, says(heading, ENGLISH), index > codes

    others = [i for i in table.usable if i != codes and not says(table.headings[i], PARENT)]
    worded = [i for i in others if not (is_coded(table, i) or is_numeric(table, i))]
    return max(worded, key=merit, default=None)


def depth_column(table: Table) -> tuple[int, list[int]] | None:
    """A column such as "Level", and each row's rank in it from 0. A row with none has -1."""
    for index in table.usable:
        spelled = words(table.headings[index])
        if not DEPTH.isdisjoint(spelled) and not any(map(str.isdecimal, spelled)):
            found = {cell: _DEPTH.fullmatch(cell) for cell in set(table.columns[index]) - {""}}
            numbers = {cell: int(match[1]) for cell, match in found.items() if match}
            if len(numbers) == len(found) > 1:
                order = sorted(set(numbers.values()))
                rank = {cell: order.index(number) for cell, number in numbers.items()}
                return index, [rank.get(cell, -1) for cell in table.columns[index]]
    return None


def parent_column(table: Table) -> int | None:
    """The column that is headed as the parent."""
    header = table.headings
    if any(word.startswith("grand") for heading in header for word in words(heading)):
        return None
    found = [index for index, heading in enumerate(header) if says(heading, PARENT)]
    return max(found, key=lambda index: says(header[index], ID), default=None)


def level_ranks(table: Table, columns: Sequence[int]) -> list[int] | None:
    """Numbers that sort these columns coarsest first, if their headings all tell."""
    return ranks([table.headings[i] for i in columns]) if table.header and columns[1:] else None


def branches(table: Table, above: Sequence[int], index: int) -> bool:
    """Whether rows that agree in the columns `above` differ in column `index`."""
    if len(set(table.columns[above[-1]])) == len(table.rows):
        return False
    return len(set(table.cells([*above, index]))) > len(set(table.cells(above)))


def _numbers_the_rows(table: Table, columns: list[int]) -> bool:
    heading, first = table.headings[columns[0]], table.columns[columns[0]]
    if level_ranks(table, columns) or len(set(first)) < len(first):
        return False
    if all(map(str.isdecimal, first)):
        # Unless a heading says otherwise, "1,10" and "2,20" are four numbered nodes.
        headed = table.header is not None and (not heading or says(heading, ID | NAME))
        return headed or not all(is_numeric(table, index) for index in columns)
    coded = all(is_code(cell) and not cell.isalpha() for cell in table.sample(columns[0]))
    return is_id_heading(heading) or (coded and not is_coded(table, columns[1]))
