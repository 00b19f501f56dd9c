"""The n-grams of many texts, counted in Arrow with no Python object for any of them."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from lexjax._features.grams import RUNS, spelled_words, words_of

_BATCH_CHARACTERS = 3_000_000
_ROWS_AT_ONCE = 2048  # A text has some hundred runs.
_NO_MARKS = bytes(byte if words_of(chr(byte)) else ord(" ") for byte in range(256))


class Occurrences(NamedTuple):
    """Strings, and for each the number of its owner, which is one of `size` texts or words."""

    strings: pa.Array
    owners: NDArray[np.int32]
    size: int

    def distinct(self) -> tuple[pa.Array, sparse.csr_matrix]:
        """The distinct strings, and how often each owner has each."""
        encoded = self.strings.dictionary_encode()
        columns = encoded.indices.to_numpy()
        return encoded.dictionary, self._tally(self.owners, columns, len(encoded.dictionary))

    def among(self, known: pa.Array) -> sparse.csr_matrix:
        """How often each owner has each of the `known` strings."""
        columns = pc.index_in(self.strings, known).fill_null(-1).to_numpy()
        found = columns >= 0
        return self._tally(self.owners[found], columns[found], len(known))

    def _tally(self, rows: NDArray, columns: NDArray, width: int) -> sparse.csr_matrix:
        ones = np.ones(len(rows), np.float32)
        return sparse.csr_matrix((ones, (rows, columns)), (self.size, width))


class Vocabulary(NamedTuple):
    """N-grams in alphabetical order, and the number of texts that have each."""

    grams: list[str]
    frequencies: NDArray[np.intp]


def commonest_words(texts: list[str], most: int) -> Vocabulary:
    """The words and pairs of words that most texts have."""
    found, frequencies = [], []
    for batch in batches(texts):
        grams, counts = _words_and_pairs(batch).distinct()
        found.append(grams)
        frequencies.append(np.bincount(counts.indices, minlength=len(grams)))
    merged = pa.concat_arrays(found).dictionary_encode()
    totals = np.bincount(merged.indices.to_numpy(), np.concatenate(frequencies))
    return _commonest(merged.dictionary, totals.astype(np.intp), most)


def commonest_runs(texts: list[str], most: int) -> Vocabulary:
    """The runs of characters that most texts have. Each distinct word is spelled out once."""
    words, by_text = _spelled_words(texts).distinct()
    runs, by_word = _runs(words).distinct()
    frequencies = np.zeros(len(runs), np.intp)
    for rows in _pieces(texts):
        frequencies += np.bincount((by_text[rows] @ by_word).indices, minlength=len(runs))
    return _commonest(runs, frequencies, most)


def counts_of(texts: list[str], words: pa.Array, runs: pa.Array) -> Iterator[sparse.csr_matrix]:
    """How often each text has each of these n-grams, for some texts at a time."""
    distinct, by_text = _spelled_words(texts).distinct()
    by_word, word_counts = _runs(distinct).among(runs), _words_and_pairs(texts).among(words)
    for rows in _pieces(texts):
        yield sparse.hstack([word_counts[rows], by_text[rows] @ by_word], "csr")


def batches(texts: list[str]) -> Iterator[list[str]]:
    """So many texts at a time that long ones take no more memory than short ones."""
    numbers = np.cumsum(list(map(len, texts))) // _BATCH_CHARACTERS
    starts = np.flatnonzero(np.diff(numbers)) + 1
    return (texts[a:b] for a, b in itertools.pairwise([0, *starts.tolist(), len(texts)]))


def as_bytes(strings: list[str]) -> pa.Array:
    """As UTF-8, but not as Arrow's strings, which refuse half of a surrogate pair."""
    try:
        return pa.array(strings, pa.large_binary())
    except UnicodeEncodeError:
        return pa.array([s.encode(errors="surrogatepass") for s in strings], pa.large_binary())


def _pieces(texts: list[str]) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(texts), _ROWS_AT_ONCE))


def _commonest(grams: pa.Array, frequencies: NDArray[np.intp], most: int) -> Vocabulary:
    """Ties go to the first in the alphabet."""
    least = np.sort(frequencies)[-most] if 0 < most < len(grams) else 0
    (kept,) = (frequencies >= least).nonzero()
    kept = kept[pc.sort_indices(grams.take(kept)).to_numpy()]
    kept = kept[np.sort(np.argsort(-frequencies[kept], kind="stable")[:most])]
    strings = [gram.decode(errors="surrogatepass") for gram in grams.take(kept).to_pylist()]
    return Vocabulary(strings, frequencies[kept])


def _words_and_pairs(texts: list[str]) -> Occurrences:
    # For ASCII, a table does the work of the regular expression ten times as fast.
    spaced = (
        text.encode().translate(_NO_MARKS) if text.isascii() else " ".join(words_of(text))
        for text in texts
    )
    words, owners, _ = _split(spaced, len(texts))
    space, has_next = pa.scalar(b" ", words.type), owners[:-1] == owners[1:]
    pairs = pc.binary_join_element_wise(words[:-1], words[1:], space).filter(has_next)
    owners = np.concatenate([owners, owners[1:][has_next]])
    return Occurrences(pa.concat_arrays([words, pairs]), owners, len(texts))


def _spelled_words(texts: list[str]) -> Occurrences:
    spaced = (" ".join(spelled_words(text)).encode(errors="surrogatepass") for text in texts)
    return _split(spaced, len(texts))


def _split(spaced: Iterable[bytes | str], size: int) -> Occurrences:
    lists = pc.split_pattern(pa.array(spaced, pa.large_binary(), size=size), " ")
    words, owners = lists.flatten(), lists.value_parent_indices().to_numpy().astype(np.int32)
    filled = pc.binary_length(words).to_numpy() > 0
    return Occurrences(words.filter(filled), owners[filled], size)


def _runs(words: pa.Array) -> Occurrences:
    """The words are laid end to end, and cut at every nth character from each of n starts."""
    padded = [b" %b " % word for word in words.to_pylist()]
    data = np.frombuffer(b"".join([*padded, b" " * max(RUNS)]), np.uint8)
    (characters,) = (data & 0xC0 != 0x80).nonzero()  # The other bytes continue a character.
    owners = np.cumsum(list(map(len, padded))).searchsorted(characters, "right").astype(np.int32)
    runs, their_owners = [], []
    for length, start in ((n, start) for n in RUNS for start in range(n)):
        cuts = characters[start::length].copy()
        buffers = [None, pa.py_buffer(cuts), pa.py_buffer(data)]
        pieces = pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, buffers)
        first, last = (owners[start + i :: length][: len(pieces)] for i in (0, length - 1))
        in_one_word = (first == last) & (last < len(words))
        runs.append(pieces.filter(in_one_word))
        their_owners.append(first[in_one_word])
    return Occurrences(pa.concat_arrays(runs), np.concatenate(their_owners), len(words))
