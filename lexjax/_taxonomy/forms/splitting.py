"""From text to a table: whether its lines have cells, and where its body starts."""

import re
from dataclasses import replace

from lexjax._base import Option
from lexjax._io import Row, all_rows, find_delimiter, trimmed
from lexjax._taxonomy.forms.cells import ARROW, INDENT, codes_and_titles, share
from lexjax._taxonomy.forms.evidence import doubt
from lexjax._taxonomy.forms.header import lines_header, table_header
from lexjax._taxonomy.forms.headings import is_heading
from lexjax._taxonomy.forms.options import Options
from lexjax._taxonomy.forms.paths import LEADING_ID
from lexjax._taxonomy.forms.table import Table

# "C#", "size #2" and "size # 2" are names.
_LINE_COMMENT = re.compile(r'^"?#.*|\s#\s+(?!\d).*')
# In a table, "#1 seller" is a class and "#" a heading.
_TABLE_COMMENT = re.compile(r"^ *+#++( (?! *[,;|\t]).*|[^,;|\t\n]*)$", re.MULTILINE)
_ESCAPED_ARROW = re.compile(r"\w ?&gt; ?[^\W\d]")
_DRAWN = re.compile(r"^[| ]*[|`+\\]--+ ?\w", re.MULTILINE)
_SAMPLE = 50_000  # Characters.


def split(text: str, options: Options) -> Table:
    """The rows that are neither blank nor a comment."""
    if options.delimiter is None and options.sep in (",", ";", "\t") and options.format != "paths":
        options = replace(options, delimiter=options.sep, sep=None)  # As pandas spells it.
    format, sep, delimiter = options.format, options.sep, options.delimiter
    is_escaped = "&gt;" in text and ">" not in text and _ESCAPED_ARROW.search(text)
    if is_escaped and not (format or sep or delimiter):
        raise doubt(
            "It has '&gt;', which is how a web page writes '>'.",
            {"that separates the levels": Option("sep", "&gt;"), "not": Option("format")},
        )
    cells_text = _TABLE_COMMENT.sub("", text) if "#" in text else text
    if options.columns is not None or delimiter or format in ("levels", "edges", "ids"):
        whole = False
    elif format == "paths":
        whole = not _has_header(cells_text)
    else:
        whole = _are_whole(text, cells_text, sep)
    if not whole:
        return _cells(cells_text, delimiter or find_delimiter(cells_text), options)
    rows = _lines(text)
    top = lines_header(rows, options.header, sep) if rows else None
    if top is None:
        return Table(None, rows, options, text)
    return Table(rows[top].cells, rows[top + 1 :], options, text, rows[:top])


def _lines(text: str) -> list[Row]:
    """Each line as one cell, without its comment or what a spreadsheet puts around it."""
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip().rstrip(",;\t ")
        if "#" in line:
            line = _LINE_COMMENT.sub("", line).rstrip()
        if len(line) > 1 and line[0] == line[-1] == '"' and '"' not in line[1:-1].replace('""', ""):
            line = line[1:-1].replace('""', '"').strip()
        if line:
            rows.append(Row(number, [line]))
    return rows


def _cells(text: str, delimiter: str | None, options: Options) -> Table:
    typed = [row for row in all_rows(text, delimiter) if row.cells[0][:2] != "# "]
    rows = [row if row.cells[-1] else Row(row.line, trimmed(row.cells)) for row in typed]
    named = [c for c in (() if options.columns is None else options.columns) if isinstance(c, str)]
    top, unsure = table_header(rows, options.header, named) if rows else (None, None)
    if top is None:
        return Table(None, rows, options, text, doubt=unsure)
    header = rows[top].cells
    body = [row for row in rows[top + 1 :] if row.cells != header]  # Joined files repeat it.
    table = Table(header, body, options, text, rows[:top])
    # A column needs no heading if the header has a place for it, or if no name holds the delimiter.
    if delimiter != "\t" and table.width > (width := len(typed[top].cells)):
        line, cells = next(row for row in body if len(row.cells) > width)
        table.doubt = ValueError(
            f"Line {line} has {len(cells)} cells, but the header, {header}, has {width}. "
            "Put double quotes around a cell that holds the delimiter, or name every column."
        )
    return table


def _are_whole(text: str, cells_text: str, sep: str | None) -> bool:
    """Whether commas and the like are part of the names here, and do not separate cells."""
    lines = [cells[0] for _, cells in _lines(text[:_SAMPLE])]
    marks = [re.search(re.escape(sep) if sep else ARROW, line) for line in lines]
    tops = [mark.string[: mark.start()].strip() for mark in marks if mark]
    headed = _has_header(cells_text) and set(lines[:1]).isdisjoint(tops)
    if not headed and (set(tops) & set(lines) or _DRAWN.search(text, 0, _SAMPLE)):
        return True  # A line is the parent of another.
    # A sep such as "&gt;" may itself hold a delimiter.
    delimiter = find_delimiter(cells_text.replace(sep, ">") if sep else cells_text)
    split = [line.split(delimiter) for line in lines if delimiter and delimiter in line]
    if not (delimiter and split):  # It may only pad the lines, or indent them.
        return True
    prose = delimiter != "\t" and all(cell[:1] == " " for cells in split for cell in cells[1:])
    if prose and not headed and _start_as_lines_do(text, lines, delimiter):
        return True
    numbered = all(cells[0].strip('" ').isdecimal() for cells in split[1:] or split)
    if not tops or (numbered and len(split) >= len(tops)) or headed:
        return False
    if len(tops) > len(split) or (2 * len(tops) > len(lines) and prose):
        return True
    if 2 * len(tops) < len(split) and not prose:
        return False
    raise doubt(
        f"The levels could be separated by {sep or '>'!r} or by {delimiter!r}.",
        {
            "each line is a path": Option("format", "paths"),
            "it is a table": Option("delimiter", delimiter),
        },
    )


def _start_as_lines_do(text: str, lines: list[str], delimiter: str) -> bool:
    """Whether lines start with an id, with a code and its title, or with indents that differ."""
    starts = [line.partition(delimiter)[0].strip() for line in lines]
    typed = [line for line in text[:_SAMPLE].split("\n") if line.strip()]
    indents = {len(line) - len(INDENT.sub("", line, 1)) for line in typed}
    is_outline = delimiter != "|" and max(indents) > min(indents) + 1
    return is_outline or share(LEADING_ID.fullmatch, lines) > 0.5 or bool(codes_and_titles(starts))


def _has_header(text: str) -> bool:
    """Whether a line above the first path has several cells, and half of them are headings."""
    for line in text[:_SAMPLE].lstrip().split("\n", 20)[:20]:
        if ARROW.search(line):
            return False
        cells = [cell.strip('" ') for cell in re.split("[,;|\t]", line.rstrip(",;|\t "))]
        if len(cells) > 1 and 2 * sum(map(is_heading, cells)) >= len(cells):
            return True
    return False
