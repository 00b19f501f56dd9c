"""Held-out rows as they would be encoded if the vocabulary had not been found with their help."""

import numpy as np
from numpy.typing import NDArray

from lexjax._features.encoder import FeatureEncoder, Features
from lexjax._features.ends import Ends
from lexjax._features.ngrams import Ngrams


def as_strangers(features: Features, known: NDArray[np.bool_], encoder: FeatureEncoder) -> Features:
    """Without the n-grams that are not `known`, and with each kind at its former length.

    Such n-grams would take up part of that length, which they never do in a new row. New rows
    would then get surer answers than the rows that calibrated the model.
    """
    sizes, are_texts = [0], [False]
    for part in (part for part in encoder.parts if part.is_sparse):
        kinds = [len(part.words), len(part.characters)] if isinstance(part, Ngrams) else [part.size]
        sizes += kinds
        are_texts += [isinstance(part, Ends | Ngrams)] * len(kinds)
    matrix = features.sparse.copy()
    kind = np.arange(len(sizes)).repeat(sizes)[matrix.indices]
    cell = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr)) * len(sizes) + kind
    kept = known[matrix.indices] | ~np.array(are_texts)[kind]
    before, after = (np.bincount(cell, matrix.data**2 * share)[cell] for share in (1, kept))
    matrix.data *= np.sqrt(np.divide(before * kept, after, out=0.0 * before, where=after > 0))
    matrix.eliminate_zeros()
    return features._replace(sparse=matrix)
