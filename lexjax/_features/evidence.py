"""From a weight for each feature back to the words, values and columns that a user wrote."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._features.categories import Categories
from lexjax._features.cells import as_strings
from lexjax._features.embeddings import Embeddings
from lexjax._features.encoder import FeatureEncoder
from lexjax._features.ends import Ends
from lexjax._features.inputs import Column, Data
from lexjax._features.matrices import SparseColumns
from lexjax._features.ngrams import Ngrams
from lexjax._features.numeric import Numbers
from lexjax._features.rare import RareValues, RareWords
from lexjax._features.words import Words

_EMPTY, _WHOLE = "(empty)", {"text": "(the whole text)", "image": "(the picture)"}

Evidence = tuple[int, Column, str, float]  # The row's position first, and the weight last.


def evidence_of(
    encoder: FeatureEncoder, x: Data, dense: NDArray[np.floating], others: sparse.csr_matrix
) -> Iterator[Evidence]:
    """Add up weights that are laid out as the dense and the sparse features of `x` are."""
    x = encoder.matched(x)
    texts = defaultdict[Column, list[tuple[Ngrams | Ends | RareWords, Any]]](list)
    starts = {False: 0, True: 0}
    for part in encoder.parts:
        start = starts[part.is_sparse]
        starts[part.is_sparse] += part.size
        weights = (others if part.is_sparse else dense)[:, start : start + part.size]
        if isinstance(part, Categories | RareValues):
            yield from _cells(part.column, as_strings(x[part.column]), weights)
        elif isinstance(part, Ngrams | Ends | RareWords):
            texts[part.column].append((part, weights))
        elif isinstance(part, Numbers):
            yield from _numbers(part, x, weights)
        elif isinstance(part, Embeddings):
            yield from _cells(part.column, [_WHOLE[part.kind]] * len(x), weights)
        elif isinstance(part, SparseColumns):
            yield from _entries(part, x, list(encoder.kinds), weights)
    for column, parts in texts.items():
        for row, text in enumerate(as_strings(x[column])):
            yield from ((row, column, *pair) for pair in _words(text, row, parts).items())


def _cells(column: Column, cells: list[str], weights: Any) -> Iterator[Evidence]:
    sums = np.asarray(weights.sum(axis=1)).ravel().tolist()
    return ((row, column, cell or _EMPTY, sums[row]) for row, cell in enumerate(cells))


def _numbers(part: Numbers, x: pd.DataFrame, weights: NDArray[np.floating]) -> Iterator[Evidence]:
    columns = [*part.numbers, *part.dates]
    gaps, ramps = np.flatnonzero(part.has_gaps), np.nonzero(np.diff(part.knots))[0]
    owners = np.concatenate([np.arange(len(columns)), gaps, ramps])
    for place, column in enumerate(columns):
        cells = [cell.removesuffix(" 00:00:00") for cell in as_strings(x[column])]
        yield from _cells(column, cells, weights[:, owners == place])


def _entries(
    part: SparseColumns, x: Data, names: list[Column], weights: sparse.csr_matrix
) -> Iterator[Evidence]:
    own, places, values = part.entries(x)
    if own.nnz:  # Columns that share a bucket share its weight.
        features, of_features = (np.asarray(m[own.row, places])[0] for m in (part(x)[0], weights))
        shares = np.divide(values, features, out=0 * values, where=features != 0)
        found = own.row, own.col, own.data, shares * of_features
        for row, column, value, weight in zip(*(each.tolist() for each in found), strict=True):
            yield row, names[column] if names else column, f"{value:g}", weight


def _words(text: str, row: int, parts: list[tuple[Any, Any]]) -> dict[str, float]:
    words = Words(text)
    grams = words.grams
    for part, weights in parts:
        own = slice(*weights.indptr[row : row + 2])
        pairs = list(zip(weights.indices[own].tolist(), weights.data[own].tolist(), strict=True))
        if isinstance(part, Ends):  # Each is a word after the mark of its place.
            words.credit(grams, [(part.words[at][1:], weight) for at, weight in pairs])
        elif isinstance(part, RareWords):
            entries, of_bucket = part.entries(text), dict(pairs)
            sharing = Counter(bucket for _, bucket, _ in entries)
            shares = [(token, of_bucket.get(at, 0) / sharing[at]) for token, at, _ in entries]
            words.credit(words.runs | grams, shares)
        else:
            size = len(part.words)
            words.credit(grams, [(part.words[at], w) for at, w in pairs if at < size])
            words.credit(
                words.runs, [(part.characters[at - size], w) for at, w in pairs if at >= size]
            )
    return words.sums
