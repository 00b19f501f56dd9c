"""A path on each line or in one column: "a > b > c", or "166 - a > b > c"."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from lexjax._base import Option
from lexjax._taxonomy.codes import suggest_lengths
from lexjax._taxonomy.forms.cells import ARROW, are_names, share
from lexjax._taxonomy.forms.columns import is_coded, is_id_heading, is_numeric, name_columns
from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading, doubt
from lexjax._taxonomy.forms.headings import NOTE, PATH, says
from lexjax._taxonomy.forms.listed import add_ids, listed
from lexjax._taxonomy.forms.table import Table

FORMAT, STRONGEST = "paths", Evidence.MARKED
NEEDS = "the one that holds the paths"
LEADING_ID = re.compile(r"((?=\S*(?:\d|://))\S++)\s++[-–:]\s++(.+)")

_OTHER_SEPS = "::", "/", "\\", "»", "|", ":", ".", " - "
_LOOSE_NUMBER = re.compile(r"(\d[\d.]*+)\)?\s++(.+)")
_SPACED = re.compile(r"(?<!\S)>(?!\S)")


def fits(table: Table) -> Iterator[Fit]:
    """A column whose cells a mark splits; or the only column of names, as a single level."""
    names, sep = name_columns(table), table.options.sep
    if len(table.chosen) > 1:
        return
    for index in table.usable:
        alone, cells = names == [index], [cell for cell in table.columns[index][:2000] if cell]
        read = partial(_read, table, index, sep)
        choice = [table.choice([index])] if table.width > 1 else []
        split, chained, shared = _support(split_paths(cells, sep)[0])
        is_told = bool(sep) or says(table.headings[index], PATH)
        if (split and is_told) or (alone and (chained or split >= 0.5)) or chained * split > 0.25:
            # A title such as "cattle > 80 kg" has an arrow too, but shares its start with few.
            is_marked = is_told or ((chained or shared) and split > 0.25)
            yield Fit(Evidence.MARKED if is_marked else Evidence.SHAPE, [index], read, choice)
            continue
        others = [] if sep or split else _other_seps(table, index, cells)
        if alone:
            is_flat = not others and are_names(cells) and not _are_fields(cells)
            yield Fit(Evidence.SHAPE if is_flat else Evidence.NONE, [index], read, choice)
        elif split >= 0.5:
            yield Fit(Evidence.NONE, [index], read, choice)
        for other, evidence in [] if table.options.format and alone else others:
            if evidence or alone:
                options = [Option("sep", other), *choice]
                yield Fit(evidence, [index], partial(_read, table, index, other), options)


def split_paths(texts: Sequence[str], sep: str | None) -> tuple[list[list[str]], list[str]]:
    """Each text's names, split at `sep` or else at the commonest kind of arrow; and its id."""
    if sep is None:
        arrows = Counter(ARROW.findall("\n".join(texts[:1000])))
        arrow = arrows.most_common(1)[0][0] if arrows else ">"
        split = [_split_at_angles(text) if arrow == ">" else text.split(arrow) for text in texts]
    else:
        split = [text.split(sep) for text in texts]
    paths = [[name.strip() for name in names] for names in split]
    ids = _take_ids(paths)
    if sep is not None and all(len(path) > 1 and not path[0] for path in paths if any(path)):
        paths = [path[1:] for path in paths]  # "/bike/bell"
    return paths, ids


def _read(table: Table, index: int, sep: str | None) -> Reading:
    paths, ids = split_paths(table.names(index), sep)
    reading = listed(table, [index], paths)
    if any(ids):
        add_ids(reading, ids)
    elif table.options.header is None:
        reading.warnings += _numbering(paths)
    if not table.options.format and all(len(path) == 1 for path in paths):
        are_codes = "code" in "".join(table.headings).casefold() or not any(
            map(is_id_heading, table.headings)
        )
        if are_codes and (lengths := suggest_lengths(reading.ids)):
            finding = "The codes were read as one level, since none is listed above another."
            reading.warnings.append(
                doubt(finding, {"they have levels": Option("code_lengths", lengths)})
            )
    return reading


def _support(paths: list[list[str]]) -> tuple[float, float, bool]:
    """The share of the paths with several names; of those, the share whose parent is listed; and
    whether some of those start alike."""
    long, known = [path for path in paths if len(path) > 1 and all(path)], set(map(tuple, paths))
    chained = sum(tuple(path[:-1]) in known for path in long)
    shared = len({path[0] for path in long}) < 0.8 * len(long)
    return len(long) / max(len(paths), 1), chained / max(len(long), 1), shared


def _other_seps(table: Table, index: int, cells: list[str]) -> list[tuple[str, Evidence]]:
    """Marks that most cells hold. Listed parents are evidence, and shared starts raise a doubt."""
    found, cells = [], list(dict.fromkeys(cells))
    if says(table.headings[index], NOTE) or is_numeric(table, index) or is_coded(table, index):
        return []
    for sep in _OTHER_SEPS:
        if 3 * sum(sep in cell for cell in cells) >= len(cells):
            paths, _ = split_paths(cells, sep)
            split, chained, _ = _support(paths)
            if chained >= 0.9 and split >= 0.5:
                return [(sep, Evidence.PATTERN)]
            if (split >= 0.5 or chained >= 0.9) and len({path[0] for path in paths}) < len(paths):
                found.append((sep, Evidence.NONE))
    return found[:1]


def _are_fields(cells: list[str]) -> bool:
    """Whether lines are such as "parent child", "name: value" or "7 2 bell", and not names."""
    split = [cell.split() for cell in cells]
    if all(len(pair) == 2 for pair in split) and {a for a, _ in split} & {b for _, b in split}:
        return True
    return share(re.compile(r"[^:]+:\s|\d+\s+\d+\s").match, cells) > 0.5


def _split_at_angles(text: str) -> list[str]:
    """Split at ">", but keep the names "<b>", ">50" and "x >= 1" whole."""
    names: list[str] = []
    for part in _SPACED.split(text):
        whole = "<" in part or ">=" in part or part.lstrip().startswith(">")
        names += [part] if whole and (part != text or part.count(">") == 1) else part.split(">")
    return names


def _take_ids(paths: list[list[str]]) -> list[str]:
    """Remove leading ids, unless they are part of the names, as in "01 - food > 011 - bread"."""
    matches = [LEADING_ID.fullmatch(path[0]) for path in paths]
    found = [(path, match) for path, match in zip(paths, matches, strict=True) if match]
    ids, tops = {match[1] for _, match in found}, {match[2] for _, match in found}
    if len(found) > 1 and all(len(path) == 1 and m[2].isdecimal() for path, m in found):
        return []  # Ranges, such as "0 - 10".
    one_each = len(ids) == len({tuple(path) for path, _ in found})
    inner = [bool(LEADING_ID.fullmatch(path[1])) for path, _ in found if len(path) > 1]
    if 2 * len(found) <= len(paths) or not (len(ids) > len(tops) or (one_each and not any(inner))):
        return []
    for path, match in found:
        path[0] = match[2]
    return [match[1] if match else "" for match in matches]


def _numbering(paths: list[list[str]]) -> list[str]:
    """In "1. a > b" the number may be an id, but in "2024 models > b" it is part of a name."""
    matches = [_LOOSE_NUMBER.fullmatch(path[0]) for path in paths if path]
    numbers, tops = ({match[group] for match in matches if match} for group in (1, 2))
    if len(paths) == len(numbers) > len(tops) and any(len(path) > 1 for path in paths):
        return [
            f"Each line starts with its own number, as in {paths[0][0]!r}, which was read as "
            "part of the name. If it is an id, write it as '1 - a > b', or remove it."
        ]
    return []
