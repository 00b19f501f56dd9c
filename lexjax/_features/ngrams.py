"""Texts as TF-IDF weights of their word and character n-grams."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from lexjax._features.cells import as_strings, says_something
from lexjax._features.inputs import Column
from lexjax._features.part import Encoded, checked

_SPELLED_WORDS = 100  # Spelling out a long text multiplies its cost, and adds little to its words.
_SPELLED_CHARACTERS = 1000
_SAMPLED_CHARACTERS = 20_000_000  # Bounds the memory that finding the vocabulary takes.

_word_counter = functools.partial(
    CountVectorizer, token_pattern=r"\w+", ngram_range=(1, 2), lowercase=False, dtype=np.float32
)
_character_counter = functools.partial(
    CountVectorizer, analyzer="char_wb", ngram_range=(2, 5), lowercase=False, dtype=np.float32
)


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
    def fit(cls, column: pd.Series, most: int) -> Self:
        """Keep the `most` commonest n-grams, half of them for each kind."""
        stride = 1 + sum(map(len, as_strings(column))) // _SAMPLED_CHARACTERS
        texts = _folded(column.iloc[::stride])
        words, characters = _word_counter(), _character_counter()
        kept, frequencies = [], []
        for counter, counts in (
            (words, _counted(words, texts)),
            (characters, _spelled(characters, texts)),
        ):
            frequency = np.bincount(counts.indices, minlength=counts.shape[1])
            commonest = np.sort(np.argsort(-frequency, kind="stable")[: most // 2])
            kept.append(counter.get_feature_names_out()[commonest].tolist() if counts.nnz else [])
            frequencies.append(frequency[commonest])
        idf = 1 + np.log((1 + len(texts)) / (1 + np.concatenate(frequencies)))
        return cls(column.name, kept[0], kept[1], idf.astype(np.float32))

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.idf)

    def names(self) -> list[str]:
        """Such as "title has the words 'red bell'". A space among letters is a word's edge."""
        grams = {"words": self.words, "letters": self.characters}
        return [f"{self.column} has the {what} {gram!r}" for what in grams for gram in grams[what]]

    def __call__(self, frame: pd.DataFrame) -> Encoded:
        texts = _folded(frame[self.column])
        words, characters = self._counters
        blocks = [_counted(words, texts), _spelled(characters, texts)]
        for block, idf in zip(blocks, np.split(self.idf, [len(self.words)]), strict=True):
            if block.nnz:
                block.data = (1 + np.log(block.data)) * idf[block.indices]
                normalize(block, copy=False)
        known = (blocks[0].getnnz(axis=1) > 0) | (blocks[1] @ self._telling > 0)
        filled = np.array(list(map(bool, texts)), bool)
        return Encoded(sparse.hstack(blocks, "csr", np.float32), known, filled & ~known)

    @functools.cached_property
    def _telling(self) -> NDArray[np.float32]:
        """Marks the runs that say something. Of punctuation, only a whole word such as :) does."""
        is_word = re.compile(r" \S{2,} ").fullmatch
        marks = [bool(says_something(run) or is_word(run)) for run in self.characters]
        return np.array(marks, np.float32)

    @functools.cached_property
    def _counters(self) -> tuple[CountVectorizer, CountVectorizer]:
        return _word_counter(vocabulary=self.words), _character_counter(vocabulary=self.characters)


def _folded(column: pd.Series) -> list[str]:
    return [unicodedata.normalize("NFKC", text).casefold() for text in as_strings(column)]


def _counted(counter: CountVectorizer, texts: Sequence[str]) -> sparse.csr_matrix:
    """The counts of the counter's n-grams, which it finds first if it has no vocabulary."""
    if counter.vocabulary is None and any(map(counter.build_analyzer(), texts)):
        return sparse.csr_matrix(counter.fit_transform(texts))
    if counter.vocabulary and len(texts):
        return sparse.csr_matrix(counter.transform(texts))
    return sparse.csr_matrix((len(texts), len(counter.vocabulary or ())), dtype=np.float32)


def _spelled(counter: CountVectorizer, texts: Sequence[str]) -> sparse.csr_matrix:
    """`_counted` for n-grams that lie within a word: each distinct word is spelled out once."""
    splitter = CountVectorizer(analyzer=_first_words, dtype=np.float32)
    word_counts = _counted(splitter, texts)
    distinct = splitter.get_feature_names_out() if word_counts.nnz else []
    return word_counts @ _counted(counter, distinct)


def _first_words(text: str) -> list[str]:
    return text[:_SPELLED_CHARACTERS].split()[:_SPELLED_WORDS]
