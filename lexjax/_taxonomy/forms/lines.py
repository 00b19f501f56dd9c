"""A path on each line: "a > b > c", or "166 - a > b > c"."""

import re
from collections import Counter
from collections.abc import Sequence

from lexjax._base import Option, warn
from lexjax._io import Row, find_header
from lexjax._taxonomy.forms.doubts import AS_PATHS, doubt
from lexjax._taxonomy.forms.headings import NAME, PATH, warn_of_titles, words
from lexjax._taxonomy.forms.levels import row_path
from lexjax._taxonomy.paths import Path

ARROW = re.compile(r"(?:-{1,2}|=)?>>?|[›→]")
# "C#", "size #2" and "size # 2" are names.
_COMMENT = re.compile(r'^"?#.*|\s#\s+(?!\d).*')
_LEADING_ID = re.compile(r"((?=\S*(?:\d|://))\S++)\s++[-–:]\s++(.+)")
_LOOSE_NUMBER = re.compile(r"(\d[\d.]*+)\)?\s++(.+)")
_SPACED = re.compile(r"(?<!\S)>(?!\S)")
_HEADINGS = PATH | NAME | {"category", "categories", "class", "classes", "labels", "full"}


def read_lines(text: str) -> list[Row]:
    """Each line as one cell, without its comment or what a spreadsheet puts around it."""
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip().rstrip(",;\t ")
        if "#" in line:
            line = _COMMENT.sub("", line).rstrip()
        if len(line) > 1 and line[0] == line[-1] == '"' and '"' not in line[1:-1].replace('""', ""):
            line = line[1:-1].replace('""', '"').strip()
        if line:
            rows.append(Row(number, [line]))
    return rows


def line_paths(text: str, sep: str | None, header: bool | None) -> list[Path]:
    """The paths of a file that has one on each line."""
    rows = split_paths(read_lines(text), sep)
    if rows and header is not False:
        found = find_header(rows, lambda index: _is_header(rows, index))
        rows = rows[found + 1 :] if found is not None else rows[1:] if header else rows
    if header is None:
        warn_of_titles(rows)
        _warn_of_numbering(rows)
    return [row_path(row) for row in rows]


def split_paths(rows: Sequence[Row], sep: str | None) -> list[Row]:
    """Split rows of one cell into names, at `sep` or else at the commonest kind of arrow."""
    texts = [cells[0] for _, cells in rows]
    if sep is None:
        arrows = Counter(ARROW.findall("\n".join(texts[:1000])))
        arrow = arrows.most_common(1)[0][0] if arrows else ">"
        split = [_split_at_angles(text) if arrow == ">" else text.split(arrow) for text in texts]
    else:
        split = [text.split(sep) for text in texts]
    paths = [[name.strip() for name in names] for names in split]
    _drop_ids(paths)
    if sep is not None and all(len(path) > 1 and not path[0] for path in paths):
        paths = [path[1:] for path in paths]  # "/bike/bell"
    return [Row(row.line, path) for row, path in zip(rows, paths, strict=True)]


def have_ids(texts: Sequence[str]) -> bool:
    """Whether most of these lines start as "166 - a" does."""
    return 2 * sum(_LEADING_ID.fullmatch(text) is not None for text in texts) > len(texts)


def check_flat(names: Sequence[str]) -> None:
    """Refuse names with no arrow, which would be read as one level, if they seem to have more."""
    if any(map(ARROW.search, names)):
        return
    names = list(set(names))
    flat = {"each is one name": AS_PATHS}
    for sep in ("::", "/", "\\", "»", ":", ".", " - "):
        tops = [name.lstrip(sep).partition(sep)[0].strip() for name in names]
        if 2 * sum(sep in name for name in names) >= len(names) > len(set(tops)):
            advice = {"it separates the levels": Option("sep", sep)}
            raise doubt(f"Most names hold {sep!r}.", advice | flat)
    pairs = [name.split() for name in names]
    if all(len(pair) == 2 for pair in pairs) and {a for a, _ in pairs} & {b for _, b in pairs}:
        advice = {"they are a parent and a child": Option("delimiter", " ")}
        raise doubt("Each line has two words.", advice | flat)


def check_not_outline(text: str) -> None:
    """Refuse lines whose indents carry the tree."""
    lines = [line for line in text.split("\n") if line.strip() and line.lstrip()[0] != "#"]
    indents = [len(line) - len(line.lstrip(" \t-*│├└─")) for line in lines]
    if len(set(indents)) > 1 and max(indents) > 1:
        raise doubt(
            "This looks like an indented outline or YAML, which is not read. Write it as "
            "'a > b > c' lines or as JSON.",
            {"each line is one name": AS_PATHS},
        )


def _split_at_angles(text: str) -> list[str]:
    """Split at ">", but keep the names "<b>", ">50" and "x >= 1" whole."""
    names: list[str] = []
    for part in _SPACED.split(text):
        whole = "<" in part or ">=" in part or part.lstrip().startswith(">")
        names += [part] if whole and (part != text or part.count(">") == 1) else part.split(">")
    return names


def _drop_ids(paths: list[list[str]]) -> None:
    """Remove leading ids, unless they are part of the names, as in "01 - food > 011 - bread"."""
    found = [(path, match) for path in paths if (match := _LEADING_ID.fullmatch(path[0]))]
    ids, tops = {match[1] for _, match in found}, {match[2] for _, match in found}
    if len(found) > 1 and all(len(path) == 1 and m[2].isdecimal() for path, m in found):
        return  # Ranges, such as "0 - 10".
    one_each = len(ids) == len({tuple(path) for path, _ in found})
    inner = [bool(_LEADING_ID.fullmatch(path[1])) for path, _ in found if len(path) > 1]
    if 2 * len(found) > len(paths) and (len(ids) > len(tops) or (one_each and not any(inner))):
        for path, match in found:
            path[0] = match[2]


def _warn_of_numbering(rows: list[Row]) -> None:
    """In "1. a > b" the number may be an id, but in "2024 models > b" it is part of a name."""
    matches = [_LOOSE_NUMBER.fullmatch(cells[0]) for _, cells in rows]
    numbers, tops = ({match[group] for match in matches if match} for group in (1, 2))
    if len(rows) == len(numbers) > len(tops) and any(len(cells) > 1 for _, cells in rows):
        warn(
            f"Each line starts with its own number, as in {rows[0].cells[0]!r}, which was read as "
            "part of the name. If it is an id, write it as '1 - a > b', or remove it."
        )


def _is_header(rows: list[Row], index: int) -> bool:
    first, *rest = rows[index].cells
    if rest or not words(first) or not _HEADINGS.issuperset(words(first)):
        return False
    below_title = all(len(cells) == 1 for _, cells in rows[:index])
    return below_title and not any(len(cells) > 1 and cells[0] == first for _, cells in rows)
