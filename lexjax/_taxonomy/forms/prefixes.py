"""Which code lies under which, told from the codes themselves."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from math import gcd
from typing import NamedTuple

from lexjax._taxonomy.forms.padding import level_ends, padded_parents

Parents = dict[str, str]  # "" for a code at the top.

_AS_DOTS = str.maketrans("-_/ ", "....")
_RANGE = re.compile(r"([A-Z]?\d[\dA-Z]*)[-–]([A-Z]?\d[\dA-Z]*)")
_CHECKED = re.compile(r"\d{5,}-\d")  # The last digit only guards against typing errors.
_LAST_NUMBER = re.compile(r"(.*?)([1-9]\d*|0)")


class Nesting(NamedTuple):
    """Each code's parent, and how many codes break the list's own pattern."""

    parents: Parents
    faults: int
    ends: Sequence[int] = ()  # After which digits the levels end, if zeros pad the codes.


def nest(codes: Sequence[str]) -> Nesting:
    """Put each code under the longest other that it continues, or under its range or section."""
    distinct = list(dict.fromkeys(codes))
    sections, ranges = _sections(distinct), _ranges(distinct)
    plain = [code for code in distinct if code not in sections and code not in ranges]
    parents, faults, ends = _continuations(plain)
    if ranges:
        faults = min(faults, _put_in_ranges(parents, ranges))
    section, section_of = "", {}
    for code in distinct if sections else ():
        section = section_of[code] = code if code in sections else section
        faults += section_of.get(parents.get(code, ""), section) != section
        parents[code] = "" if code in sections else parents[code] or section
    return Nesting(parents, faults + len(codes) - len(distinct), ends)


def misplaced_sections(codes: Sequence[str], parents: Parents) -> list[str]:
    """Lettered sections with nothing under them, if so many that the order tells nothing."""
    sections = _sections(codes)
    empty = sorted(sections - set(parents.values()))
    return empty if 2 * len(empty) >= len(sections) else []


def in_reading_order(codes: Sequence[str], parents: Parents) -> bool:
    """Whether nearly every code comes right below its parent or an elder sibling's branch."""
    branch, strays = [""], 0
    for code in codes:
        if parents[code] in branch:
            del branch[branch.index(parents[code]) + 1 :]
        else:
            strays += 1
        branch.append(code)
    return strays <= len(codes) / 50


def _continuations(codes: list[str]) -> Nesting:
    """Codes go on character by character, as 01.1 does in 01.11, or part by part, as in 1.1.1."""
    dotted = "\n".join(codes).replace("–", "-").translate(_AS_DOTS)
    keys = dotted.replace(".", "").split()
    has_marks = keys != codes
    parts = f"{dotted}\n".replace("\n", ". ").split() if has_marks else []
    if not codes:
        return Nesting({}, 0)
    if all(map(_CHECKED.fullmatch, codes)):
        keys, has_marks = [key[:-1] for key in keys], False
    elif has_marks:
        widths = [part.index(".") for part in parts]
        if set(widths) == {1, 2}:  # 1.1 comes before 10.1, and 11 is not below 1.
            keys = ["0" * (2 - width) + key for width, key in zip(widths, keys, strict=True)]
    if not has_marks and _count_up(keys):
        return Nesting(dict.fromkeys(codes, ""), 0)
    if len(set(map(len, keys))) == 1 and len(set(keys)) == len(keys):
        ends = level_ends(keys, are_bare=keys == codes)
        above, faults = padded_parents(keys, ends)
        if keys != codes:
            code_of = dict(zip(["", *keys], ["", *codes], strict=True))
            above = dict(zip(codes, map(code_of.__getitem__, above.values()), strict=True))
        return Nesting(above, faults, ends)
    sizes = list(map(len, keys))
    if not has_marks:
        parents = _by_prefix(codes, keys, 1)
    else:
        parents, counts = _by_prefix(codes, parts, 2), [part.count(".") for part in parts]
        is_even = len(set(zip(counts, sizes, strict=True))) == len(set(counts))
        is_whole = [*parents.values()].count("") == counts.count(1)
        if is_even and is_whole and not _irregular(parents, counts):
            return Nesting(parents, 0)
        other = parents if len(set(keys)) < len(keys) else _by_prefix(codes, keys, 1)
        if other == parents or _is_by_chance(other, parents) or _are_parts(codes, other, parents):
            sizes = counts
        else:
            parents = other
    return Nesting(parents, _irregular(parents, sizes))


def _by_prefix(codes: list[str], keys: list[str], least: int) -> Parents:
    """Each code under the one with the longest key that its own continues by `least` or more."""
    code_of, stems = dict(zip(keys, codes, strict=True)), [key[:-least] for key in keys]
    above = {}
    for stem in set(stems):
        start = stem
        while start and start not in code_of:
            start = start[:-1]
        above[stem] = code_of.get(start, "")
    return dict(zip(codes, map(above.__getitem__, stems), strict=True))


def _are_parts(codes: list[str], by_characters: Parents, by_parts: Parents) -> bool:
    """Whether 1.10 is the tenth child of 1, and not a child of 1.1."""
    disputed = [code for code in codes if by_characters[code] != by_parts[code]]
    rivals = {by_characters[code] for code in disputed if code.startswith(by_characters[code])}
    agreed = {by_parts[code] for code in codes if by_characters[code] == by_parts[code]}
    if 10 * len(rivals & agreed) > len(rivals):  # 1.1 has children such as 1.1.1 as well.
        return True
    known, numbers = set(codes), filter(None, map(_LAST_NUMBER.fullmatch, disputed))
    follow = [f"{match[1]}{int(match[2]) - 1}" in known for match in numbers]
    if sum(follow) > 0.9 * len(disputed):
        return True
    by_depth = all(a.count(".") <= b.count(".") for a, b in pairwise(codes)) and by_parts[codes[-1]]
    is_sorted = by_depth and sum(not parent for parent in by_parts.values()) > 1
    in_order = in_reading_order(codes, by_parts) and not in_reading_order(codes, by_characters)
    return in_order and not is_sorted


def _is_by_chance(by_characters: Parents, by_parts: Parents) -> bool:
    """Whether 44.47 starts as 44.4 does only by chance, since most codes like it start as none."""
    moved = {code for code, parent in by_parts.items() if by_characters[code] != parent}
    shapes = {(code.count("."), len(code)) for code in moved}
    return 3 * len(moved) < sum((code.count("."), len(code)) in shapes for code in by_parts)


def _count_up(keys: list[str]) -> bool:
    """Whether these number the rows, in ones or tens and with few gaps, as ids do."""
    start = keys[0].rstrip("0123456789")
    digits = [key.removeprefix(start) for key in keys] if start else keys
    if not all(map(str.isdecimal, digits)) or len(numbers := set(map(int, digits))) < len(keys):
        return False
    step = gcd(*numbers) or 1
    is_dense = len(numbers) > 0.75 * ((max(numbers) - min(numbers)) // step + 1)
    tens = [number for number in numbers if number // step % 10 == 0]
    carried = sum(number - step in numbers for number in tens)  # Ids go on from 19 to 20.
    # So do codes that count in pairs of digits, but those start afresh at 01 under each parent.
    starts = [number % 100 for number in numbers if number - step not in numbers]
    goes_on = carried > max(0.7 * len(tens), 2) and 2 * starts.count(1) <= len(starts)
    return bool(tens) and (is_dense or goes_on)


def _irregular(parents: Parents, sizes: list[int]) -> int:
    """How many codes are longer or shorter than most at their depth."""

    @cache
    def depth(code: str) -> int:
        return depth(parents[code]) + 1 if code else 0

    commonest: dict[int, int] = {}
    for (level, _), rows in Counter(zip(map(depth, parents.values()), sizes, strict=True)).items():
        commonest[level] = max(commonest.get(level, 0), rows)
    return len(sizes) - sum(commonest.values())


def _sections(codes: Sequence[str]) -> set[str]:
    """Codes of another kind than the rest, such as A above 01, or chapter 1 above A00."""
    if max(codes) < "A":
        return set()
    letters = set(filter(str.isalpha, codes))
    lettered = [code for code in codes if code[0].isalpha() and code not in letters]
    if 2 * len(lettered) > len(codes):
        continued = sum(code[0] in letters or code[:2] in letters for code in lettered)
        return (
            set() if continued > 0.9 * len(lettered) else letters | {*filter(str.isdecimal, codes)}
        )
    return (
        set() if len(letters) == len(codes) or (lettered and lettered[0][0] in letters) else letters
    )


def _ranges(codes: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The first and last code of each such as 31-33 or A00-A09."""
    found = filter(None, (_RANGE.fullmatch(code) for code in codes if "-" in code or "–" in code))
    ranges = {match[0]: (match[1], match[2]) for match in found if len(match[1]) == len(match[2])}
    # Among 01, 01-01 and 01-02, the dash starts a level.
    known = set(codes) if 3 * len(ranges) > len(codes) else ()
    are_parts = any(a.isdecimal() and (a >= b or a in known) for a, b in ranges.values())
    return {} if are_parts or len(ranges) == len(codes) else ranges


def _put_in_ranges(parents: Parents, ranges: dict[str, tuple[str, str]]) -> int:
    """Put codes and ranges in the narrowest range that holds them. Returns how many none does."""
    narrowest_first = sorted(ranges, key=lambda code: ranges[code][1])
    narrowest_first.sort(key=lambda code: ranges[code][0], reverse=True)
    width = max(len(low) for low, _ in ranges.values())

    @cache
    def holder(first: str, last: str, code: str = "") -> str:
        for other in narrowest_first:
            low, high = ranges[other]
            fits = len(first) >= len(low) and low <= first and last[: len(high)] <= high
            if fits and other != code:
                return other
        return ""

    for code, parent in parents.items():
        if len(parent) < width and (found := holder(code[:width], code[:width])):
            parents[code] = found if len(parent) < len(ranges[found][0]) else parent
    strays = sum(not parent and len(code) > width for code, parent in parents.items())
    for code, (low, high) in ranges.items():
        starts = (low[:end] for end in range(len(low) - 1, 0, -1) if low[:end] in parents)
        parents[code] = holder(low, high, code) or next(starts, "")
    return strays
