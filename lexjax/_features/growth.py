"""An encoder that also knows the words, categories and sparse columns of some new rows.

The old features keep their values, so that the weights which read them stay valid. Numbers and
pretrained vectors keep their scales for the same reason.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._features.categories import Categories, DenseCategories
from lexjax._features.counting import Groups
from lexjax._features.encoder import FeatureEncoder, rare_parts
from lexjax._features.ends import Ends
from lexjax._features.inputs import Data, as_matrix
from lexjax._features.matrices import SparseColumns
from lexjax._features.ngrams import Ngrams
from lexjax._features.numeric import Numbers
from lexjax._features.part import Part

_ROOM, _DENSE_ROOM = 2**16, 32  # For the features that one update adds to one column.

Places = NDArray[np.intp]


class Growth(NamedTuple):
    """The new `encoder`, and for each block the matrix `[old, new]` that moves features there."""

    encoder: FeatureEncoder
    dense: sparse.csr_matrix
    sparse: sparse.csr_matrix

    @classmethod
    def none(cls, encoder: FeatureEncoder) -> "Growth":
        """Where there are no new rows."""
        sizes = (encoder.size(is_sparse=is_sparse) for is_sparse in (False, True))
        return cls(encoder, *(sparse.identity(size, np.float32, "csr") for size in sizes))


def grown(
    encoder: FeatureEncoder, x: Data, groups: Groups, titles: Sequence[str], rows: int
) -> Growth:
    """After `rows` earlier rows come those of `x`, in `groups`, and the classes' `titles`."""
    x = encoder.matched(x)
    pairs = [_grown(part, x, groups, titles, rows) for part in encoder.parts]
    pairs += [(part, np.empty(0, np.intp)) for part in rare_parts([part for part, _ in pairs], x)]
    moves = []
    for is_sparse in (False, True):
        places, size = [np.empty(0, np.intp)], 0
        for part, own in pairs:
            if part.is_sparse == is_sparse:
                places.append(size + own)
                size += part.size
        moves.append(sparse.identity(size, np.float32, "csr")[np.concatenate(places)])
    return Growth(dataclasses.replace(encoder, parts=[part for part, _ in pairs]), *moves)


def _grown(
    part: Part, x: Data, groups: Groups, titles: Sequence[str], rows: int
) -> tuple[Part, Places]:
    """The part, and the places of its old features."""
    if isinstance(part, SparseColumns):
        return _more_columns(part, x, groups)
    if isinstance(part, Categories):
        return _more_values(part, x[part.column], groups), np.arange(part.size)
    if not isinstance(part, Ends | Ngrams):
        return part.awakened(x) if isinstance(part, Numbers) else part, np.arange(part.size)
    texts = x[part.column], groups, titles
    rarer = np.float32(np.log1p(rows / (1 + len(x) + len(titles))))  # Few earlier rows had one.
    if isinstance(part, Ends):
        ends = Ends.fit(*texts, _ROOM // 4)
        words, idf = _extended(part.words, part.idf, ends.words, ends.idf + rarer)
        return Ends(part.column, words, idf), np.arange(part.size)
    own = Ngrams.fit(*texts, _ROOM)
    old, new = np.split(part.idf, [len(part.words)]), np.split(own.idf + rarer, [len(own.words)])
    words, of_words = _extended(part.words, old[0], own.words, new[0])
    runs, of_runs = _extended(part.characters, old[1], own.characters, new[1])
    places = np.r_[: len(part.words), len(words) : len(words) + len(part.characters)]
    return Ngrams(part.column, words, runs, np.concatenate([of_words, of_runs])), places


def _extended(
    grams: list[str], idf: NDArray[Any], others: list[str], their_idf: NDArray[Any]
) -> tuple[list[str], NDArray[np.float32]]:
    known = set(grams)
    new = [place for place, gram in enumerate(others) if gram not in known]
    return [*grams, *(others[place] for place in new)], np.concatenate([idf, their_idf[new]])


def _more_values(part: Categories, column: pd.Series, groups: Groups) -> Categories:
    own = Categories.fit(column, groups, part.size + (_ROOM if part.is_sparse else _DENSE_ROOM))
    values = [*part.values, *(value for value in own.values if part.place(value) < 0)]
    kind = Categories if part.is_sparse else DenseCategories
    return kind(part.column, values, part.has_rare or own.has_rare)


def _more_columns(part: SparseColumns, x: Data, groups: Groups) -> tuple[SparseColumns, Places]:
    if not np.nan_to_num(as_matrix(x).data).any():
        return part, np.arange(part.size)
    own = SparseColumns.fit(x, groups, part.size + _ROOM)
    kept, first = np.unique(np.concatenate([part.kept, own.kept]), return_index=True)
    scale, rare = np.concatenate([part.scale, own.scale])[first], part if part.buckets else own
    places = np.append(kept.searchsorted(part.kept), len(kept) + np.arange(part.buckets))
    return SparseColumns(kept, scale, rare.buckets, rare.rare_scale), places
