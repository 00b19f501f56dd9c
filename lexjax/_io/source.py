"""The bytes of a file or a pipe."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from lexjax._io.rows import LONGEST_ROW

_START = 4096
_ABOVE_THE_ROWS = 25  # Titles and the header.


def open_source(file: str, stack: ExitStack) -> tuple[IO[bytes], bytes]:
    """A stream for a path or "-", and its first bytes, to which it can always go back."""
    if file == "-" and sys.stdin is None:
        raise ValueError("It is closed.")
    stream = sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))  # noqa: SIM115
    start = stream.read(_START)
    if file == "-" or not stream.seekable():
        return _Pipe(start, stream), start  # type: ignore[return-value]
    stream.seek(0)
    return stream, start


def seekable(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """`stream`, or a copy of a pipe, for the formats that keep their index at the end."""
    if stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def lines(blocks: Iterable[str]) -> Iterator[str]:
    """The lines of a text that comes in blocks."""
    rest, number = "", 1
    for block in blocks:
        *whole, rest = (rest + block).split("\n")
        yield from whole
        number += len(whole)
        if len(rest) > LONGEST_ROW:
            raise ValueError(
                f"Line {number} has more than {LONGEST_ROW:,} characters, which is the limit. "
                "Check its line ends."
            )
    if rest:
        yield rest


def fewest_rows(path: Path) -> int:
    """The lines of a file that hold something and end outside quotes."""
    rows = quotes = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            codes = np.frombuffer(block, np.uint8)
            ends, marks = np.flatnonzero(codes == ord("\n")), np.flatnonzero(codes == ord('"'))
            outside = (quotes + np.searchsorted(marks, ends)) % 2 == 0
            rows += int((outside & (np.diff(ends, prepend=0) > 2)).sum())
            quotes += len(marks)
    return max(rows - _ABOVE_THE_ROWS, 0)


class _Pipe(io.BufferedIOBase):
    """A pipe that remembers its start."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def read(self, size: Any = -1) -> bytes:
        data = self._start.read(size)
        return data + self._rest.read(size - len(data) if size >= 0 else -1)

    def seek(self, position: int, whence: int = 0) -> int:
        return self._start.seek(position, whence)
