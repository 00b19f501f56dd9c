"""Text files, in the encodings that people save them in."""

import codecs
import gzip
import os
import zlib
from pathlib import Path
from typing import IO, Any

from lexjax._taxonomy.hints import warn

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


def name_of(file: File) -> str:
    """What messages call `file`."""
    return str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "The file"))


def read_text(file: File, encoding: str | None = None) -> str:
    """The text of a path or an open file, gzipped or not, with "\\n" ending its lines.

    Without `encoding` it is UTF-8, UTF-16 or UTF-32, or else Windows-1252 with a warning.
    """
    content = _content(file)
    if isinstance(content, bytes):
        content = _decode(_unzip(content, name_of(file)), encoding, name_of(file))
    if "\0" in content:
        raise ValueError(
            f"{name_of(file)} holds NUL characters, so it is not text or is damaged. "
            "Save it as UTF-8 text."
        )
    # Files that were joined have a byte-order mark each. A final Ctrl-Z is DOS's end-of-file mark.
    return content.replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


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


def _unzip(content: bytes, name: str) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}). Copy it again.") from None


def _decode(content: bytes, encoding: str | None, name: str) -> str:
    for magic, kind in _NOT_TEXT.items():
        if content.startswith(magic):
            raise ValueError(f"{name} is {kind}, not text. Save it as CSV.")
    encoding = encoding or _wide_encoding(content)
    try:
        if encoding is not None:
            return content.decode(encoding)
        try:
            return content.decode("utf-8")
        except UnicodeDecodeError:
            text = content.decode("cp1252")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{name} is not {encoding or 'UTF-8 or Windows-1252'} text (byte {error.start:,}). "
            "Pass its `encoding`, or save it as UTF-8."
        ) from None
    warn(f"{name} is not UTF-8, and was read as Windows-1252. If that is wrong, pass `encoding`.")
    return text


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
