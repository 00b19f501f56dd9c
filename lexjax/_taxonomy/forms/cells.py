"""What a cell's own text says about it: a code, a number, a name, or none of these."""

import re
from collections.abc import Callable, Sequence

ARROW = re.compile(r"(?:-{1,2}|=)?>>?|[›→]")
# Spaces, bullets and the lines of a drawn tree.
INDENT = re.compile(r"(?:[\s│├└─]|[-*+•–—]+(?=\s)|\|(?=\s{3})|[|`+\\]--+)*")

_DIGITS = r"(?:[A-Z]{1,4}[-_]?|[a-z]{1,3}-|[a-z](?=\d{5}))?\d[\dA-Z]{0,20}"
_LETTERS = r"[A-Z]{1,3}|[IVX]{4,5}"
CODE = re.compile(rf"{_DIGITS}(?:[-–._/][\dA-Z]+| \d+)*\.?|{_LETTERS}")
_CODE_AND_TITLE = re.compile(
    rf"({_DIGITS}(?:[-–._/][\dA-Z]+)*|{_LETTERS})[.):]?\s+(?:[-–—:]\s+)?(\S.*)"
)
SECTION = re.compile(r"(?i:section|chapter) ([A-Z]|[IVX]+)\b[\W_]*(.*)", re.DOTALL)
_SPACED_DASH = re.compile(r" [-–] (?=[A-Z]?\d+$)")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
# Program text, fields of a record, columns set apart by spaces, and sentences.
_NO_NAME = re.compile(r"[{}]|\s[=|]\s|^[\w.-]+=|://|\S\s{3,}\S|;$|^\[[^\w]*\d|(\S+ ){5}\S+[.:!]$")


def is_code(cell: str) -> bool:
    """Whether a cell is such as "0111", "01.1", "11-1011", "A00.1" or the section "B"."""
    return CODE.fullmatch(cell) is not None


def code_in(cell: str) -> str:
    """The code in a cell, or "". It may be "Section B" or "31 - 33", in quotes, or starred."""
    if section := SECTION.match(cell):
        return section[1]
    return code if is_code(code := _SPACED_DASH.sub("-", cell.strip("='\"*†‡ "))) else ""


def is_number(cell: str) -> bool:
    """Whether a cell is a number."""
    return _NUMBER.fullmatch(cell) is not None


def share(test: Callable[[str], object], cells: Sequence[str]) -> float:
    """The fraction of the cells that pass `test`, and 0 if there are none."""
    return sum(map(bool, map(test, cells))) / max(len(cells), 1)


def are_names(cells: Sequence[str]) -> bool:
    """Whether these could be the names of classes, and are not the lines of some other text."""
    return share(lambda cell: len(cell) > 300 or _NO_NAME.search(cell), cells) < 0.3


def on_one_line(titles: Sequence[str]) -> Sequence[str]:
    """The titles without the line breaks that wrap them in a sheet."""
    return [" ".join(title.split()) for title in titles] if "\n" in "".join(titles) else titles


def codes_and_titles(lines: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """The two parts of lines such as "01.1 Food", if most are so. Any other has the code ""."""
    if share(_CODE_AND_TITLE.fullmatch, lines[:200]) < 0.7:
        return None
    found = [_CODE_AND_TITLE.fullmatch(line) or ("", "", line) for line in lines]
    return [match[1] for match in found], [match[2] for match in found]
