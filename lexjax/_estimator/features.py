"""A table as the network's input: an encoder for each kind of column."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._estimator.categories import Categories
from lexjax._estimator.embeddings import Embeddings, EncoderOptions
from lexjax._estimator.inputs import Column, Table, is_sparse, matched, take_rows
from lexjax._estimator.kinds import Kind, column_kinds
from lexjax._estimator.matrices import SparseColumns
from lexjax._estimator.ngrams import Ngrams
from lexjax._estimator.numeric import Numbers

Part = Numbers | Categories | Ngrams | SparseColumns | Embeddings

_TABLE_CELLS = 2**26  # The network has a row of weights for each sparse feature: 256 MiB in all.
_CHUNK_CELLS, _CHUNK_ROWS = 2**22, 8192


class Features(NamedTuple):
    """Encoded rows. Either block may have no columns."""

    dense: NDArray[np.float32]
    sparse: sparse.csr_matrix

    def take(self, rows: Any) -> Features:
        """These rows."""
        return Features(self.dense[rows], self.sparse[rows])


@dataclasses.dataclass(frozen=True)
class FeatureEncoder:
    """The fitted encoders of a table.

    Attributes:
        kinds: How each column was understood; empty for a sparse matrix.
        columns: The number of columns.
        parts: The encoders, in the order of their features.
    """

    kinds: dict[Column, Kind]
    columns: int
    parts: list[Part]

    @classmethod
    def fit(
        cls, table: Table, given: Mapping[Column, Kind] | None, options: EncoderOptions, width: int
    ) -> FeatureEncoder:
        """Tell the kinds that are not `given`, and fit an encoder to each column."""
        stays_sparse = is_sparse(table)
        if stays_sparse and given:
            raise ValueError("Sparse columns are all numbers. Leave `column_kinds` out.")
        kinds: dict[Column, Kind] = (
            dict.fromkeys(getattr(table, "columns", ()), "number")
            if stays_sparse
            else column_kinds(table, given)
        )
        pretrained, room = options.named(), _TABLE_CELLS // max(width, 256)
        for kind in set(pretrained).difference(kinds.values()):
            raise ValueError(
                f"The encoder {pretrained[kind]} takes {kind}s, but no column holds any. Leave "
                f"`encoder` out, or say which column is {kind!r} in `column_kinds`."
            )
        if stays_sparse:
            return cls(kinds, table.shape[1], [SparseColumns.fit(table, room)])

        def named(kind: Kind) -> list[Column]:
            return [name for name in kinds if kinds[name] == kind]

        parts: list[Part] = []
        if named("number") or named("date"):
            parts.append(Numbers.fit(table, named("number"), named("date")))
        most = room // 4 // (len(named("category")) or 1)
        parts += [Categories.fit(table[name], max(most, 100)) for name in named("category")]
        for name in named("text"):
            if "text" in pretrained:
                parts.append(Embeddings.fit(table[name], "text", options))
            else:
                parts.append(Ngrams.fit(table[name], room // len(named("text"))))
        parts += [Embeddings.fit(table[name], "image", options) for name in named("image")]
        return cls(kinds, table.shape[1], parts)

    def size(self, *, is_sparse: bool) -> int:
        """The number of sparse or of dense features."""
        return sum(part.size for part in self.parts if part.is_sparse == is_sparse)

    def chunks(
        self, table: Table, options: EncoderOptions, most: int = _CHUNK_ROWS
    ) -> Iterator[tuple[Features, dict[int, str]]]:
        """The features, a few rows at a time; and by position in `table`, the unreadable rows."""
        needed = [name for name, kind in self.kinds.items() if kind != "ignore"]
        table = matched(table, list(self.kinds) or range(self.columns), needed)
        embedded = {p.kind: p.identity["name"] for p in self.parts if isinstance(p, Embeddings)}
        for kind, source in options.named(but=list(embedded.values())).items():
            if kind not in embedded:
                raise ValueError(
                    f"The model was fitted with no encoder of {kind}s, so it cannot use {source}. "
                    "Leave `encoder` out, or fit the model again."
                )
        size = max(1, min(most, _CHUNK_ROWS, _CHUNK_CELLS // (self.size(is_sparse=False) or 1)))
        for start in range(0, table.shape[0], size):
            features, problems = self._encode(take_rows(table, slice(start, start + size)), options)
            yield features, {start + place: problem for place, problem in problems.items()}

    def __call__(self, table: Table, options: EncoderOptions) -> tuple[Features, dict[int, str]]:
        """All of `chunks` at once."""
        dense = np.empty((table.shape[0], self.size(is_sparse=False)), np.float32)
        blocks = [sparse.csr_matrix((0, self.size(is_sparse=True)), dtype=np.float32)]
        problems, start = dict[int, str](), 0
        for features, unreadable in self.chunks(table, options):
            dense[start : start + len(features.dense)] = features.dense
            start += len(features.dense)
            blocks.append(features.sparse)
            problems |= unreadable
        return Features(dense, sparse.vstack(blocks, "csr")), problems

    def _encode(self, table: Table, options: EncoderOptions) -> tuple[Features, dict[int, str]]:
        if sparse.issparse(table) and not isinstance(self.parts[0], SparseColumns):
            table = pd.DataFrame(table.toarray(), columns=list(self.kinds))
        rows, problems = table.shape[0], dict[int, str]()
        dense = [np.empty((rows, 0), np.float32)]
        blocks = [sparse.csr_matrix((rows, 0), dtype=np.float32)]
        for part in self.parts:
            if isinstance(part, Embeddings):
                block, unreadable = part(table, options, may_be_blank=len(self.parts) > 1)
                problems |= unreadable
            else:
                block = part(table)
            (blocks if part.is_sparse else dense).append(block)
        return Features(np.hstack(dense), sparse.hstack(blocks, "csr", np.float32)), problems
