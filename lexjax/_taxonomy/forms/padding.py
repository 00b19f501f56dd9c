"""Codes of one length, in which zeros fill the levels below: 1100 lies above 1110 and 1111."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations, pairwise

from lexjax._taxonomy.forms.table import spread

_WIDEST = 12  # Every set of places at which levels could end is tried.


def padded_parents(codes: list[str], ends: Sequence[int]) -> tuple[dict[str, str], int]:
    """Each code's parent or "", and how many codes lack the one that they should have."""
    known, width = set(codes), len(codes[0])
    parents, faults = dict.fromkeys(codes, ""), 0
    end_above = {
        size: max((end for end in ends if end < size), default=0) for size in range(width + 1)
    }
    for code in codes if ends else ():
        size = len(code.rstrip("0"))
        if end := end_above[size]:
            if (parent := code[:end].ljust(width, "0")) not in known:
                faults += 1
                shorter = range(min(size - 1, ends[-1]), ends[0] - 1, -1)
                others = (code[:end].ljust(width, "0") for end in shorter)
                parent = next(filter(known.__contains__, others), "")
            parents[code] = parent
    return parents, faults


def level_ends(codes: list[str], *, are_bare: bool) -> Sequence[int]:
    """The most places at which levels can end: few parents are missing, and no level is zeros.

    In 10101500 the first level may be 1 or 10. Levels of one width are the likeliest. Long codes
    that `are_bare` digits tend to count in pairs, from 10.
    """
    known, width = set(codes), len(codes[0])
    stems = [code.rstrip("0") for code in spread(codes)]
    in_pairs = are_bare and width >= 8 and min(codes) >= "1"

    def has_parents(end: int) -> bool:
        listed = [stem[:end].ljust(width, "0") in known for stem in stems if len(stem) > end]
        is_tens = in_pairs and end % 2 and len({s[end - 1] for s in stems if len(s) >= end}) == 1
        return sum(listed) > 0.7 * len(listed) and not is_tens

    @cache
    def is_level(start: int, end: int) -> bool:
        empty = [not stem[start:end].strip("0") for stem in stems if len(stem) > end]
        return sum(empty) <= len(empty) / 50

    def likelihood(ends: Sequence[int]) -> tuple[int, int]:
        return -len({end - start for start, end in pairwise([0, *ends, width])}), sum(ends)

    places = list(filter(has_parents, range(1, width if width <= _WIDEST else 0)))
    for number in range(len(places), 0, -1):
        sets = combinations(places, number)
        if sound := [ends for ends in sets if all(is_level(*pair) for pair in pairwise(ends))]:
            return max(sound, key=likelihood)
    return ()
