"""Codes that a spreadsheet took for numbers, and so stripped of their zeros."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from lexjax._taxonomy.forms.prefixes import Nesting, nest

_ZERO_FIRST = re.compile(r"\n0\d")
_FLOAT = re.compile(r"\d+\.\d")


def with_zeros(codes: list[str], depths: Sequence[int] | None) -> tuple[list[str], Nesting]:
    """The codes and their nesting, with zeros put back where that mends the list's pattern."""
    if all(code.endswith(".0") for code in codes):  # A column of floats.
        codes = [code[:-2] for code in codes]
    best = typed = codes, nest(codes)
    if _ZERO_FIRST.search("\n" + "\n".join(codes)):
        return typed
    if len(typed[1].parents) < len(codes) or typed[1].faults > len(codes) / 100:
        for guess in _guesses(codes, depths):
            if guess != codes and any((nesting := nest(guess)).parents.values()):
                if not nesting.faults:
                    return guess, nesting
                if nesting.faults < min(best[1].faults, typed[1].faults / 2):
                    best = guess, nesting
    return best


def _guesses(codes: list[str], depths: Sequence[int] | None) -> Iterator[list[str]]:
    # 01.30, right below 01.3, has become 1.3 as well.
    yield [b + "0" if a == b and _FLOAT.fullmatch(b) else b for a, b in pairwise(["", *codes])]
    rows = [row for row, code in enumerate(codes) if code.isdecimal()]
    if not rows:
        return

    def padded(widths: dict[int, int]) -> list[str]:
        return [code.zfill(widths.get(row, 0)) for row, code in enumerate(codes)]

    size = {row: len(codes[row]) for row in rows}
    if depths:  # The codes of one level have one length.
        longest = {depths[row]: size[row] for row in sorted(rows, key=size.__getitem__)}
        yield padded({row: longest[depths[row]] for row in rows})
    # In a sorted list, the codes that began with 0 are now a sorted run of their own.
    starts = [after for before, after in pairwise(rows) if codes[after] <= codes[before]]
    if len(starts) == 1:
        last = codes[starts[0]] == "0"
        run = [row for row in rows if (row >= starts[0]) == last]
        yield padded({row: size[row] + 1 for row in run if codes[row] != "0"})
    # Each level adds two digits, or all codes have one length.
    widest = max(size.values())
    yield padded({row: size[row] + (widest - size[row]) % 2 for row in rows})
    yield padded({row: size[row] + size[row] % 2 for row in rows})
