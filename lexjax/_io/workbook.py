"""A sheet of an Excel workbook, with the values that Excel shows."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import openpyxl
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from lexjax._base import Option, OptionError, check_limit, listing, say
from lexjax._io import body, formats, limits
from lexjax._io.layout import folded, unique
from lexjax._io.rows import Row
from lexjax._io.table import Hints, Table
from lexjax._io.typed import tabulate

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
# An empty value is a result only in a cell that is marked as a string.
_NO_RESULT = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, IndexError, SyntaxError, TypeError)


def read(name: str, stream: IO[bytes], hints: Hints, stack: ExitStack) -> Table:
    """The sheet that was asked for, or the only one that has the wanted columns."""
    # openpyxl warns of styles and extensions, which hold no values.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        check_archive(zipfile.ZipFile(stream))
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        stack.callback(book.close)
        sheet = choose_sheet(name, book.worksheets, hints)
        header, below = body.split(name, sheet_rows(sheet, merged_ranges(sheet)), hints, even=False)
        names = unique(header)
        records = (
            (line, {key: cell for key, cell in zip(names, cells, strict=True) if cell != ""})
            for line, cells in below
        )
        return tabulate(name, header, records, stack)
    except DAMAGE as error:
        raise ValueError(f"It is a damaged workbook ({error}). Save it again.") from None


def check_archive(archive: zipfile.ZipFile) -> None:
    formats.check_archive(archive.namelist())
    size = sum(part.file_size for part in archive.infolist())
    check_limit(size, limits.MAX_UNPACKED, "It unpacks to", "bytes", "Save it as CSV.")


def choose_sheet(name: str, sheets: list[Any], hints: Hints) -> Any:
    titles = [sheet.title for sheet in sheets]
    if hints.sheet is not None:
        for sheet in sheets:
            if folded(sheet.title) == folded(hints.sheet):
                return sheet
        raise ValueError(f"It has no sheet {hints.sheet!r}, only {listing(titles)}.")
    if len(sheets) == 1:
        return sheets[0]
    merits = []
    for sheet in sheets:
        found, header = body.header_of(body.sample(sheet_rows(sheet, {})), hints.wanted)
        merits.append((found, header is not None, sheet.sheet_state == "visible"))
    best = [title for title, merit in zip(titles, merits, strict=True) if merit == max(merits)]
    if len(best) > 1 and max(merits)[1]:
        doubt = f"The table could be on the sheets {listing(best)}."
        raise OptionError(doubt, " Choose with ", Option("sheet"), ".")
    say(f"{name}: read the sheet {best[0]!r}, of {len(sheets)}.")
    return sheets[titles.index(best[0])]


def merged_ranges(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """For each row, the column and the last row of the merged ranges that start in it.

    Unless it holds the whole sheet in memory, openpyxl tells neither these nor which formulas were
    never computed. It gives both as empty cells.
    """
    ranges, tail = set[bytes](), b""
    with sheet._get_source() as xml:
        while block := xml.read(1 << 22):
            text = tail + block
            if b"<f" in text and (formula := _NO_RESULT.search(text)):
                raise ValueError(
                    f"Cell {formula[1].decode()} holds a formula that was never computed. Open "
                    "the workbook in a spreadsheet and save it, or store the cell as text."
                )
            ranges.update(_MERGED.findall(text) if b"mergeCell" in text else ())
            tail = text[-(1 << 16) :]
    merged: dict[int, list[tuple[int, int]]] = {}
    for left, top, _, bottom in (range_boundaries(cells.decode()) for cells in ranges):
        merged.setdefault(top, []).append((left - 1, bottom))
    return merged


def sheet_rows(sheet: Any, merged: dict[int, list[tuple[int, int]]]) -> Iterator[Row]:
    """Each row's values. A merged cell counts for every row that it spans, in its first column."""
    sheet.reset_dimensions()  # Some programs record a size that cuts the table short.
    spanning: list[tuple[int, int, Any]] = []
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = [_value(cell) for cell in row]
        spanning = [span for span in spanning if span[1] >= line]
        for column, bottom in merged.get(line, ()):
            spanning.append((column, bottom, cells[column] if column < len(cells) else ""))
        for column, _, value in spanning:
            cells += [""] * (column + 1 - len(cells))
            cells[column] = value
        yield Row(line, cells if any(cell != "" for cell in cells) else [])


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return unescape(value).strip()
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # A code that is shown as 007.
    return "" if value is None else value
