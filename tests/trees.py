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


UNEVEN_TREES = [
    Taxonomy.from_paths(["a/b/c", "a/b/d", "a/e", "f", "g/h", "g/i", "j/k/l"], sep="/"),
    Taxonomy.from_paths(["a", "a/b", "a/b/c", "a/d", "e"], sep="/", short_labels="final"),
    Taxonomy.from_paths(["a", "b", "c"]),
]


def leaves_under(node, tax):
    return np.array([leaf[: len(node)] == node for leaf in tax.leaves])


def height(node, tax):
    return max(len(leaf) for leaf in tax.leaves if leaf[: len(node)] == node) - len(node)


def distance(a, b, tax):
    """The height of the lowest node above two paths."""
    shared = max(n for n in range(min(len(a), len(b)) + 1) if a[:n] == b[:n])
    return 0 if a == b else height(a[:shared], tax)
