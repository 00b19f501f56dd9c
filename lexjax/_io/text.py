"""Bytes as text, in the encodings that people save files in."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import chardet

from lexjax._base import Option, OptionError, warn
from lexjax._io.formats import GZIP, check_bytes

File = str | os.PathLike[str] | IO[Any]

_BLOCK = 1 << 20
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"
_ASCII_AS_A = bytes.maketrans(bytes(range(7, 128)), b"a" * 121)  # Lower bytes show UTF-16 and 32.
_UTF8_ACCENT = re.compile(rb"\xc3[\xa1-\xbf]|\xe2\x80[\x90-\xa6]")  # Or a quote or a dash.


def name_of(file: File) -> str:
    """What messages call `file`."""
    return str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "The file"))


def read_text(file: File, encoding: str | None = None) -> str:
    """The text of a path or an open file, gzipped or not, with "\\n" ending its lines.

    Without `encoding` it is UTF-8, UTF-16 or UTF-32, or else Windows-1252 with a warning.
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
        # Blocks end with a line, so that chardet sees whole characters.
        blocks = iter(lambda: source.read(_BLOCK) + source.readline(_BLOCK), b"")
        yield from _cleaned(_decoded(blocks, encoding, name), name)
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


def _decoded(blocks: Iterator[bytes], given: str | None, name: str) -> Iterator[str]:
    found, line = None, 1
    decoder = codecs.getincrementaldecoder(given or "utf-8")()
    try:
        for block in blocks:
            if not (given or found) and (b"\0" in block or not block.isascii()):
                decoder = codecs.getincrementaldecoder(found := _encoding_of(block))()
            if found == "Windows-1252" and (mixed := _UTF8_ACCENT.search(block)):
                if block[: mixed.start()].isascii():
                    block.decode()  # UTF-8 came first, so the fault is where it stops.
                raise UnicodeDecodeError(found, block, *mixed.span(), "it mixes in UTF-8")
            yield (text := decoder.decode(block))
            line += text.count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        problem = f"{name} is not {given or 'one kind of'} text throughout (line {line:,}). "
        fix = "Pass its ", Option("encoding"), ", or save it as UTF-8."
        raise OptionError(problem, *fix) from None
    if found == "Windows-1252":
        guess = f"{name} is not UTF-8, and was read as Windows-1252."
        warn(guess, " If that is wrong, pass ", Option("encoding"), ".")


def _encoding_of(block: bytes) -> str:
    # ASCII only misleads chardet, which takes "BMW" for a bitmap. A short text is repeated for it.
    sample, size = (block * 8).translate(_ASCII_AS_A), max(len(block), _BLOCK)
    found = chardet.detect(sample, max_bytes=size, include_encodings=_ENCODINGS.split())
    return found["encoding"] or "utf-8"


def _cleaned(blocks: Iterable[str], name: str) -> Iterator[str]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for text in blocks:
        if "\0" in text:
            raise ValueError(
                f"{name} holds NUL characters, so it is not text or is damaged. "
                "Save it as UTF-8 text."
            )
        # Joined files have a byte-order mark each. A final Ctrl-Z is DOS's end-of-file mark.
        yield newlines.decode(text.replace("\ufeff", "").rstrip("\x1a"))
    yield newlines.decode("", final=True)
