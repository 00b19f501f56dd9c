"""From a path to a table, in a format that is told from its content."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

import pyarrow.compute as pc

from lexjax._io import arff_table, delimited, json_lines, limits, parquet
from lexjax._io.cells import is_text
from lexjax._io.folders import IMAGE_SUFFIXES
from lexjax._io.source import fewest_rows, open_source, seekable
from lexjax._io.table import Chunk, Hints, Table
from lexjax._io.text import ARFF, MARKUP, text_blocks

_BINARY = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_JSON_ARRAY = re.compile(r"\s*\[\s*(\{|\]\s*$)")
_JSON_LINES = re.compile(r'(\s*+(#|//|```).*+)*+\s*\{\s*["}]')


@contextmanager
def open_table(file: str, hints: Hints) -> Iterator[Table]:
    """The table in a file, in a folder of pictures, or on standard input if `file` is "-"."""
    name = "Standard input" if file == "-" else file
    with ExitStack() as stack:
        with _named(name):
            table = _read(file, name, hints, stack)
        table.chunks, table.wanted = _checked(table.chunks, name), hints.wanted
        yield table


def _read(file: str, name: str, hints: Hints, stack: ExitStack) -> Table:
    path = Path(file)
    if file != "-" and (path.is_dir() or (path.suffix.lower() in IMAGE_SUFFIXES and path.exists())):
        from lexjax._io import pictures

        return pictures.read(file)
    stream, start = open_source(file, stack)
    if start.startswith(_OLD_WORKBOOK):
        raise ValueError("It is an .xls workbook, or has a password. Save it as plain xlsx or CSV.")
    format = hints.format or next((_BINARY[key] for key in _BINARY if start.startswith(key)), None)
    if format == "parquet" or (format is None and path.suffix.lower() == ".parquet" and start):
        table = parquet.read(name, seekable(stream, stack))
    elif format == "xlsx":
        from lexjax._io import workbook

        table = workbook.read(name, seekable(stream, stack), hints, stack)
    else:
        table = _read_text(name, text_blocks(stream, name, hints.encoding), hints, stack)
    if file != "-" and path.is_file():
        table.folder = path.parent
        if table.delimiter and not start.startswith(b"\x1f\x8b"):
            table.fewest_rows = lambda: fewest_rows(path)
    return table


def _read_text(name: str, blocks: Iterator[str], hints: Hints, stack: ExitStack) -> Table:
    start, format = next(blocks), hints.format
    guess = format is None and hints.delimiter is None
    if guess and MARKUP.match(start):
        raise ValueError("It is XML or a web page, not a table. Save it as CSV or xlsx.")
    if format == "arff" or (guess and ARFF.match(start)):
        return arff_table.read(name, chain([start], blocks))
    array = bool(_JSON_ARRAY.match(start))
    if format == "jsonl" or (guess and (array or _JSON_LINES.match(start))):
        return json_lines.read(name, chain([start], blocks), stack, array=array)
    return delimited.read(name, start, blocks, hints)


def _checked(chunks: Iterator[Chunk], name: str) -> Iterator[Chunk]:
    with _named(name):
        for chunk in chunks:
            for column, cells in zip(chunk.cells.column_names, chunk.cells.columns, strict=True):
                if is_text(cells.type) and cells.nbytes > limits.MAX_CELL:
                    index = pc.index(pc.greater(pc.binary_length(cells), limits.MAX_CELL), True)
                    if index.as_py() >= 0:
                        raise ValueError(
                            f"Row {chunk.rows[index.as_py()]} has more than {limits.MAX_CELL:,} "
                            f"bytes in {column!r}, which is the limit for a cell. Shorten it."
                        )
            yield chunk


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(error if str(error).startswith(name) else f"{name}: {error}") from None
