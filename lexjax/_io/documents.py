"""A small file as text, whether it holds text or a workbook."""

import io

from lexjax._base import Option, OptionError
from lexjax._io.formats import binary_format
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
    for option, value in [("encoding", encoding)] if format == "xlsx" else [("sheet", sheet)]:
        if value is not None:
            kind = "a workbook" if format == "xlsx" else "not a workbook"
            raise OptionError(f"{name} is {kind}, so ", Option(option), " does not apply.")
    if format == "xlsx" and isinstance(stream, io.BytesIO):
        from lexjax._io import workbook  # openpyxl is slow to load.

        try:
            return workbook.as_text(name, stream, sheet), ","
        except ValueError as error:
            raise OptionError(f"{name}: ", error) from None
    return read_text(stream, encoding), None
