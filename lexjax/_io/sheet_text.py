"""A whole sheet as CSV text, in which a row keeps its number and a cell its indent."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from itertools import islice
from typing import IO, Any

import openpyxl

from lexjax._base import OptionError
from lexjax._io import workbook
from lexjax._io.cells import spell
from lexjax._io.table import Hints

_SAMPLE_ROWS = 200


def read(name: str, stream: IO[bytes], title: str | None) -> str:
    """The sheet with that title, or the only one that is not empty."""
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        workbook.check_archive(zipfile.ZipFile(stream))
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book:
            sheet = workbook.choose_sheet(name, book.worksheets, Hints(sheet=title))
            found = workbook.sheet_rows(sheet, workbook.merged_ranges(sheet))
            rows = [[spell(cell) for cell in cells] for _, cells in found]
            if any(_indent(cell) for row in islice(sheet, _SAMPLE_ROWS) for cell in row):
                for cells, row in zip(rows, sheet, strict=True):
                    for column, cell in enumerate(row[: len(cells)]):
                        cells[column] = " " * _indent(cell) + cells[column]
    except workbook.DAMAGE as error:
        raise ValueError(f"{name} is a damaged Excel workbook ({error}). Save it again.") from None
    except ValueError as error:
        raise OptionError(f"{name}: ", error) from None
    width, text = max(map(len, rows), default=0), io.StringIO()
    padded = (cells and cells + [""] * (width - len(cells)) for cells in rows)
    csv.writer(text, lineterminator="\n").writerows(padded)
    return text.getvalue()


def _indent(cell: Any) -> int:
    """How far a cell's text is set in, by its style or by spaces."""
    if not isinstance(cell.value, str):
        return 0
    return 2 * int(cell.alignment.indent) + len(cell.value) - len(cell.value.lstrip())
