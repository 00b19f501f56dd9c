"""A table of strings, held whole, and what each of its columns holds. Lines are one column."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

from lexjax._base import MAX_DEPTH, check_depth, count, listing, nearest
from lexjax._io.hierarchies import headings
from lexjax._io.hierarchies.codes import code_in, count_up, most, nest
from lexjax._io.hierarchies.headings import says
from lexjax._io.hierarchies.hierarchy import (
    NO_PARENT,
    Choice,
    DoubtError,
    Hierarchy,
    MisfitError,
    Options,
    root_note,
)
from lexjax._io.label_cells import EMPTY_RANK
from lexjax._io.rows import Row, trimmed

Names = tuple[str, ...]

ARROW = re.compile(r"(?:-{1,2}|=)?>>?|[›→]")
# Spaces, bullets and the lines of a drawn tree.
INDENT = re.compile(r"(?:[\s│├└─]|[-*+•–—]+(?=\s)|\|(?=\s{3})|[|`+\\]--+)*")

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?|NA")
_MEASURE = re.compile(r"-\d+(\.\d+)?|\d+\.\d{5,}")  # No code has a sign or so many decimals.
_DEPTH = re.compile(r"(?:[^\W\d]+ ?)?(\d\d?)")
# Program text, fields of a record, columns set apart by spaces, and sentences.
_NO_NAME = re.compile(r"[{}]|\s[=|]\s|^[\w.-]+=|://|\S\s{3,}\S|;$|^\[[^\w]*\d|^(\S+ ){5,}\S+[.:!]$")
_ABOUT_THE_FILE = re.compile(
    r"\b(total|export(ed)?|generated|report|version|taxonomy|categories|(19|20)\d\d)\b|:( |$)", re.I
)
_LONGEST_NAME = 300
_SAMPLE = 1000


@dataclass
class Grid:
    """Rows without the empty cells at their ends, and their header if the file has one.

    Attributes:
        text: The file as it was typed, since cells have lost their indents.
        has_ids: Whether each line was cut into an id or a code, and the rest.
        notes: What the user is told of rows that were skipped. So are the `warnings`.
    """

    header: list[str] | None
    rows: list[Row]
    options: Options
    text: str = ""
    has_ids: bool = False
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    _samples: dict[int, list[str]] = field(default_factory=dict, init=False)
    _kinds: dict[tuple[str, int], bool] = field(default_factory=dict, init=False)

    # What a layout needs to be sure of. A user who names the layout has said so.

    def expect(self, holds: object, *otherwise: object, line: int = 0) -> None:
        """Raise unless the file shows a sign of the layout."""
        if not (holds or self.options.format):
            raise MisfitError(*otherwise, line=line)

    def doubt(self, *finding: object, choices: Sequence[Choice] = ()) -> None:
        """Raise, since the layout leaves something unexplained."""
        if not self.options.format:
            raise DoubtError(*finding, choices=choices)

    def doubt_titles(self) -> None:
        """Raise if the first or the last row may be a title or a total, and not a class."""
        if self.options.header is not None:
            return
        first, *rest = rows = self.rows
        is_unbroken = rest and rest[-1].line - rest[0].line == len(rest) - 1
        is_apart = is_unbroken and rest[0].line > first.line + 1
        stands_out = is_apart or (rest and all(c[1:] or ARROW.search(c[0]) for _, c in rest))
        for line, (name, *others) in first, rows[-1]:
            if others or ARROW.search(name) or not name[0].isalpha():
                is_odd = name.casefold() in ("total", "grand total")
            else:
                is_title = line == first.line and stands_out and not self.header
                is_odd = bool(is_title or _ABOUT_THE_FILE.search(name))
            if is_odd and sum(name in "\0".join(cells) for _, cells in rows) == 1:
                skip = [{"header": True}] * (line == first.line and len(self.filled) == 1)
                self.doubt(
                    f"Line {line}, {name!r:.60}, could be a class, or a title or a footer. If it "
                    "is no class, start it with '# '.",
                    choices=[*skip, {"header": self.header is not None}],
                )

    # Cells.

    @cached_property
    def columns(self) -> list[Sequence[str]]:
        """Each column's cells, with "" for the rows that stop short of it."""
        found = list(zip_longest(*[row.cells for row in self.rows], fillvalue=""))
        return [*found, *[("",) * len(self.rows)] * (len(self.header or ()) - len(found))]

    @cached_property
    def width(self) -> int:
        """The most cells that a row has."""
        return max(len(row.cells) for row in self.rows)

    @cached_property
    def headings(self) -> list[str]:
        """Each column's heading, or ""."""
        return [*(self.header or ()), *[""] * (len(self.columns) - len(self.header or ()))]

    def cells(self, columns: Iterable[int]) -> list[tuple[str, ...]]:
        """Each row's cells in these columns."""
        return list(zip(*(self.columns[index] for index in columns), strict=True))

    def kinds(self, *columns: int) -> int:
        """How many different rows these columns have."""
        return len(set(self.cells(columns)))

    def sample(self, index: int) -> list[str]:
        """Enough of a column's filled cells to tell their kind."""
        if index not in self._samples:
            filled = list(filter(None, self.columns[index]))
            self._samples[index] = filled[:: len(filled) // _SAMPLE + 1]
        return self._samples[index]

    def names(self, index: int) -> Sequence[str]:
        """A column's cells without the line breaks that wrap them. Swallowed rows are an error."""
        if "\n" not in "".join(self.columns[index]):
            return self.columns[index]
        for (line, cells), cell in zip(self.rows, self.columns[index], strict=True):
            rest = cell.partition("\n")[2]
            if rest and len(re.findall(r"[,;|\t](?! )", rest)) >= len(cells) - 1:
                raise ValueError(
                    f"The name in line {line} runs over several lines: {cell[:50]!r}. "
                    "Remove the line break, or the stray quote."
                )
        return [" ".join(cell.split()) if "\n" in cell else cell for cell in self.columns[index]]

    def paths(self, rows: Iterable[Sequence[str]]) -> list[Names]:
        """Each row's names, up to the last that is not empty. A gap needs a layout to be named."""
        paths = []
        for (line, _), names in zip(self.rows, rows, strict=True):
            path = trimmed(["" if n[-2:] == "__" and EMPTY_RANK.fullmatch(n) else n for n in names])
            if len(path) > MAX_DEPTH:
                check_depth(len(path), f"Line {line}")
            if "" in path:
                self.doubt(
                    f"The path in line {line} has a gap at level {path.index('') + 1}: "
                    f"{path!r:.200}. Fill in the missing name, or end the path before it."
                )
            paths.append(tuple(filter(None, path)))
        return paths

    def walk(self, steps: Iterable[tuple[int, Sequence[str]]]) -> list[Names]:
        """Each row's path, from its depth and its names, below the nearest shallower rows."""
        paths, depths, path = list[Names](), list[int](), list[str]()
        for (line, _), (depth, names) in zip(self.rows, steps, strict=True):
            if names:
                while depths and depths[-1] >= depth:
                    del depths[-1], path[-1]
                if depth > 0 and not depths:
                    raise ValueError(f"Line {line} is set in, but has no parent above it. Add one.")
                depths += range(depth, depth + len(names))
                path += names
                if len(path) > MAX_DEPTH:
                    check_depth(len(path), f"Line {line}")
            paths.append(tuple(path) if names else ())
        return paths

    # The parts that columns play.

    @cached_property
    def chosen(self) -> list[int]:
        """The columns that the user named, if any."""
        columns = self.options.columns
        return [] if columns is None else [self._position(column) for column in columns]

    @cached_property
    def filled(self) -> list[int]:
        """The columns that are not empty."""
        return [index for index, cells in enumerate(self.columns) if any(cells)]

    @cached_property
    def candidates(self) -> list[int]:
        """The chosen columns, or else those that do not plainly hold notes, depths or measures."""
        depths = self.depths[:1] if self.depths else ()
        others = [i for i in self.filled if not says(self.headings[i], headings.NOTE)]
        if self.header:
            others = [i for i in others if not most(map(_MEASURE.fullmatch, self.sample(i)))]
        return self.chosen or [index for index in others if index not in depths] or self.filled

    @cached_property
    def parent(self) -> int | None:
        """The column that is headed as the parent. Beside a grandparent, it is a level."""
        if any(word.startswith("grand") for h in self.headings for word in headings.words(h)):
            return None
        found = [i for i, heading in enumerate(self.headings) if says(heading, headings.PARENT)]
        return max(found, key=lambda index: headings.is_id(self.headings[index]), default=None)

    @cached_property
    def depths(self) -> tuple[int, list[int]] | None:
        """A column such as "Level", and each row's rank in it from 0. A row with none has -1."""
        for index in self.filled:
            heading = self.headings[index]
            if says(heading, headings.DEPTH) and not any(map(str.isdecimal, heading)):
                found = {cell: _DEPTH.fullmatch(cell) for cell in set(self.columns[index]) - {""}}
                numbers = {cell: int(match[1]) for cell, match in found.items() if match}
                if len(numbers) == len(found):
                    order = sorted(set(numbers.values()))
                    rank = {cell: order.index(number) for cell, number in numbers.items()}
                    return index, [rank.get(cell, -1) for cell in self.columns[index]]
        return None

    def ranked(self, columns: Iterable[int]) -> list[int]:
        """Those of the columns whose headings put them in order, coarsest first."""
        found = headings.ranked({index: self.headings[index] for index in columns})
        # "alpha-2" and "alpha-3" are two codes for each row.
        are_ids = all(self.is_unique(i) and not headings.is_level(self.headings[i]) for i in found)
        return [] if are_ids else found

    def is_coded(self, index: int) -> bool:
        """Whether most of a column's filled cells are codes."""
        return self._are_most(code_in, index)

    def is_all_codes(self, index: int) -> bool:
        """Whether all are. Some names look like codes, so it takes this where no heading tells."""
        return all(map(code_in, self.sample(index)))

    def is_worded(self, index: int) -> bool:
        """Whether most are neither codes nor numbers."""
        return self._are_most(_is_words, index)

    def has_iris(self, index: int) -> bool:
        """Whether most are IRIs, which serve as codes that tell nothing of the tree."""
        return most(re.fullmatch(r"\w+://\S+", cell) for cell in self.sample(index))

    def is_unique(self, index: int) -> bool:
        """Whether every row has a value of its own."""
        return all(self.columns[index]) and len(set(self.columns[index])) == len(self.rows)

    def is_id(self, index: int) -> bool:
        """Whether a column only numbers the rows, as one that is headed so or comes first may."""
        is_first = index == self.filled[0] and self.is_coded(index)
        if is_first and not self.header:  # Letters are names, and "1,10" is two numbered nodes.
            is_first = self.is_all_codes(index) and any(map(self.is_worded, self.filled[1:]))
            is_first &= not most(map(str.isalpha, self.sample(index)))
        is_told = headings.is_id(self.headings[index]) or (self.has_ids and index == 0)
        return (is_first or is_told) and self.is_unique(index)

    def nests(self, index: int) -> bool:
        """Whether a column lists codes of several levels, and nothing else."""
        levels = [i for i in self.candidates if headings.is_level(self.headings[i])]
        if not self.is_coded(index) or (index in levels and sum(map(self.is_coded, levels)) > 1):
            return False
        codes = list(map(code_in, self.columns[index]))
        if not all(codes) or all(map(str.isalpha, codes)) or count_up(set(codes)):
            return False
        parents, faults, orphans, *_ = nest(codes)
        inner = set(parents.values()) - {""}
        is_regular = not faults or most(up or code in inner for code, up in parents.items())
        return bool(inner) and is_regular and not orphans

    def title(self, *besides: int) -> int | None:
        """The column that holds the rows' titles, of the worded ones beside these."""

        subjects = {headings.subject(self.headings[index]) for index in besides} - {frozenset()}

        def preference(index: int) -> tuple[bool, ...]:
            heading, cells = self.headings[index], self.sample(index)
            return (
                most(self.columns[index]),
                2 * len(set(cells)) > len(cells),
                bool(heading) or most(map(is_name, cells)),
                (says(heading, headings.NAME) or headings.subject(heading) in subjects)
                and not says(heading, headings.NOTE),
                says(heading, headings.DESCRIPTION),
                says(heading, headings.ENGLISH),
                index > min(besides, default=0),
            )

        others = headings.PARENT | (headings.NOTE - headings.DESCRIPTION)
        if self.chosen[1:] and self.chosen[-1] not in besides:
            return self.chosen[-1]
        found = [
            index
            for index in self.filled
            if index not in besides and not says(self.headings[index], others)
            if not headings.is_id(self.headings[index])
            if self.is_worded(index) or says(self.headings[index], headings.NAME - {"label"})
        ]
        return max(found, key=preference, default=None)

    def choice(self, columns: Sequence[int]) -> list[Any]:
        """These columns as the option `columns` takes them."""
        shown = [self.headings[index] for index in columns]
        unique = {name for name in shown if self.headings.count(name) == 1}
        is_plain = all(name in unique and not re.search(r'^\d*$|[,"\n]', name) for name in shown)
        return shown if is_plain else list(columns)

    def called(self, index: int) -> str:
        """A column as messages name it."""
        return f"column {self.headings[index] or index!r:.40}"

    @cached_property
    def without_captions(self) -> "Grid":
        """A table of codes, less the lone cells above and below it, and those such as "Wheels:"."""

        def is_lone(cells: list[str]) -> bool:
            return len(filled := list(filter(None, cells))) == 1 and not code_in(filled[0])

        inside = [line for line, cells in self.rows if not is_lone(cells)]
        captions = [
            row
            for row in (self.rows if inside else ())
            if row.line < inside[0]
            or (row.line > inside[-1] and row.cells[0])
            or (row.cells[-1].endswith(":") and "" in row.cells)
        ]
        is_table = most(sum(map(bool, cells)) > 1 for _, cells in self.rows)
        return self.without(captions, "with no code") if is_table else self

    def without(self, rows: Sequence[Row], reason: str) -> "Grid":
        """The other rows, with a warning that counts these."""
        if not rows:
            return self
        first = f"line {rows[0].line}, {' '.join(rows[0].cells).strip()!r:.60}"
        warning = f"Left out {count(len(rows), 'row')} {reason}, such as {first}."
        lines = {row.line for row in rows}
        kept = [row for row in self.rows if row.line not in lines]
        return replace(self, rows=kept, warnings=[*self.warnings, warning])

    # From each row's node to a hierarchy.

    def listed(self, paths: Sequence[Names], used: Collection[int]) -> Hierarchy:
        """The tree in which each row has this path of names, and perhaps an id."""
        self.doubt_titles()
        found = Hierarchy(list(paths))
        # The root is the same whichever columns are read.
        if self.parent is not None and len({path[:1] for path in paths}) == 1 < len(paths):
            cells = zip(paths, self.columns[self.parent], strict=True)
            if [len(path) for path, cell in cells if cell.casefold() in NO_PARENT] == [1]:
                found.notes.append(root_note(paths[0][0]))
                found.nodes = [path[1:] for path in paths]
        ids = self.ids(used)
        for index in ids[:1]:
            found.add_row_ids(self.columns[index])
        pairs = zip(found.nodes, paths, strict=True)
        nodes = [None if path and not node else node for node, path in pairs]
        return self.described(found, nodes, [*used, *ids[:1]])

    def ids(self, besides: Collection[int]) -> list[int]:
        """The other columns that give each row an id of its own. An index from pandas does not."""
        others = headings.PARENT | {"unnamed"}
        named = [i for i in self.filled if self.headings[i] or not self.header]
        named = [i for i in named if i not in besides and not says(self.headings[i], others)]
        return list(filter(self.is_id, named))

    def described(self, found: Hierarchy, nodes: Sequence[Any], used: Collection[int]) -> Hierarchy:
        """`found`, with the descriptions, synonyms and further ids of each row's node.

        The root's row has None as its node, and one that gave no class has ().
        """
        others = [index for index in self.filled if index not in used]

        def column(test: Callable[[str], bool]) -> list[int]:
            indices = [i for i in others if test(self.headings[i])]
            indices = [i for i in indices if not says(self.headings[i], headings.PARENT)]
            return [i for i in indices if says(self.headings[i], headings.ENGLISH)] or indices

        alternative = column(headings.is_alternative_id)
        defining = column(lambda heading: says(heading, headings.DEFINITION))
        naming = column(lambda h: says(h, headings.SYNONYMS) and not says(h, headings.ID))
        for node, texts in zip(nodes, self.cells(defining), strict=False):
            if node and any(texts):
                found.descriptions.setdefault(node, "\n".join(filter(None, texts)))
        for node, texts in zip(nodes, self.cells(naming), strict=False):
            if node and (names := [name for text in texts for name in items(text)]):
                found.synonyms[node] = tuple(dict.fromkeys([*found.synonyms.get(node, ()), *names]))
        rows = zip(nodes, self.cells(alternative), strict=False)
        found.add_other_ids(
            (id, node) for node, ids in rows if node for c in ids for id in items(c)
        )
        empty = [row for row, node in zip(self.rows, nodes, strict=False) if node == ()]
        if empty and not self.chosen:
            self.doubt(f"{shown_row(empty[0])} has no class.")
        found.notes[:0] = self.notes
        found.warnings[:0] = self.without(empty, "with no class").warnings
        used = [*used, *alternative, *defining, *naming]
        for index in set(self.chosen) - set(used):
            raise MisfitError(f"It has no use for the {self.called(index)}.")
        if self.header and not self.chosen and set(self.filled) - set(used):
            taken = [self.headings[index] or index for index in used]
            found.notes.append(
                f"took the tree from {listing(taken)}, of {count(len(self.filled), 'column')}"
            )
        return found

    def _are_most(self, test: Callable[[str], object], index: int) -> bool:
        if (key := (test.__name__, index)) not in self._kinds:
            self._kinds[key] = most(map(test, self.sample(index)))
        return self._kinds[key]

    def _position(self, column: str | int) -> int:
        width = len(self.columns)
        if not isinstance(column, str):
            if not -width <= column < width:
                raise ValueError(f"There is no column {column}: they are 0 to {width - 1}.")
            return column % width
        if self.header is None:
            raise ValueError(f"There is no header to find {column!r} in. Give its position.")
        if column not in self.header:
            raise ValueError(
                f"There is no column {column!r}; the nearest is {nearest(column, self.header)!r}."
            )
        if self.header.count(column) > 1:
            raise ValueError(f"Several columns are called {column!r}. Give its position.")
        return self.header.index(column)


def shown_row(row: Row) -> str:
    """A row as a message starts with it."""
    return f"Line {row.line}, {' '.join(row.cells).strip()!r:.60},"


def items(cell: str) -> list[str]:
    """The entries of a cell that lists several, at the first of these marks that it has."""
    mark = next((mark for mark in "\n|;" if mark in cell), ",")
    return [item for part in cell.split(mark) if (item := part.strip(" []'\""))]


def _is_words(cell: str) -> bool:
    return not (code_in(cell) or _NUMBER.fullmatch(cell))


def is_name(cell: str) -> bool:
    """Whether a cell could name a class, and is not a line of some other text."""
    return len(cell) <= _LONGEST_NAME and not _NO_NAME.search(cell)
