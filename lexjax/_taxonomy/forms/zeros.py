"""Codes that a spreadsheet took for numbers, and so stripped of their zeros."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from lexjax._base import count
from lexjax._taxonomy.forms.cells import is_number
from lexjax._taxonomy.forms.prefixes import Nesting, nest
from lexjax._taxonomy.paths import Path

_ZERO_FIRST = re.compile(r"\n0\d")
_DOTTED_ZERO = re.compile(r"\n0\d\.")
_FRACTION = re.compile(r"\d+\.\d+")
_FLOAT = re.compile(r"\d+\.0")
_ONE_DIGIT = re.compile(r"[1-9](\.|$)")


def with_zeros(codes: list[str], depths: Sequence[int] | None) -> tuple[list[str], Nesting]:
    """The codes and their nesting, with zeros put back where that mends the list's pattern."""
    if all(code.endswith(".0") for code in codes):  # A column of floats.
        codes = [code[:-2] for code in codes]
    if _DOTTED_ZERO.search("\n" + "\n".join(codes)):  # 01.1.1 is no number, but 01 and 01.1 were.
        codes = ["0" + code if _ONE_DIGIT.match(code) else code for code in codes]
    best = typed = codes, nest(codes)
    if len(typed[1].parents) < len(codes) or typed[1].faults > len(codes) / 100:
        for guess in _guesses(codes, depths):
            if guess != codes and any((nesting := nest(guess)).parents.values()):
                if not nesting.faults:
                    return guess, nesting
                if nesting.faults < min(best[1].faults, typed[1].faults / 2):
                    best = guess, nesting
    return best


def paths_with_zeros(paths: list[Path]) -> tuple[list[Path], list[str]]:
    """Paths of codes, with zeros and a warning if only then they differ and nest."""
    paths = _without_points(paths)
    names = [str(path[-1]) if path else "" for path in paths]
    if _are_fractions(names):
        paths = [tuple(_with_last_zeros([*map(str, path)])) for path in paths]
        return paths, zeros_warning(names, [str(path[-1]) if path else "" for path in paths])
    sizes = {(len(p), len(name)) for p, name in zip(paths, names, strict=True) if name.isdecimal()}
    widths = dict(sorted(sizes))
    if len(widths) == len(sizes):
        return paths, []

    def padded(name: str, depth: int) -> str:
        return name.zfill(widths.get(depth, 0)) if name.isdecimal() else name

    def nested(paths: list[Path]) -> bool:
        links = [(str(path[-2]), str(path[-1])) for path in paths if path[1:]]
        are_apart = len({path[-1:] for path in paths}) == len(set(paths))
        return are_apart and all(b.startswith(a) for a, b in links if (a + b).isdecimal())

    mended: list[Path] = [tuple(padded(str(n), d) for d, n in enumerate(p, 1)) for p in paths]
    if nested(paths) or not nested(mended):
        return paths, []
    return mended, zeros_warning(names, [str(path[-1]) if path else "" for path in mended])


def zeros_warning(typed: Sequence[str], codes: Sequence[str]) -> list[str]:
    """The warning for codes that grew, in a list that is empty if none did."""
    grown = [(a, b) for a, b in zip(typed, codes, strict=True) if len(a) < len(b)]
    return [
        f"Put back the zeros that {count(len(grown), 'code')} had lost, since only then do the "
        f"codes nest: {before} was read as {after}."
        for before, after in grown[:1]
    ]


def _guesses(codes: list[str], depths: Sequence[int] | None) -> Iterator[list[str]]:
    if _are_fractions(codes):
        yield _with_last_zeros(codes)
    rows = [row for row, code in enumerate(codes) if code.isdecimal()]
    if not rows or _ZERO_FIRST.search("\n" + "\n".join(codes)):
        return

    def padded(widths: dict[int, int]) -> list[str]:
        return [code.zfill(widths.get(row, 0)) for row, code in enumerate(codes)]

    if all(codes[a] < codes[b] for a, b in pairwise(rows)):  # 9 would come before 10.
        return
    size = {row: len(codes[row]) for row in rows}
    if depths:  # The codes of one level have one length.
        longest = {depths[row]: size[row] for row in sorted(rows, key=size.__getitem__)}
        yield padded({row: longest[depths[row]] for row in rows})
    # In a sorted list, the codes that began with 0 are now a sorted run of their own.
    start = codes.index("0") if "0" in codes else rows[0]
    steps = [(codes[a], codes[b], b) for a, b in pairwise(rows) if b > start]
    falls = (row for a, b, row in steps if b <= a), (row for a, b, row in steps if b[0] < a[0])
    for end in sorted({next(ends, len(codes)) for ends in falls}):  # A few may be out of order.
        yield padded({r: size[r] + 1 for r in rows if start <= r < end and codes[r] != "0"})
    # Each level adds two digits, or all codes have one length.
    widest = max(size.values())
    yield padded({row: size[row] + (widest - size[row]) % 2 for row in rows})
    yield padded({row: size[row] + size[row] % 2 for row in rows})
    yield padded(dict.fromkeys(rows, widest))


def _without_points(paths: list[Path]) -> list[Path]:
    """pandas writes 11.0 for 11 in a column with gaps. But 11.0 below 11 is a code."""
    floats = {len(path) for path in paths} - {
        len(path)
        for path in paths
        if not (path and _FLOAT.fullmatch(name := str(path[-1]))) or name[:-2] in path
    }
    if not floats:
        return paths
    return [
        tuple(str(name).removesuffix(".0") if d in floats else name for d, name in enumerate(p, 1))
        for p in paths
    ]


def _are_fractions(codes: Sequence[str]) -> bool:
    """Whether some codes are such as 1.3, and none such as 1.30."""
    fractions = list(filter(_FRACTION.fullmatch, codes))
    return bool(fractions) and not any(code.endswith("0") for code in fractions)


def _with_last_zeros(codes: Sequence[str]) -> list[str]:
    """01.30, which comes right after 01.3, has become the same number."""
    mended = list(codes[:1])
    for before, code in pairwise(codes):
        longer = mended[-1] + ("0" if "." in mended[-1] else ".0")
        mended.append(longer if code == before and is_number(code) else code)
    return mended
