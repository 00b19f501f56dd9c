"""Standard output on which a file's escape codes are shown, and not obeyed."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from lexjax._base import printable


class PrintableOutput:
    """Stands in for a stream of text. Its `buffer` takes rows, which a pipe must get unchanged."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        return self._stream.write(printable(text))

    def writelines(self, texts: Iterable[str]) -> None:
        self._stream.writelines(map(printable, texts))

    def flush(self) -> None:
        self._stream.flush()

    @property
    def buffer(self) -> Any:
        if not self._stream.isatty():
            return self._stream.buffer
        return SimpleNamespace(writelines=lambda rows: self.writelines(map(bytes.decode, rows)))
