"""The n-grams of a few texts, counted in Python, which has no tables to build for each call.

Columns travel as the bytes of int32s. Python joins those far sooner than it fills an array.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from lexjax._features.grams import runs_of, spelled_words, words_and_pairs

_LONGEST_KEPT = 32
_NOTHING = itertools.repeat(b"")


class Lookup:
    """The `words` take the first columns, and the `runs` of characters the rest."""

    def __init__(self, words: list[str], runs: list[str]) -> None:
        columns = np.arange(len(words) + len(runs), dtype=np.int32).view("V4").tolist()
        self._words = dict(zip(words, columns[: len(words)], strict=True))
        self._spellings = _Spellings(dict(zip(runs, columns[len(words) :], strict=True)))

        self._size = len(columns)

    def counts_of(self, texts: list[str]) -> tuple[NDArray, NDArray, NDArray]:
        """The row, the column and the count of each known n-gram of these texts, in order."""
        found = list(map(self._columns, texts))
        cells = np.frombuffer(b"".join(found), np.int32).astype(np.intp)
        if found[1:]:
            cells += np.arange(len(found)).repeat([len(row) // 4 for row in found]) * self._size
        # For one short text, np.unique would take three times as long.
        cells.sort()
        is_edge = np.empty(len(cells) + 1, bool)
        is_edge[0] = is_edge[-1] = True
        np.not_equal(cells[1:], cells[:-1], out=is_edge[1:-1])
        (edges,) = is_edge.nonzero()
        rows, columns = np.divmod(cells.take(edges[:-1]), self._size)
        return rows, columns.astype(np.int32), edges[1:] - edges[:-1]

    def _columns(self, text: str) -> bytes:
        words = map(self._words.get, words_and_pairs(text), _NOTHING)
        return b"".join([*words, *map(self._spellings.__getitem__, spelled_words(text))])


class _Spellings(dict[str, bytes]):
    """The columns of each word's runs, kept for about as many words as there are runs.

    Threads may share it: at worst a word is spelled out twice.
    """

    def __init__(self, runs: dict[str, bytes]) -> None:
        self._runs = runs

    def __missing__(self, word: str) -> bytes:
        columns = b"".join(map(self._runs.get, runs_of(word), _NOTHING))
        if len(self) > len(self._runs):
            self.clear()
        if len(word) <= _LONGEST_KEPT:
            self[word] = columns
        return columns
