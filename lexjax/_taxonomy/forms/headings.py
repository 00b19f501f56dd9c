"""What the heading of a column says about it, and whether a row is headings at all."""

import re
from collections.abc import Sequence

from lexjax._base import Option, warn
from lexjax._io import Row, find_header
from lexjax._taxonomy.forms.doubts import doubt


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PARENT = _set("parent parents parentid pid broader hypernym")
CHILD = _set("child children childid narrower hyponym")
ID = _set("id ids uid uuid wnid taxid code key index idx no nr number slug unnamed")
NAME = _set("name title label")
PATH = _set("path paths breadcrumb breadcrumbs hierarchy taxonomy lineage")
NOTE = _set(
    "description desc definition note notes comment comments remarks count url synonyms weight"
)
_RANKS = [
    ["coarse", "middle", "fine"],
    ["top", "mid", "leaf"],
    ["grandparent", "parent", "child", "grandchild"],
    ["kingdom", "phylum", "class", "order", "family", "genus", "species"],
    ["domain", "intent"],
]
_LEVEL = _set(
    "level lvl l tier depth rank category categories class classes group type topic node "
    "department division section segment sector product item area main text source target from to"
).union(*_RANKS)
_KNOWN = PARENT | CHILD | ID | NAME | PATH | NOTE | _LEVEL
_PREFIX = re.compile(r"^(?:sub|super)+")
_ABOUT_THE_FILE = re.compile(
    r"\b(total|export(ed)?|generated|report|version|taxonomy|categories|(19|20)\d\d)\b|:( |$)", re.I
)


def words(heading: str) -> list[str]:
    """The words and numbers of a heading: "parentID" and "Parent id" give the same."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def says(heading: str, vocabulary: frozenset[str]) -> bool:
    """Whether a heading has one of these words."""
    return not vocabulary.isdisjoint(words(heading))


def is_heading(cell: str) -> bool:
    """Whether half the words of `cell` or more are of the kind that name columns."""
    spelled = words(re.sub(r"(?i)cat(?=[ _]?\d)", "category", cell))  # A bare "cat" is a class.
    stems = [_PREFIX.sub("", word) or "level" for word in spelled if not word.isdecimal()]
    return cell == "#" or 2 * sum(stem in _KNOWN for stem in stems) >= max(len(stems), 1)


def ranks(headings: Sequence[str]) -> list[int] | None:
    """Numbers that sort level columns coarsest first, if their headings all tell."""
    split = [words(heading) for heading in headings]
    stems = {_PREFIX.sub("", "".join(w for w in each if not w.isdecimal())) for each in split}
    numbers = [[int(word) for word in each if word.isdecimal()] for each in split]
    prefixes = ["".join(each).count("sub") - "".join(each).count("super") for each in split]
    scales = [[[r.index(word) for word in each if word in r] for each in split] for r in _RANKS]
    if len(stems) == 1:
        scales += [numbers, [[prefix] for prefix in prefixes]]
    for scale in scales:
        if all(scale) and len({found[0] for found in scale}) == len(headings):
            return [found[0] for found in scale]
    return None


def locate_header(rows: list[Row], header: bool | None, named: Sequence[str] = ()) -> int | None:
    """The index of the header, which holds the `named` columns, or None if the file has none."""
    if header is False:
        return None
    found = find_header(rows, lambda index: set(named) <= set(rows[index].cells)) if named else None
    if found is None:
        found = find_header(rows, lambda index: _is_header(rows, index))
    if found is not None:
        return found
    first = find_header(rows) or 0
    if header or named:
        return first
    if _is_data(rows, first) or any(_recurs(rows, index) for index in range(min(first, 20))):
        return None
    raise doubt(
        f"Line {rows[first].line}, {rows[first].cells}, could be a header or the first classes.",
        {"it is a header": Option("header", True), "not": Option("header", False)},
    )


def warn_of_titles(rows: list[Row]) -> None:
    """Warn of rows at either end that are read as classes, but look like a title or a footer."""
    for index in sorted({*range(len(rows))[:3], *range(len(rows))[-3:]}):
        line, cells = rows[index]
        if len(cells) > 1:
            suspect = cells[0].casefold() in ("total", "grand total")
        else:
            suspect = bool(_ABOUT_THE_FILE.search(cells[0])) or (index == 0 and _stands_out(rows))
        if suspect and sum(cells[0] in other for _, other in rows) == 1:
            warn(
                f"Line {line}, {cells[0]!r}, was read as a class. If it is a title or a footer, "
                "start it with '# '. Passing ",
                Option("header"),
                " silences this.",
            )


def _stands_out(rows: list[Row]) -> bool:
    """Whether the first row alone has a single name, or alone has a blank row below it."""
    first, *rest = rows
    if not rest:
        return False
    unbroken = rest[-1].line - rest[0].line == len(rest) - 1
    return (unbroken and rest[0].line > first.line + 1) or all(len(cells) > 1 for _, cells in rest)


def _is_header(rows: list[Row], index: int) -> bool:
    cells = rows[index].cells
    filled = [cell for cell in cells if cell]
    if len(cells) < 2 and any(len(other) > 1 for _, other in rows):
        return False
    known = sum(map(is_heading, filled))
    links = all(any(says(cell, role) for cell in filled) for role in (PARENT, CHILD | ID | NAME))
    if links and known == len(filled) > 1:
        return True  # Even if a class is called "child" too.
    below = [other for _, other in rows[index + 1 :] if other != cells]
    tops_numbers = len(below) > 1 and not cells[0].isdecimal()
    tops_numbers = tops_numbers and all(other[0].isdecimal() for other in below)
    worded = 2 * known > len(filled) or tops_numbers
    return worded and not any(_recurs(rows, above) for above in range(index + 1))


def _is_data(rows: list[Row], index: int) -> bool:
    cells = rows[index].cells
    if all(map(is_heading, cells)):
        return False
    numbered = cells[0].isdecimal() and all(other[0].isdecimal() for _, other in rows[index:])
    # The first row of ids may share no column's value with another: "1,,bike" and "2,1,bell".
    refers = cells[1:2] == [""] or any(other[1:2] == cells[:1] for _, other in rows[index + 1 :])
    return len(cells) == 1 or len(rows) == 1 or numbered or refers or _recurs(rows, index)


def _recurs(rows: list[Row], index: int) -> bool:
    """Whether another row has a name of this one, as classes do and headings do not."""
    cells = rows[index].cells
    others = (other for _, other in rows[index + 1 :] if other != cells)
    if len(cells) <= 2 and not all(map(is_heading, cells)):  # In edges a name changes column.
        return any(name in other for other in others for name in cells if name)
    return any(a == b != "" for other in others for a, b in zip(cells, other, strict=False))
