"""The n-grams of a text. They are those of scikit-learn's "word" and "char_wb" analysers."""

import functools
import itertools
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable

_SPELLED_WORDS = 100  # Spelling out a long text multiplies its cost, and adds little to its words.
_SPELLED_CHARACTERS = 1000
RUNS = range(2, 6)
UNSPACED = "\u0e00-\u0eff\u3040-\u9fff"  # Thai, Lao, Japanese and Chinese.

words_of: Callable[[str], list[str]] = re.compile(r"\w+").findall


def folded(text: str) -> str:
    """In one case, and one of Unicode's forms."""
    return unicodedata.normalize("NFKC", text).casefold()


def words_and_pairs(text: str) -> Iterable[str]:
    """Each word, then each two neighbours with a space between them."""
    words = words_of(text)
    return itertools.chain(words, map(" ".join, itertools.pairwise(words)))


def spelled_words(text: str) -> list[str]:
    """The first words, with their punctuation. Only these are cut into runs."""
    return text[:_SPELLED_CHARACTERS].split()[:_SPELLED_WORDS]


def runs_of(word: str) -> tuple[str, ...]:
    """Every run of 2 to 5 characters, where a space marks each edge of the word."""
    return _cutter(len(word) + 2)(f" {word} ")


@functools.lru_cache(maxsize=64)
def _cutter(length: int) -> Callable[[str], tuple[str, ...]]:
    """Takes all the slices in one call, which is twice as quick as a loop."""
    return operator.itemgetter(*(slice(i, i + n) for n in RUNS for i in range(length - n + 1)))
