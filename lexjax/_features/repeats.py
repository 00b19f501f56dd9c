"""Rows that repeat each other, exactly or nearly, found in time that is linear in the rows.

Two rows nearly repeat if they share most of their words, values and ranks of numbers, each weighed
by its rarity. Candidates are neighbours in an order by weighted MinHash, and are then compared.

Some rows are equal only because the source has few kinds of row, as in a table of three categories.
New rows will equal them too, so they are *ordinary*, and are not taken for repeats.
"""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lexjax._base import FEWEST_ROWS
from lexjax._features.cells import as_numbers, as_seconds, as_strings
from lexjax._features.counting import words_in
from lexjax._features.grams import folded
from lexjax._features.inputs import Column, Data, as_matrix
from lexjax._features.kinds import Kind

_SIMILAR = 0.7  # The least weighted Jaccard index of near repeats.
_BY_CHANCE = 4  # What so many rows would share if their parts were independent is ordinary.
_MANY_ROWS, _LARGE_SHARE = 20, 0.005  # So is a row that fills this much of the data.
_HASHES, _BAND = 12, 4
_MOST_NUMBERS, _BINS, _CLOSE = 32, 8, 1 / 32  # Numbers are close within this share of the ranks.
_RESPELT_WORDS, _RESPELT_LENGTHS, _FAR_COMMONER = 100_000, range(2, 20), 5
_READ_CHARACTERS, _PAIRS_AT_ONCE = 2000, 2**16

Codes = NDArray[np.intp]


class Repeats(NamedTuple):
    """For each row, what it repeats.

    Attributes:
        groups: A number from 0, which a row shares with its repeats.
        hashes: Of the rows' cells. Model files hold bits that follow from them, so they must stay.
        ordinary: The rows that new rows may well equal by chance.
    """

    groups: Codes
    hashes: NDArray[np.uint64]
    ordinary: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        x: Data,
        kinds: Mapping[Column, Kind],
        pictures: NDArray[np.float32] | None = None,
        classes: Codes | None = None,
    ) -> Self:
        """Of rows with these `kinds` of column; a sparse matrix has none.

        Args:
            x: The rows.
            kinds: Columns of images are told by their `pictures`, and not by their paths.
            pictures: A vector for each row.
            classes: A number for each row's label. Near repeats that are most of their class are
                taken for what that class looks like.
        """
        cells = _Cells.of(x, kinds, pictures)
        exact = pd.factorize(cells.hashes)[0]
        first, copies = np.unique(exact, return_index=True, return_counts=True)[1:]
        least = np.log(len(exact) / _BY_CHANCE)
        ordinary = (cells.surprisal <= max(least, 0)) | _are_large(exact)
        near = _components(cells.tokens.take(first), cells.numbers[first], copies, least)[exact]
        is_kind = _are_large(near) | (classes is not None and _fill_their_class(near, classes))
        alone = np.where(ordinary, len(exact) + np.arange(len(exact)), exact)
        groups = np.where(is_kind | ordinary, len(exact) + alone, near)
        return cls(pd.factorize(groups)[0], cells.hashes, ordinary)

    def take(self, rows: Any) -> "Repeats":
        """These rows."""
        return Repeats(*(part[rows] for part in self))


def joined(first: Codes, second: Codes) -> Codes:
    """A number for each row, shared by rows that a chain of either kind of number links."""
    second = second + first.max() + 1
    return _linked(first, second, second.max() + 1)[first]


def mixed_bits(values: NDArray[Any]) -> NDArray[Any]:
    """SplitMix64's last step, after which every bit depends on all that went in."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31


class _Tokens(NamedTuple):
    """Which rows have which words or values, and which of those hold a digit."""

    matrix: sparse.csr_matrix
    have_digits: NDArray[np.bool_]

    def take(self, rows: Any) -> "_Tokens":
        return _Tokens(self.matrix[rows], self.have_digits)


class _Cells(NamedTuple):
    """Rows as a hash, tokens and some columns of numbers; and how unlikely each is, in nats."""

    hashes: NDArray[np.uint64]
    tokens: _Tokens
    numbers: NDArray[np.float64]
    surprisal: NDArray[np.float64]

    @classmethod
    def of(cls, x: Data, kinds: Mapping[Column, Kind], pictures: NDArray[Any] | None) -> Self:
        rows = x.shape[0]
        hashes, surprisal = np.zeros(rows, np.uint64), np.zeros(rows)
        tokens = [_Tokens(sparse.csr_matrix((rows, 0), dtype=np.float32), np.zeros(0, bool))]
        numbers = [np.empty((rows, 0))]
        step = 1 + (len(kinds) + (0 if pictures is None else pictures.shape[1])) // _MOST_NUMBERS
        for place, (bits, content) in enumerate(_columns(x, kinds, pictures)):
            hashes = mixed_bits(hashes + bits + np.uint64(1))
            if isinstance(content, _Tokens):
                tokens.append(content)
            elif place % step == 0:
                numbers.append(content[:, None])
            if not isinstance(content, _Tokens) or not kinds:
                codes = pd.factorize(bits)[0]
                surprisal += np.log(rows / np.bincount(codes)[codes])
        matrices, digits = zip(*tokens, strict=True)
        matrix = sparse.hstack(matrices, "csr", np.float32).sign()
        surprisal += matrix @ np.log(rows / matrix.getnnz(axis=0).clip(1))
        return cls(hashes, _Tokens(matrix, np.concatenate(digits)), np.hstack(numbers), surprisal)


def _columns(
    x: Data, kinds: Mapping[Column, Kind], pictures: NDArray[Any] | None
) -> Iterator[tuple[NDArray[np.uint64], Any]]:
    """For each column, bits that equal cells share, and its tokens or its numbers."""
    if not kinds:
        matrix = as_matrix(x).copy()
        matrix.eliminate_zeros()
        bits = mixed_bits(_bits(matrix.data) + (matrix.indices.astype(np.uint64) << 32))
        sums = np.diff(np.append(np.uint64(0), bits.cumsum())[matrix.indptr])
        columns, used = pd.factorize(matrix.indices)
        entries = np.ones(len(columns), np.float32), columns, matrix.indptr
        yield sums, _Tokens(sparse.csr_matrix(entries, (len(sums), len(used))), used < 0)
    for name, kind in kinds.items():
        if kind in ("number", "date"):
            values = (as_numbers if kind == "number" else as_seconds)(x[name])
            yield _bits(values), values
        elif kind in ("text", "category"):
            yield _strings(as_strings(x[name]), split=kind == "text")
    for values in () if pictures is None else pictures.T:
        # The size of a batch changes a vector's last digits, but hardly ever its signs.
        yield (values > 0).astype(np.uint64), values


def _bits(values: NDArray[Any]) -> NDArray[np.uint64]:
    """In single precision, which a number keeps on its way through a file."""
    with np.errstate(over="ignore"):
        single = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float32)
    return single.view(np.uint32).astype(np.uint64)


def _strings(cells: list[str], *, split: bool) -> tuple[NDArray[np.uint64], _Tokens]:
    codes, distinct = pd.factorize(np.array(cells, object))
    texts = [" ".join(folded(cell).split()) for cell in distinct]
    bits = np.array([zlib.crc32(text.encode(errors="surrogatepass")) for text in texts], np.uint64)
    if not split:
        values = pd.factorize(bits)[0][codes]
        matrix = sparse.csr_matrix((np.ones(len(codes)), values, np.arange(len(codes) + 1)))
        return bits[codes], _Tokens(matrix, np.zeros(matrix.shape[1], bool))
    words, matrix = words_in([text[:_READ_CHARACTERS] for text in texts]).distinct()
    digits = pc.match_substring_regex(words, "[0-9]").to_numpy(zero_copy_only=False)
    matrix.indices = _respelt(words.to_pylist(), matrix.getnnz(axis=0), digits)[matrix.indices]
    return bits[codes], _Tokens(matrix.tocoo().tocsr()[codes], digits)


def _respelt(words: list[bytes], uses: Codes, have_digits: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Each word's place; or that of a far commoner word which is one slip away.

    Two words are that near if they agree once each has lost at most one letter, as in SymSpell.
    """

    def shortened(word: bytes) -> list[bytes]:
        return [word[:i] + word[i + 1 :] for i in range(len(word) + 1)]

    is_word = ~have_digits & np.isin(list(map(len, words)), _RESPELT_LENGTHS)
    order = np.argsort(-uses * is_word, kind="stable")[: min(is_word.sum(), _RESPELT_WORDS)]
    places, first = np.arange(len(words), dtype=np.int32), dict[bytes, int]()
    rank = (-uses).tolist()
    for place in order.tolist():
        keys = shortened(words[place])
        near = min(
            (first[key] for key in keys if key in first), key=rank.__getitem__, default=place
        )
        if uses[place] == 1 or uses[near] >= _FAR_COMMONER * uses[place]:
            places[place] = near
        for key in keys if places[place] == place else ():
            first.setdefault(key, place)
    return places


def _components(tokens: _Tokens, numbers: NDArray[Any], copies: Codes, least: float) -> Codes:
    """For distinct rows, a number that is shared along chains of near repeats."""
    matrix, rows = tokens.matrix, len(copies)
    rarity = np.log(copies.sum() / (copies @ matrix).clip(1))
    # What differs between repeats is mostly a number, a slip or a name that no other row has.
    weights = np.where(matrix.getnnz(axis=0) > 1, rarity, rarity / 2)
    weights = np.where(tokens.have_digits, weights.clip(max=1), weights)
    ranks = pd.DataFrame(numbers).rank(pct=True).fillna(-1).to_numpy(np.float32)
    bins, bin_rarity = _binned(ranks, copies)
    of_numbers = bin_rarity[bins.indices].reshape(ranks.shape)
    totals = matrix @ weights + of_numbers.sum(axis=1)

    pairs = _candidates(sparse.hstack([matrix, bins], "csr"), np.append(weights, bin_rarity))
    alike = [pairs[:0]]
    for some in np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE):
        a, b = some.T
        both, close = matrix[a].multiply(matrix[b]), np.abs(ranks[a] - ranks[b]) <= _CLOSE
        in_numbers = (np.minimum(of_numbers[a], of_numbers[b]) * close).sum(axis=1)
        shared = both @ weights + in_numbers
        is_similar = shared >= _SIMILAR * (totals[a] + totals[b] - shared)
        # Columns of numbers tend to move together, so they count for half.
        alike.append(some[is_similar & (both @ rarity + in_numbers / 2 > max(least, 0))])
    a, b = np.concatenate(alike).T
    return _linked(a, b, rows)


def _binned(ranks: NDArray[np.float32], copies: Codes) -> tuple[sparse.csr_matrix, NDArray[Any]]:
    """A token for each column's bin of ranks, or for its gap; and the rarity of each."""
    rows, columns = ranks.shape
    places = np.ceil(ranks.clip(0) * _BINS).astype(int) + (_BINS + 1) * np.arange(columns)
    entries = np.ones(places.size, np.float32), places.ravel(), columns * np.arange(rows + 1)
    bins = sparse.csr_matrix(entries, (rows, (_BINS + 1) * columns))
    return bins, np.log(copies.sum() / (copies @ bins).clip(1))


def _candidates(matrix: sparse.csr_matrix, weights: NDArray[Any]) -> Codes:
    """`[pairs, 2]`. Two rows agree in a hash as often as their weighted Jaccard index says."""
    rng, (filled,) = np.random.default_rng(0), np.diff(matrix.indptr).nonzero()
    if len(filled) < 2:
        return np.empty((0, 2), np.intp)
    draws = (rng.exponential(size=len(weights)) / weights.clip(1e-9) for _ in range(_HASHES))
    hashes = np.array(
        [np.minimum.reduceat(d[matrix.indices], matrix.indptr[filled]) for d in draws]
    )
    pairs = []
    for start in range(_HASHES):
        band = np.roll(hashes, -start, axis=0)[:_BAND]
        order = np.lexsort(band[::-1])
        agree = (np.diff(band[:2, order]) == 0).all(axis=0)
        ends = np.sort([order[:-1][agree], order[1:][agree]], axis=0)
        pairs.append(ends[0] * len(filled) + ends[1])
    return filled[np.column_stack(np.divmod(pd.unique(np.concatenate(pairs)), len(filled)))]


def _linked(first: Codes, second: Codes, size: int) -> Codes:
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    return connected_components(links, directed=False)[1].astype(np.intp)


def _are_large(groups: Codes) -> NDArray[np.bool_]:
    return np.bincount(groups)[groups] > max(_MANY_ROWS, _LARGE_SHARE * len(groups))


def _fill_their_class(groups: Codes, classes: Codes) -> NDArray[np.bool_]:
    both = pd.factorize(groups * (classes.max() + 1) + classes)[0]
    sizes = np.bincount(both)[both]
    fills = (sizes >= FEWEST_ROWS) & (2 * sizes > np.bincount(classes)[classes])
    return np.isin(groups, groups[fills])
