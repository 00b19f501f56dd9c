"""Text files, in the encodings that people save them in."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from lexjax._base import warn

File = str | os.PathLike[str] | IO[Any]

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
}
ARFF = re.compile(r"(\s*+%.*+)*+\s*+@(relation|attribute)\s", re.IGNORECASE)
MARKUP = re.compile(r"\s*<(\?xml|!doctype|html)", re.IGNORECASE)
_BLOCK = 1 << 20
_UTF8_IN_CP1252 = re.compile(rb"\xc3[\xa1-\xbf]|\xe2\x80[\x90-\xa6]")  # Accents, quotes, dashes.


def name_of(file: File) -> str:
    """What messages call `file`."""
    return str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "The file"))


def read_text(file: File, encoding: str | None = None) -> str:
    """The text of a path or an open file, gzipped or not, with "\\n" ending its lines.

    Without `encoding` it is UTF-8, UTF-16 or UTF-32, or else Windows-1252 with a warning.
    """
    content, name = _content(file), name_of(file)
    if isinstance(content, bytes):
        return "".join(text_blocks(io.BytesIO(content), name, encoding))
    return "".join(_cleaned([content], name))


def text_blocks(stream: IO[bytes], name: str, encoding: str | None = None) -> Iterator[str]:
    """What `read_text` gives, a block at a time."""
    return _cleaned(_decoded(_unzipped(stream, name), encoding, name), name)


def _content(file: File) -> str | bytes:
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


def _unzipped(stream: IO[bytes], name: str) -> Iterator[bytes]:
    zipped = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    read = gzip.GzipFile(fileobj=stream, mode="rb").read if zipped else stream.read
    try:
        yield from iter(lambda: read(_BLOCK), b"")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}). Copy it again.") from None


def _decoded(blocks: Iterator[bytes], encoding: str | None, name: str) -> Iterator[str]:
    first = next(blocks, b"")
    for magic, kind in _NOT_TEXT.items():
        if first.startswith(magic):
            raise ValueError(f"{name} is {kind}, not text. Save it as CSV.")
    encoding = encoding or _wide_encoding(first)
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    only_ascii, windows, line = True, False, 1
    for block in chain([first], blocks, [b""]):
        try:
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                # ASCII is the same in both, so the first other byte decides, however late it is.
                if (
                    encoding
                    or windows
                    or not (only_ascii and error.object[: error.start].isascii())
                ):
                    raise
                block, windows = error.object, True
                decoder = codecs.getincrementaldecoder("cp1252")()
                text = decoder.decode(block)
            if windows and (mixed := _UTF8_IN_CP1252.search(block)):
                raise UnicodeDecodeError("cp1252", block, *mixed.span(), "it mixes in UTF-8")
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise ValueError(
                f"{name} is not {encoding or 'UTF-8 or Windows-1252'} text throughout (line "
                f"{line:,}). Pass its `encoding`, or save it as UTF-8."
            ) from None
        only_ascii, line = only_ascii and text.isascii(), line + text.count("\n")
        yield text
    if windows:
        warn(
            f"{name} is not UTF-8, and was read as Windows-1252. If that is wrong, pass `encoding`."
        )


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


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte of its ASCII characters.
    start = content[:4096]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 > 8 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
