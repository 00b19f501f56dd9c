"""Trees for tests."""

import itertools

import numpy as np
from hypothesis import strategies as st

from lexjax import Taxonomy

paths = st.lists(st.sampled_from(["a", "b", "c", 1, 10]), min_size=1, max_size=4).map(tuple)
ragged_trees = st.builds(
    Taxonomy.from_paths,
    st.lists(paths, min_size=1, max_size=12),
    short_labels=st.sampled_from(["unknown", "final"]),
)


def even_tree(*branching):
    return Taxonomy.from_paths(itertools.product(*map(range, branching)))


def tree_of_sizes(*sizes):
    """A tree with exactly these numbers of nodes per level."""
    level = [()]
    for size in sizes:
        level = [(*level[i % len(level)], i) for i in range(size)]
    return Taxonomy.from_paths(level)


def random_labels(rng, tax, rows):
    return tax.encode([tax.leaves[i] for i in rng.integers(len(tax.leaves), size=rows)])


def random_probabilities(rng, tax, rows):
    return rng.dirichlet(np.full(len(tax.leaves), 0.5), rows).astype(np.float32)
