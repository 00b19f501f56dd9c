"""From a file in any form to the paths of its tree."""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal, get_args

from lexjax._base import Option, OptionError, check_choice
from lexjax._io import ARFF, MARKUP, Arff, find_delimiter, without_repeats
from lexjax._taxonomy import json_form
from lexjax._taxonomy.forms import lines, nested
from lexjax._taxonomy.forms.doubts import AS_PATHS, doubt
from lexjax._taxonomy.forms.grid import make_grid, read_rows
from lexjax._taxonomy.forms.headings import is_heading, locate_header, warn_of_titles
from lexjax._taxonomy.forms.tables import table_paths
from lexjax._taxonomy.paths import Path, check_sep

Format = Literal["paths", "levels", "edges", "ids", "json", "arff"]

_JSON = re.compile(
    r"""(\s*+(#|/\*).*+)*+\s*(\{\s*(["'}]|$)|\[\s*(["'\[\]{]|-?\d+\s*(,|\]\s*$)|$))"""
)
_ESCAPED_ARROW = re.compile(r"\w ?&gt; ?[^\W\d]")
# The fences and rules of text pasted from Markdown, and comments as JavaScript writes them.
_NOT_CONTENT = re.compile(r"^[ \t]*+(```\w*[ \t]*|[|: ]*---[-|: ]*|// .*)$", re.MULTILINE)
# In a table, "#1 seller" is a class and "#" a heading.
_TABLE_COMMENT = re.compile(r"^ *+#++( (?! *[,;|\t]).*|[^,;|\t\n]*)$", re.MULTILINE)


@dataclass(frozen=True)
class Options:
    """What the caller of `Taxonomy.read` said about the file. None is left to work out."""

    format: Format | None
    sep: str | None
    delimiter: str | None
    header: bool | None
    columns: Sequence[str | int] | None

    def __post_init__(self) -> None:
        check_sep(self.sep)
        check_choice("format", self.format, (*get_args(Format), None))
        check_choice("header", self.header, (True, False, None))  # pandas's 0 means True.
        columns = self.columns
        if columns is not None and (isinstance(columns, str | int) or not len(columns)):
            raise OptionError(Option("columns"), f" must list names or positions; got {columns!r}.")


def read_paths(text: str, options: Options) -> tuple[Sequence[Any], Literal["unknown", "final"]]:
    """The paths in `text`, and what one that stops at an inner node means."""
    format, sep = options.format, options.sep
    paths: Sequence[Path]
    text = _NOT_CONTENT.sub("", text)
    if format is None and MARKUP.match(text):
        raise ValueError("It is XML or a web page. Save the tree as text, CSV or JSON.")
    if format == "arff" or (format is None and ARFF.match(text)):
        paths = Arff(text.split("\n")).hierarchy
    elif format == "json" or (format != "paths" and not options.delimiter and _JSON.match(text)):
        document = json_form.parse(text, without_repeats)
        if json_form.is_saved_tree(document):
            return json_form.contents(document)[0], "final"
        if table := nested.as_table(document):
            paths = table_paths(table, None if format == "json" else format, options.columns, sep)
        else:
            paths = nested.nested_paths(document, format, sep)
    else:
        paths = _text_paths(text, options)
    if not any(paths):
        raise ValueError("It lists no classes.")
    return paths, "unknown"


def _text_paths(text: str, options: Options) -> Sequence[Path]:
    format, sep, delimiter, header, columns = astuple(options)
    if delimiter is None and sep in (",", ";", "\t") and format != "paths":
        delimiter, sep = sep, None  # As pandas spells it.
    if not (format or sep or delimiter) and ">" not in text and _ESCAPED_ARROW.search(text):
        raise doubt(
            "It has '&gt;', which is how a web page writes '>'.",
            {"that separates the levels": Option("sep", "&gt;"), "not": Option("format")},
        )
    cells_text = _TABLE_COMMENT.sub("", text)
    may_be_lines = columns is None and delimiter is None and format in (None, "paths")
    if may_be_lines and (
        not _has_header(cells_text) if format else _is_lines(text, cells_text, sep)
    ):
        return lines.line_paths(text, sep, header)
    if not (rows := read_rows(cells_text, delimiter or find_delimiter(cells_text))):
        return []
    named = [column for column in (() if columns is None else columns) if isinstance(column, str)]
    table = make_grid(rows, locate_header(rows, header, named))
    if header is None:
        warn_of_titles(table.rows)
    return table_paths(table, format, columns, sep)


def _is_lines(text: str, cells_text: str, sep: str | None) -> bool:
    """Whether commas and the like are part of the names here, and do not separate cells."""
    whole = [cells[0] for _, cells in lines.read_lines(text[:200_000])]
    marks = [re.search(re.escape(sep) if sep else lines.ARROW, line) for line in whole]
    tops = [mark.string[: mark.start()].strip() for mark in marks if mark]
    if not set(tops).isdisjoint(whole):
        return True  # A line is the parent of another.
    # A sep such as "&gt;" may itself hold a delimiter.
    delimiter = find_delimiter(cells_text.replace(sep, ">") if sep else cells_text)
    split = [line.split(delimiter) for line in whole if delimiter and delimiter in line]
    if not split:
        if not tops and sep is None:
            lines.check_not_outline(text)
            lines.check_flat(whole)
        return True
    prose = delimiter != "\t" and all(cell[:1] == " " for cells in split for cell in cells[1:])
    if prose and lines.have_ids(whole):
        return True
    numbered = all(cells[0].strip('" ').isdecimal() for cells in split[1:] or split)
    if not tops or (numbered and len(split) >= len(tops)) or _has_header(cells_text):
        return False
    if len(tops) > len(split) or (2 * len(tops) > len(whole) and prose):
        return True
    if 2 * len(tops) < len(split) and not prose:
        return False
    raise doubt(
        f"The levels could be separated by {sep or '>'!r} or by {delimiter!r}.",
        {"each line is a path": AS_PATHS, "it is a table": Option("delimiter", delimiter)},
    )


def _has_header(text: str) -> bool:
    """Whether a line above the first path has several cells, and half of them are headings."""
    for line in text.lstrip().split("\n", 20)[:20]:
        if lines.ARROW.search(line):
            return False
        cells = [cell.strip('" ') for cell in re.split("[,;|\t]", line.rstrip(",;|\t "))]
        if len(cells) > 1 and 2 * sum(map(is_heading, cells)) >= len(cells):
            return True
    return False
