"""A list of codes with their titles, in which the codes show the tree: 11, 111, 1111."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from operator import not_

from lexjax._base import count, listing
from lexjax._taxonomy.codes import split_codes
from lexjax._taxonomy.forms.cells import code_in, codes_and_titles, is_code
from lexjax._taxonomy.forms.columns import depth_column, is_coded, title_column
from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading
from lexjax._taxonomy.forms.headings import PARENT, says
from lexjax._taxonomy.forms.listed import coded, left_out
from lexjax._taxonomy.forms.outline import steps_in_and_out
from lexjax._taxonomy.forms.padding import padded_parents
from lexjax._taxonomy.forms.prefixes import Nesting, Parents, in_reading_order, misplaced_sections
from lexjax._taxonomy.forms.table import Table, spread
from lexjax._taxonomy.forms.zeros import with_zeros, zeros_warning
from lexjax._taxonomy.paths import Path

FORMAT, STRONGEST = "codes", Evidence.MARKED
NEEDS = "the codes and their titles"

_MOST_LEVELS = 12


def fits(table: Table) -> Iterator[Fit]:
    """The column whose codes nest most clearly."""
    if len(table.usable) == 1 and not is_coded(table, table.usable[0]):
        if parts := codes_and_titles(table.columns[table.usable[0]]):
            yield _fit(table, table.usable, *parts)
        return
    found = []
    columns = table.chosen[:1] if table.options.format and table.chosen else table.usable
    for index in sorted(columns, key=lambda index: not _says_code(table, index)):
        cells, heading = table.columns[index], table.headings[index]
        varied = 2 * len(set(cells)) > sum(map(bool, cells)) > len(cells) / 2
        if varied and is_coded(table, index) and not says(heading, PARENT):
            if (titles := title_column(table, index)) is not None:
                found.append(_fit(table, [index, titles], cells, table.columns[titles]))
            elif len(table.usable) == 1 or table.options.format or _says_code(table, index):
                found.append(_fit(table, [index], cells, [""] * len(cells)))
            if found and found[-1].evidence >= Evidence.PATTERN:
                break
    if found:
        yield max(found, key=lambda fit: fit.evidence)


def _says_code(table: Table, index: int) -> bool:
    return "code" in table.headings[index].casefold()


def _fit(table: Table, columns: list[int], cells: Sequence[str], titles: Sequence[str]) -> Fit:
    kept = [cell.replace(".", "").isdecimal() or is_code(cell) for cell in cells]
    if not all(kept):
        cells = [
            cell if is_kept else code_in(cell) for cell, is_kept in zip(cells, kept, strict=True)
        ]
        kept = list(map(bool, cells))
    if not any(kept):
        return Fit(Evidence.NONE, columns, lambda: Reading([]))
    titles = list(compress(titles, kept))
    typed = [code.removesuffix(".") for code in compress(cells, kept)]
    levels = depth_column(table)
    depths = list(compress(levels[1], kept)) if levels else None
    codes, nesting = with_zeros(typed, depths)
    evidence = _evidence(codes, nesting, titles, _says_code(table, columns[0]))
    parents = nesting.parents
    rest = iter(codes)
    by_row = [next(rest) if is_kept else "" for is_kept in kept]
    for ranks in [levels[1]] if levels else _named_levels(table, kept) if nesting.faults else ():
        if evidence and (stated := _parents_by_depth(by_row, ranks, nesting, headed=bool(levels))):
            evidence, parents = Evidence.MARKED, stated
            break

    def read() -> Reading:
        lengths = table.options.code_lengths
        if not lengths and (empty := misplaced_sections(codes, parents)):
            raise ValueError(
                f"No codes follow the sections {listing(empty, 3)}, so it is not clear which are "
                "in them. Put each section above its codes, or add a column of parents."
            )
        paths = _split(codes, nesting, lengths) if lengths else _paths(codes, parents)
        reading, skipped = coded(paths, titles), list(compress(table.rows, map(not_, kept)))
        if parents is nesting.parents and not lengths:
            reading.notes += _guesses(codes, nesting)
        reading.warnings += left_out(skipped, "with no code")
        reading.warnings += zeros_warning(typed, codes)
        return reading

    return Fit(evidence, columns, read)


def _guesses(codes: list[str], nesting: Nesting) -> Iterator[str]:
    """Notes on where the codes alone could mislead."""
    if nesting.ends:
        ends = ", ".join(map(str, nesting.ends))
        yield f"took zeros as padding, and levels to end after digits {ends}"
    if (odd := nesting.faults - len(codes) + len(nesting.parents)) > 0:
        yield f"put {count(odd, 'code')} with no listed parent under the nearest code, if any"


def _evidence(codes: list[str], nesting: Nesting, titles: Sequence[str], headed: bool) -> Evidence:
    """Any ids have some that start as others do. In a code list most do, and in a regular way."""
    parents, faults = nesting.parents, nesting.faults / len(codes)
    inner = set(parents.values()) - {""}
    nested = sum(map(bool, parents.values())) / len(parents)
    some = spread(list(filter(None, titles)))
    is_weak = not some or all(map(str.isalpha, codes))  # "A" and "AB" may well be two names.
    if not inner or (nested < 1 / 3 and faults) or (is_weak and nested <= 0.5):
        return Evidence.NONE
    if 2 * len(set(some)) <= len(some) > 1:  # These are no titles, but a level beside ids.
        return Evidence.NONE
    if not headed and nested * len(parents) < 1.5 and (nesting.ends or len(min(inner)) == 1):
        return Evidence.NONE  # One pair such as 3 and 32, or 10 and 17, comes about by chance.
    if nesting.ends:
        is_sure = faults < 0.03 or (faults < 0.3 and any(map(parents.get, inner)))
    elif all(map(str.isdecimal, codes)) and all(int(a) < int(b) for a, b in pairwise(codes)):
        # Ids with gaps are in this order too, and 12 would pass for a child of 1.
        is_sure = faults < 0.05 and (headed or max(map(len, inner)) > 1)
    else:
        is_sure = faults < 0.05 or in_reading_order(codes, parents)
    return Evidence.PATTERN if is_sure else Evidence.SHAPE if faults < 0.25 else Evidence.NONE


def _named_levels(table: Table, kept: list[bool]) -> Iterator[list[int]]:
    """Each row's depth, for each column that could name the levels as "Major" and "Minor" do."""
    for index in table.usable:
        if len(set(table.sample(index))) <= _MOST_LEVELS:
            names = dict.fromkeys(compress(table.columns[index], kept))
            rank = {name: depth for depth, name in enumerate(names)}
            yield [rank.get(cell, -1) for cell in table.columns[index]]


def _parents_by_depth(
    codes: list[str], depths: list[int], nesting: Nesting, *, headed: bool
) -> Parents | None:
    """The parents that the rows' depths give, if their codes bear nearly all of them out.

    Unless the depths are `headed` as such, the codes must also show each of their levels.
    """
    by_code, known = nesting.parents, [depth for depth in depths if depth >= 0]
    if len(by_code) < sum(map(bool, codes)) or not steps_in_and_out(known):
        return None
    parents, moved, strays = {}, Counter[int](), 0
    branch = [(-1, "")]
    for code, depth in zip(codes, depths, strict=True):
        while branch[-1][0] >= depth >= 0:
            branch.pop()
        if code and depth >= 0:
            parents[code] = parent = branch[-1][1]
            if parent != by_code[code]:
                moved[depth] += 1
                strays += all(by_code[code] != above for _, above in branch)
            branch.append((depth, code))
    are_shown = headed or all(2 * rows < known.count(depth) for depth, rows in moved.items())
    return parents if are_shown and len(parents) == len(by_code) >= 20 * strays else None


def _split(codes: list[str], nesting: Nesting, lengths: Sequence[int]) -> list[Path]:
    """The paths of codes whose levels have these lengths. Zeros may pad the upper levels."""
    if nesting.ends and all(map(str.isdecimal, codes)) and len(codes[0]) == lengths[-1]:
        return _paths(codes, padded_parents(codes, lengths[:-1])[0])
    return list(map(split_codes(codes, lengths).__getitem__, codes))


def _paths(codes: list[str], parents: Parents) -> list[Path]:
    known: dict[str, Path] = {"": ()}

    def path(code: str) -> Path:
        if (found := known.get(code)) is None:
            found = known[code] = (*path(parents[code]), code)
        return found

    above = {parent: path(parent) for parent in set(parents.values())}
    return [above[parents[code]] + (code,) for code in codes]
