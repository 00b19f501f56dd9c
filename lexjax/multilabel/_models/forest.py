"""Extremely randomised trees (Geurts et al., 2006), whose leaves hold each node's share."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils.extmath import randomized_svd

from lexjax._base import Arrays, say
from lexjax._features import FeatureEncoder, Features, checked
from lexjax._graph import Graph
from lexjax.multilabel._checks import UNKNOWN
from lexjax.multilabel._models.interface import Rows, Task

_MOST_ROWS, _MOST_SPARSE, _DIRECTIONS, _LEAF_ROWS = 20_000, 1000, 32, 3
_TREES, _ROWS_IN_ALL = (30, 200), 500_000


@dataclasses.dataclass(frozen=True)
class Forest:
    """All trees' forks in one table. A leaf has itself for both children.

    Attributes:
        columns: The sparse features that are used, after all the dense ones.
        roots: Each tree's first fork.
        children: `[forks, 2]`, for a `feature` up to the `threshold` and above it.
        leaves: The fork in which each tree puts each training row, `[rows, trees]`.
        true: The training rows' true nodes, as a row of rows above a row of nodes.
        unknown: A bit for each training row and node; no rows if every truth is known.
        weights: The training rows' weights.
    """

    nodes: int
    columns: NDArray[np.intp]
    roots: NDArray[np.intp]
    children: NDArray[np.int32]
    feature: NDArray[np.int32]
    threshold: NDArray[np.float64]
    leaves: NDArray[np.int32]
    true: NDArray[np.int32]
    unknown: NDArray[np.uint8]
    weights: NDArray[np.float32]

    @classmethod
    def fit(cls, task: Task) -> Self:
        """Grow trees that part the rows by the main directions in which their labels vary."""
        if task.verbose:
            say("Growing a forest" + " on all rows" * (task.held_out is None))
        rng = np.random.default_rng(task.seed)
        data = task.data.take(rng.permutation(len(task.data.targets))[:_MOST_ROWS])
        counts = data.features.sparse.getnnz(axis=0)
        columns = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SPARSE])
        x = _inputs(data.features, columns)
        grown = ExtraTreesRegressor(
            int(np.clip(_ROWS_IN_ALL // len(x), *_TREES)),
            min_samples_leaf=_LEAF_ROWS if len(x) >= 100 else 1,
            max_features=min(x.shape[1], round(2 * x.shape[1] ** 0.5)),
            n_jobs=-1,
            random_state=task.seed,
        ).fit(x, _directions(data, task.seed), data.weights)

        trees = [each.tree_ for each in grown.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        return cls(
            len(task.graph.nodes),
            columns,
            roots,
            np.concatenate(children).astype(np.int32),
            np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            (roots + grown.apply(x)).astype(np.int32),
            np.array(np.nonzero(data.targets > 0), np.int32),
            np.packbits(data.targets == UNKNOWN, axis=1)[: len(x) * (data.targets.min() < 0)],
            data.weights,
        )

    def refit(self, task: Task) -> list[Self]:
        """Grow the trees again."""
        return [self.fit(task)]

    def probabilities(self, features: Features) -> NDArray[np.float32]:
        """Each node's share among the training rows, which count as far as they share a leaf."""
        x = _inputs(features, self.columns)
        forks, rows = np.tile(self.roots, (len(x), 1)), np.arange(len(x))[:, None]
        while True:
            sides = x[rows, self.feature[forks]] > self.threshold[forks]
            forks, before = self.children[forks, sides.astype(int)], forks
            if np.array_equal(forks, before):
                break
        reached = self._marked(forks) / len(self.roots)
        p = (reached @ self._leaf_shares).toarray()
        if len(self.unknown):
            unknown = np.unpackbits(self.unknown, axis=1, count=self.nodes)
            p /= np.maximum(1 - (reached @ self._members) @ unknown, 1e-3)
        return p.clip(0, 1).astype(np.float32)

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """The arrays."""
        return {}, {field.name: getattr(self, field.name) for field in dataclasses.fields(self)[1:]}

    @classmethod
    def restored(
        cls, fields: dict[str, Any], arrays: Arrays, encoder: FeatureEncoder, graph: Graph
    ) -> Self:
        """The forest that `stored` described."""
        forest = cls(len(graph.nodes), **arrays)
        own = np.arange(len(forest.feature))[:, None]
        children = checked("children", forest.children, (len(own), 2))
        if ((children < own) | (children >= len(own))).any():  # Or a walk might never end.
            raise ValueError("its forest is not made of trees")
        return forest

    def _marked(self, forks: NDArray[Any]) -> sparse.csr_array:
        starts = np.arange(len(forks) + 1) * len(self.roots)
        entries = np.ones(forks.size, np.float32), forks.ravel(), starts
        return sparse.csr_array(entries, (len(forks), len(self.feature)))

    @functools.cached_property
    def _members(self) -> sparse.csr_array:
        """Each training row's share of each leaf, `[forks, rows]`."""
        members = self._marked(self.leaves).T * self.weights[None]
        return sparse.csr_array(members / np.maximum(members.sum(axis=1), 1e-30)[:, None])

    @functools.cached_property
    def _leaf_shares(self) -> sparse.csr_array:
        entries = np.ones(self.true.shape[1], np.float32), tuple(self.true)
        return self._members @ sparse.csr_array(entries, (len(self.weights), self.nodes))


def _inputs(features: Features, columns: NDArray[np.intp]) -> NDArray[np.float32]:
    return np.hstack([features.dense, features.sparse[:, columns].toarray()])


def _directions(data: Rows, seed: int) -> NDArray[np.float64]:
    """The rows' labels in a few dimensions, so that a split's cost does not follow the nodes."""
    true = sparse.csr_array(data.targets > 0, dtype=np.float32)
    left, lengths, _ = randomized_svd(true, min(_DIRECTIONS, *true.shape), random_state=seed)
    return np.squeeze(left * lengths, axis=1) if len(lengths) == 1 else left * lengths
