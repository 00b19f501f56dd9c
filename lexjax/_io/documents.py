"""A small file as text, whether it holds text or a workbook."""

import contextlib
import csv
import io

from lexjax._io.formats import binary_format
from lexjax._io.rows import EXCEL_HINT, Row, filled, records
from lexjax._io.text import File, content_of, name_of, read_text


def read_document(file: File, encoding: str | None, sheet: str | None) -> tuple[str, str | None]:
    """The text of a path or an open file, and its delimiter if it came from a sheet."""
    content, name = content_of(file), name_of(file)
    format = binary_format(content) if isinstance(content, bytes) else None
    stream = io.BytesIO(content) if isinstance(content, bytes) else io.StringIO(content, "")
    stream.name = name
    if format == "xls":
        raise ValueError(
            f"{name} is an old Excel workbook (.xls), or has a password. Save it as plain xlsx."
        )
    if format == "xlsx" and isinstance(stream, io.BytesIO):
        from lexjax._io import sheet_text  # openpyxl is slow to load.

        return sheet_text.read(name, stream, sheet), ","
    return read_text(stream, encoding), None


def all_rows(text: str, delimiter: str | None) -> list[Row]:
    """The rows of `records` that are not blank, three times as fast where the text is plain CSV."""
    if delimiter in (",", ";", "\t", "|") and not EXCEL_HINT.match(text):
        pads = [pad + '"' for pad in "\t\xa0" if pad != delimiter]  # csv skips only spaces.
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        with contextlib.suppress(csv.Error):
            if not any(pad in text for pad in pads):
                rows, line = [], 1
                for cells in reader:
                    if any(cells := [*map(str.strip, cells)]):
                        rows.append(tuple.__new__(Row, (line, cells)))  # Row() is far slower.
                    line = reader.line_num + 1
                return rows
    return list(filled(records([text], delimiter)))
