"""Texts as TF-IDF weights of their word and character n-grams."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from lexjax._features import counting
from lexjax._features.blocks import sparse_block
from lexjax._features.cells import as_strings, says_something
from lexjax._features.counting import Groups, as_bytes, batches, counts_of
from lexjax._features.grams import folded
from lexjax._features.inputs import Column, Strings
from lexjax._features.lookup import Lookup
from lexjax._features.part import Encoded, checked

_SAMPLED_CHARACTERS = 20_000_000  # Bounds the memory that finding the vocabulary takes.
_FEW_CHARACTERS = 4000


@dataclasses.dataclass(frozen=True)
class Ngrams:
    """Words and word pairs, and runs of 2 to 5 characters in a word. Each kind has unit length."""

    is_sparse: ClassVar = True
    column: Column
    words: list[str]
    characters: list[str]
    idf: NDArray[np.float32]

    def __post_init__(self) -> None:
        checked("idf", self.idf, (len(self.words) + len(self.characters),))

    @classmethod
    def fit(cls, column: pd.Series, groups: Groups, titles: Sequence[str], most: int) -> Self:
        """Keep the `most` commonest n-grams of `counting.vocabulary`, half for each kind."""
        cells = as_strings(column)
        rows = groups.argsort(kind="stable")[:: 1 + sum(map(len, cells)) // _SAMPLED_CHARACTERS]
        sample = [folded(cells[row]) for row in rows], groups[rows], list(map(folded, titles))
        words = counting.vocabulary(counting.word_frequencies, *sample, most // 2)
        runs = counting.vocabulary(counting.run_frequencies, *sample, most // 2)
        frequencies = np.concatenate([words.frequencies, runs.frequencies])
        idf = inverse_frequencies(frequencies, len(set(groups[rows])) + len(titles))
        return cls(column.name, words.grams, runs.grams, idf)

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.idf)

    def names(self) -> list[str]:
        """Such as "title has the words 'red bell'". A space among letters is a word's edge."""
        grams = {"words": self.words, "letters": self.characters}
        return [f"{self.column} has the {what} {gram!r}" for what in grams for gram in grams[what]]

    def __call__(self, frame: pd.DataFrame | Strings) -> Encoded:
        texts = as_strings(frame[self.column])
        # Arrow hashes the whole vocabulary in each call, which pays only for so much text.
        if sum(map(len, texts)) < _FEW_CHARACTERS + self.size // 4:
            entries = self._lookup.counts_of(list(map(folded, texts)))
            features, known = self._weighted(*entries, len(texts))
        else:
            blocks, marks = zip(*self._many(texts), strict=True)
            features, known = sparse.vstack(blocks, "csr"), np.concatenate(marks)
        if np.count_nonzero(known) == len(texts):
            return Encoded(features, known)
        for row in np.flatnonzero(~known):
            columns = features.indices[features.indptr[row] : features.indptr[row + 1]]
            known[row] = any(map(self._is_telling, columns))
        return Encoded(features, known, np.array(list(map(bool, texts))) & ~known)

    def _many(self, texts: list[str]) -> Iterator[tuple[sparse.csr_matrix, NDArray[np.bool_]]]:
        for batch in batches(texts):
            for counts in counts_of(list(map(folded, batch)), *self._in_arrow):
                rows = np.arange(size := counts.shape[0]).repeat(np.diff(counts.indptr))
                yield self._weighted(rows, counts.indices, counts.data, size)

    def _weighted(
        self, rows: NDArray, columns: NDArray, counts: NDArray, size: int
    ) -> tuple[sparse.csr_matrix, NDArray[np.bool_]]:
        """The features of `size` texts from their entries, and which texts have a known word."""
        # Model files hold hashes of these numbers, so the precision of each step must stay.
        weights = np.log(counts, dtype=np.float32)
        weights += 1
        weights *= self.idf.take(columns)
        halves = rows + rows
        halves += columns >= len(self.words)
        lengths = np.sqrt(np.bincount(halves, weights * weights, 2 * size))
        weights /= lengths.take(halves)
        starts = rows.searchsorted(np.arange(size + 1))
        return sparse_block(weights, columns, starts, self.size), lengths[::2] > 0

    def _is_telling(self, column: int) -> bool:
        """Whether a run says something. Of punctuation, only a whole word such as :) does."""
        run = self.characters[column - len(self.words)]
        return says_something(run) or bool(re.fullmatch(r" \S{2,} ", run))

    @functools.cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.words, self.characters)

    @functools.cached_property
    def _in_arrow(self) -> tuple[pa.Array, pa.Array]:
        return as_bytes(self.words), as_bytes(self.characters)


def inverse_frequencies(frequencies: NDArray[np.intp], texts: int) -> NDArray[np.float32]:
    """scikit-learn's smoothed IDF."""
    return (1 + np.log((1 + texts) / (1 + frequencies))).astype(np.float32)
