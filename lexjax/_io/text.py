"""Bytes as text, in the encodings that people save files in."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import chardet

from lexjax._base import Option, OptionError, warn
from lexjax._io.formats import GZIP, check_bytes

File = str | os.PathLike[str] | IO[Any]

_BLOCK = 1 << 20
_SAMPLE = 1 << 24  # The bytes from which the encoding is told.
# Without a byte-order mark, chardet takes English in UTF-16 for Chinese in the other byte order.
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"


def name_of(file: File) -> str:
    """What messages call `file`."""
    return str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "The file"))


def read_text(file: File, encoding: str | None = None) -> str:
    """The text of a path or an open file, gzipped or not, with "\\n" ending its lines.

    Without `encoding` it is UTF-8, what a byte-order mark says, or Windows-1252 with a warning.
    """
    content, name = content_of(file), name_of(file)
    if isinstance(content, bytes):
        return "".join(text_blocks(io.BufferedReader(io.BytesIO(content)), name, encoding))
    return "".join(_cleaned([content], name))


def text_blocks(stream: io.BufferedReader, name: str, encoding: str | None) -> Iterator[str]:
    """What `read_text` gives, a block at a time."""
    source = gzip.GzipFile(fileobj=stream, mode="rb") if stream.peek().startswith(GZIP) else stream
    try:
        check_bytes(name, source.peek(512))
        start = source.read(_SAMPLE)
        blocks = (
            part
            for each in (io.BytesIO(start), source)
            for part in iter(partial(each.read, _BLOCK), b"")
        )
        yield from _cleaned(_decoded(blocks, encoding or _encoding_of(start, name), name), name)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}). Copy it again.") from None


def content_of(file: File) -> str | bytes:
    if isinstance(file, str) and "\n" in file:
        raise ValueError("`file` is text, not the name of a file. Wrap it in io.StringIO.")
    if isinstance(file, str | os.PathLike):
        return Path(file).expanduser().read_bytes()
    if not hasattr(file, "read"):
        raise TypeError(f"`file` must be a path or an open file, but is {file!r:.60}.")
    try:
        return file.read()
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{name_of(file)} was opened as {error.encoding} text, which it is not. "
            "Pass its path, or open it in binary mode."
        ) from None


def _encoding_of(start: bytes, name: str) -> str:
    found = chardet.detect(start, max_bytes=_SAMPLE, include_encodings=_ENCODINGS)
    if found["encoding"] == "Windows-1252":
        guess = f"{name} is not UTF-8, and was read as Windows-1252."
        warn(guess, " If that is wrong, pass ", Option("encoding"), ".")
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])


def _decoded(blocks: Iterator[bytes], encoding: str, name: str) -> Iterator[str]:
    line = 1
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield text
            line += text.count("\n")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        problem = f"{name} is not {encoding} text throughout (line {line:,}). "
        raise OptionError(
            problem, "Pass its ", Option("encoding"), ", or save it as UTF-8."
        ) from None


def _cleaned(blocks: Iterable[str], name: str) -> Iterator[str]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for text in blocks:
        if "\0" in text:
            problem = f"{name} holds NUL characters, so it is not text or is damaged. If it is "
            raise OptionError(problem, "UTF-16 or UTF-32, pass its ", Option("encoding"), ".")
        # Joined files have a byte-order mark each. A final Ctrl-Z is DOS's end-of-file mark.
        yield newlines.decode(text.replace("\ufeff", "").rstrip("\x1a"))
    yield newlines.decode("", final=True)
