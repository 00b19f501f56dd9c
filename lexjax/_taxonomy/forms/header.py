"""Which row is the header, and which rows may be a title or a footer."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from lexjax._base import Option, OptionError
from lexjax._io import Row, find_header
from lexjax._taxonomy.forms.cells import ARROW, is_code, share
from lexjax._taxonomy.forms.evidence import doubt
from lexjax._taxonomy.forms.headings import (
    CHILD,
    ID,
    KNOWN,
    NAME,
    PARENT,
    PATH,
    is_heading,
    says,
    words,
)

_OVER_LINES = PATH | NAME | {"category", "categories", "class", "classes", "labels", "full"}
_SYSTEM = re.compile(r"ID$|[A-Z]{3,}|[A-Z]{2}(?=[-_]?\d)")  # CPV, ISCO08 and HS6 look like codes.
_ABOUT_THE_FILE = re.compile(
    r"\b(total|export(ed)?|generated|report|version|taxonomy|categories|(19|20)\d\d)\b|:( |$)", re.I
)


def table_header(
    rows: list[Row], header: bool | None, named: Sequence[str]
) -> tuple[int | None, OptionError | None]:
    """The index of the header, which holds the `named` columns; or None, and perhaps a doubt."""
    if header is False:
        return None, None
    found = find_header(rows, lambda index: set(named) <= set(rows[index].cells)) if named else None
    if found is None:
        found = find_header(rows, lambda index: _is_header(rows, index))
    first = find_header(rows) or 0
    if found is not None or header or named:
        return first if found is None else found, None
    if _is_data(rows, first) or any(_recurs(rows, index) for index in range(min(first, 20))):
        return None, None
    return None, doubt(
        f"Line {rows[first].line}, {rows[first].cells!r:.80}, could be a header or the first "
        "classes.",
        {"it is a header": Option("header", True), "not": Option("header", False)},
    )


def lines_header(rows: list[Row], header: bool | None, sep: str | None) -> int | None:
    """The index of a line such as "category" that stands above all paths, and starts none."""
    mark = re.compile(re.escape(sep)) if sep else ARROW
    for index, (_, [line]) in enumerate([] if header is False else rows[:20]):
        if mark.search(line):
            break
        is_apart = index == 0 or rows[index].line > rows[index - 1].line + 1
        if is_apart and words(line) and _OVER_LINES.issuperset(words(line)):
            starts = (mark.split(other)[0].strip() for _, [other] in rows if mark.search(other))
            if not any(start.rpartition(" - ")[2] == line for start in starts):
                return index
    return 0 if header else None


def suspect_titles(rows: Sequence[Row]) -> list[OptionError]:
    """Warnings of paths at either end that look like a title or a footer."""
    found = []
    for index in sorted({*range(len(rows))[:3], *range(len(rows))[-3:]}):
        line, cells = rows[index]
        if len(cells) > 1:
            suspect = cells[0].casefold() in ("total", "grand total")
        else:
            suspect = bool(_ABOUT_THE_FILE.search(cells[0])) or (index == 0 and _stands_out(rows))
        if suspect and sum(cells[0] in other for _, other in rows) == 1:
            finding = f"Line {line}, {cells[0]!r}, was read as a class. If it is a title or a "
            fix = "footer, start it with '# '. Passing ", Option("header"), " silences this."
            found.append(OptionError(finding, *fix))
    return found


def _stands_out(rows: Sequence[Row]) -> bool:
    """Whether the first row alone has a single name, or alone has a blank row below it."""
    first, *rest = rows
    if not rest:
        return False
    unbroken = rest[-1].line - rest[0].line == len(rest) - 1
    return (unbroken and rest[0].line > first.line + 1) or all(len(cells) > 1 for _, cells in rest)


def _is_header(rows: list[Row], index: int) -> bool:
    cells = rows[index].cells
    filled = [cell for cell in cells if cell]
    if len(filled) < 2 and any(len(other) > 1 for _, other in rows):
        # Over a pandas index, the first heading is empty. In a staircase, so are most cells.
        return len(cells) == 2 and index == 0 and _tops_codes(cells, rows[1:200])
    known = sum(map(is_heading, filled))
    links = all(any(says(cell, role) for cell in filled) for role in (PARENT, CHILD | ID | NAME))
    if links and known == len(filled) > 1:
        return True  # Even if a class is called "child" too.
    worded = 2 * known > len(filled) or _tops_codes(cells, rows[index + 1 : index + 200])
    return worded and not any(_recurs(rows[:20_000], above) for above in range(index + 1))


def _tops_codes(cells: list[str], below: list[Row]) -> bool:
    """Whether words, in any language, stand right above columns of codes."""
    body = [other for _, other in below if (other[1:] or is_code(other[0])) and other != cells]
    columns = [list(filter(None, column)) for column in zip_longest(*body, fillvalue="")]
    coded = [index for index, column in enumerate(columns) if share(is_code, column) >= 0.8]
    if len(body) < 2 or not coded or (coded[0] and not any(says(cell, KNOWN) for cell in cells)):
        return False
    over, under = ("".join(row[coded[0] : coded[0] + 1]) for row in (cells, body[0]))
    system = _SYSTEM.match(over)
    abbreviated = system and not any(cell.startswith(system[0]) for cell in columns[coded[0]])
    starts = any(map(is_code, body[0])) and (not under or is_code(under) or coded[0] > 0)
    is_total = under.casefold() == "total"
    return (starts or is_total) and bool(abbreviated or not is_code(over)) and bool(over or under)


def _is_data(rows: list[Row], index: int) -> bool:
    cells = rows[index].cells
    if all(map(is_heading, cells)):
        return False
    first = [other[0] for _, other in rows[index : index + 200] if other[0] and len(other) > 1]
    coded = is_code(cells[0]) and share(is_code, first) >= 0.8
    # The first row of ids may share no column's value with another: "1,,bike" and "2,1,bell".
    refers = "" in cells[:2] or any(other[1:2] == cells[:1] for _, other in rows[index + 1 :])
    return len(cells) == 1 or len(rows) == 1 or coded or refers or _recurs(rows, index)


def _recurs(rows: list[Row], index: int) -> bool:
    """Whether another row has a name of this one, as classes do and headings do not."""
    cells = rows[index].cells
    names = set(cells) - {""}
    others = (other for _, other in rows[index + 1 :] if not names.isdisjoint(other))
    if len(cells) <= 2 and not all(map(is_heading, cells)):  # In edges a name changes column.
        return any(other != cells for other in others)
    return any(
        a == b != ""
        for other in others
        if other != cells
        for a, b in zip(cells, other, strict=False)
    )
