"""The words with which a text begins and ends."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._features.blocks import sparse_block
from lexjax._features.cells import as_strings
from lexjax._features.counting import Frequencies, Groups, as_bytes, vocabulary
from lexjax._features.grams import folded, words_of
from lexjax._features.inputs import Column, Strings
from lexjax._features.ngrams import inverse_frequencies
from lexjax._features.part import Encoded, checked

_FIRST_WORDS, _READ_CHARACTERS = 3, 100
_LENGTH = 0.6  # Of a row, beside that of 1 for its words and 1 for its runs of letters.
_FIRST, _LAST = "^", "$"


@dataclasses.dataclass(frozen=True)
class Ends:
    """TF-IDF weights of the first three words and of the last.

    That is where titles, requests and definitions tend to say what kind of thing they are.
    """

    is_sparse: ClassVar = True
    column: Column
    words: list[str]
    idf: NDArray[np.float32]

    def __post_init__(self) -> None:
        checked("idf", self.idf, (len(self.words),))

    @classmethod
    def fit(cls, column: pd.Series, groups: Groups, titles: Sequence[str], most: int) -> Self:
        """Keep the `most` commonest of `counting.vocabulary`."""
        words, frequencies = vocabulary(_frequencies, as_strings(column), groups, titles, most)
        idf = inverse_frequencies(frequencies, len(set(groups)) + len(titles))
        return cls(column.name, words, idf)

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.words)

    def names(self) -> list[str]:
        """Such as "title ends with 'bell'"."""
        verbs = {_FIRST: "has among its first words", _LAST: "ends with"}
        return [f"{self.column} {verbs[word[0]]} {word[1:]!r}" for word in self.words]

    def __call__(self, frame: pd.DataFrame | Strings) -> Encoded:
        known, values, columns, starts = self._known, list[float](), list[int](), [0]
        for text in as_strings(frame[self.column]):
            if found := [known[word] for word in marked_ends(text) if word in known]:
                places, weights = zip(*found, strict=True)
                scale = _LENGTH / math.hypot(*weights)
                columns += places
                values += [scale * weight for weight in weights]
            starts.append(len(columns))
        arrays = np.array(values, np.float32), np.array(columns, np.int32), np.array(starts)
        # Whether a text holds anything known is for its n-grams to say.
        return Encoded(sparse_block(*arrays, self.size), np.zeros(len(starts) - 1, bool))

    @functools.cached_property
    def _known(self) -> dict[str, tuple[int, float]]:
        return dict(zip(self.words, enumerate(self.idf.tolist()), strict=True))


def _frequencies(texts: list[str], groups: Groups) -> Frequencies:
    pairs = zip(texts, groups.tolist(), strict=True)
    uses = {(word, group) for text, group in pairs for word in marked_ends(text)}
    counts = Counter(word for word, _ in uses)
    return as_bytes(list(counts)), np.array(list(counts.values()), np.intp)


def marked_ends(text: str) -> list[str]:
    """The distinct first words and the last one, each after the mark of its place."""
    first = last = words_of(folded(text[:_READ_CHARACTERS]))
    if len(text) > _READ_CHARACTERS:
        last = words_of(folded(text[-_READ_CHARACTERS:]))
    marked = [_FIRST + word for word in dict.fromkeys(first[:_FIRST_WORDS])]
    return [*marked, _LAST + last[-1]] if last else marked
