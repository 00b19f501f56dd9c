"""A text's words as they stand in it, and which of them each n-gram came from."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable

from lexjax._features.grams import RUNS, folded, spelled_words

# Python's \w would cut a word at each combining mark, so a letter is whatever is none of these.
_MARKS = (
    r"!-/:-@\[-^`{-~\xa1-\xa9\xab\xac\xae-\xb1\xb4\xb6-\xb8\xbb\xbf\u060c\u061f\u0964"
    r"\u2010-\u2027\u2030-\u205e\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
)
_IDEOGRAPHS = r"\u3400-\u9fff"  # They have no spaces between them, and each means something.
_LETTERS = rf"[^\s{_MARKS}{_IDEOGRAPHS}]+"
_WORD = rf"[{_IDEOGRAPHS}]|{_LETTERS}(?:(?:['\u2019]|(?<=\d)[.,:](?=\d)){_LETTERS})*"
_PIECE = re.compile(rf"\s*(?:[{_MARKS}]*({_WORD})[{_MARKS}]*|([{_MARKS}]+))")

Places = dict[str, list[tuple[int, int]]]


class Words:
    """Adds up what each word of a stripped text is credited with.

    The punctuation that touches a word counts as part of it. A word that is repeated, in any
    case, has one sum, under its first spelling.

    >>> words = Words("Bell, (BELL) isn't")
    >>> words.credit(words.grams, [("bell", 1.0), ("bell isn", 1.0), ("t", 0.25)])
    >>> dict(words.sums)
    {'Bell': 1.5, "isn't": 0.75}
    """

    def __init__(self, text: str) -> None:
        self.sums: dict[str, float] = defaultdict(float)
        pieces, self._owners, spellings = [], list[str](), dict[str, str]()
        for piece in _PIECE.finditer(text):
            word, characters = piece[1] or piece[2], folded(piece[0])
            pieces.append(characters)
            self._owners += [spellings.setdefault(folded(word), word)] * len(characters)
        self._text = "".join(pieces)
        self._words = list(re.finditer(r"\w+", self._text))

    @property
    def grams(self) -> Places:
        """Where each word and each pair of words starts and ends."""
        places: Places = defaultdict(list)
        for word in self._words:
            places[word[0]].append(word.span())
        for first, second in itertools.pairwise(self._words):
            places[f"{first[0]} {second[0]}"] += first.span(), second.span()
        return places

    @property
    def runs(self) -> Places:
        """Where each run of characters does, without the spaces that mark a word's edges."""
        places: Places = defaultdict(list)
        end = 0
        for word in spelled_words(self._text):
            start = self._text.index(word, end)
            end, padded = start + len(word), f" {word} "
            for size in RUNS:
                for at in range(len(padded) - size + 1):
                    span = start + max(at - 1, 0), min(start + at - 1 + size, end)
                    places[padded[at : at + size]].append(span)
        return places

    def credit(self, places: Places, weights: Iterable[tuple[str, float]]) -> None:
        """Share the weight of each n-gram among its places, and the words that each touches."""
        for gram, weight in weights:
            for start, end in (spans := places.get(gram, [])):
                owners = dict.fromkeys(self._owners[start:end])
                for owner in owners:
                    self.sums[owner] += weight / (len(spans) * len(owners))
