"""From a path to a table, in a format that is told from its content."""

import csv
import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow.compute as pc

from lexjax._base import OptionError, check_limit
from lexjax._io import (
    arff_table,
    cells,
    delimited,
    fasttext,
    formats,
    json_lines,
    limits,
    parquet,
    pictures,
)
from lexjax._io.folders import IMAGE_SUFFIXES
from lexjax._io.formats import binary_format
from lexjax._io.table import Chunk, Hints, Table
from lexjax._io.text import text_blocks


@contextmanager
def open_table(file: str, hints: Hints) -> Iterator[Table]:
    """The table in a file, in a folder, or on standard input if `file` is "-"."""
    name = "Standard input" if file == "-" else file
    with ExitStack() as stack:
        with _named(name):
            table = _read(file, name, hints, stack)
        table.chunks, table.wanted = _checked(table.chunks, name), hints.wanted
        yield table


def as_csv(file: str, sheet: str | None = None) -> io.StringIO:
    """A table of any format as an open CSV file of the same name."""
    with open_table(file, Hints(sheet=sheet)) as table:
        found = table.whole().cells
    columns = (cells.text(found, name).to_pylist() for name in table.names)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([table.header, *zip(*columns, strict=True)])
    text.seek(0)
    text.name = file
    return text


def _read(file: str, name: str, hints: Hints, stack: ExitStack) -> Table:
    path = Path(file)
    if file != "-" and path.is_dir():
        return parquet.read_folder(file) or pictures.read(file)
    if path.suffix.lower() in IMAGE_SUFFIXES and path.exists():
        return pictures.read(file)
    if file == "-" and sys.stdin is None:
        raise ValueError("It is closed.")
    source: Any = sys.stdin.buffer if file == "-" else stack.enter_context(path.open("rb"))
    stream = io.BufferedReader(source)  # Through a second buffer, `peek` waits for a slow pipe.
    stack.callback(stream.detach)
    start = stream.peek()
    if binary_format(start) == "xls":
        raise ValueError("It is an .xls workbook, or has a password. Save it as plain xlsx or CSV.")
    by_name = "parquet" if start and path.suffix.lower() == ".parquet" else None
    format = hints.format or binary_format(start) or by_name
    if format in ("parquet", "xlsx"):
        table = _read_binary(name, stream, format, hints, stack)
    else:
        table = _read_text(name, text_blocks(stream, name, hints.encoding), hints, stack)
    if file != "-" and path.is_file():
        table.folder = path.parent
    return table


def _read_binary(
    name: str, stream: IO[bytes], format: str, hints: Hints, stack: ExitStack
) -> Table:
    if not stream.seekable():  # These formats keep their index at the end.
        pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, stream)
    if format == "parquet":
        return parquet.read(name, stream)
    from lexjax._io import workbook  # openpyxl is slow to load.

    return workbook.read(name, stream, hints, stack)


def _read_text(name: str, blocks: Iterator[str], hints: Hints, stack: ExitStack) -> Table:
    start, format = next(blocks), hints.format
    blocks, guess = chain([start], blocks), format is None and hints.delimiter is None
    if format == "arff" or (guess and formats.ARFF.match(start)):
        return arff_table.read(name, blocks)
    array = bool(formats.JSON_ARRAY.match(start))
    if format == "jsonl" or (guess and (array or formats.JSON_LINES.match(start))):
        return json_lines.read(name, blocks, stack, array=array)
    # Given names make it a table with no header, whose first row may start with anything.
    guess &= not hints.columns
    if format == "fasttext" or (guess and formats.FASTTEXT.match(start)):
        return fasttext.read(name, start, blocks, stack)
    if guess and (kind := formats.foreign_text(start)):
        fix = "Export the table as CSV or Parquet."
        raise ValueError(f"It is {kind}, which lexjax does not read as rows. {fix}")
    return delimited.read(name, start, blocks, hints)


def _checked(chunks: Iterator[Chunk], name: str) -> Iterator[Chunk]:
    with _named(name):
        for chunk in chunks:
            for column, found in zip(chunk.cells.column_names, chunk.cells.columns, strict=True):
                if cells.is_text(found.type) and found.nbytes > limits.MAX_CELL:
                    sizes = pc.binary_length(found).fill_null(0).to_numpy()
                    subject, unit = f"Row {chunk.rows[sizes.argmax()]} has", f"bytes in {column!r}"
                    check_limit(sizes.max(), limits.MAX_CELL, subject, unit, "Shorten that cell.")
            yield chunk


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise OptionError("" if str(error).startswith(name) else f"{name}: ", error) from None
