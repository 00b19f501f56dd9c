import subprocess
import sys

import numpy as np
import pytest

import lexjax
from lexjax._answers import find_suspects

RAGGED = lexjax.Taxonomy.from_paths(["a/x/1", "a/x/2", "a/y", "b", "c/z/1", "c/z/2"], sep="/")


def test_against_sums_over_paths():
    rng = np.random.default_rng(0)
    p, nodes = rng.dirichlet(np.ones(6), 300), [(), *RAGGED.nodes]
    p[::17] = np.nan
    labels = [nodes[i] for i in rng.integers(len(nodes), size=300)]
    expected = []
    for row, label in enumerate(labels):
        depth = 3 if label in RAGGED.leaves else len(label)
        chances = {}
        for leaf, chance in zip(RAGGED.leaves, p[row], strict=True):
            chances[leaf[:depth]] = chances.get(leaf[:depth], 0) + chance
        best = max(chances, key=chances.get)
        if chances[best] > chances[label]:
            level = next(i for i in (1, 2, 3) if best[:i] != label[:i])
            expected.append((chances[label], row, level, best, chances[best]))
    own, rows, levels, rivals, theirs = zip(*sorted(expected), strict=True)

    found = find_suspects(p, RAGGED.encode(labels), RAGGED)
    assert lexjax.suspect_labels(p, RAGGED.encode(labels), RAGGED).tolist() == list(rows)
    assert found.level.tolist() == list(levels)
    assert set(levels) == {1, 2, 3}
    assert RAGGED.decode(found.likelier) == list(rivals)
    np.testing.assert_allclose(found[3:], [own, theirs])


def test_a_tie_is_no_suspect_and_a_surer_rival_breaks_one(tax):
    p = [[0.5, 0.5, 0, 0], [0.4, 0, 0.6, 0], [0, 0, 1, 0]]
    assert lexjax.suspect_labels(p, tax.encode([("bike", "tyre")] * 3), tax).tolist() == [2, 1]


def test_no_rows(tax):
    assert lexjax.suspect_labels(np.empty((0, 4)), tax.encode([]), tax).shape == (0,)


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([[0.5, 0.5]], r"shape \[1, 2\].*must be \[rows, 4\]"),
        ([[1, 0, 0, 0]] * 2, "the same rows"),
        ([[2, -1, 0, 0]], "Row 0 of `p` is not probabilities"),
        ([[np.inf, 0, 0, 0]], "its sum is inf"),
    ],
)
def test_bad_probabilities(tax, p, message):
    with pytest.raises(ValueError, match=message):
        lexjax.suspect_labels(p, tax.encode(["bike"]), tax)


def test_jax_is_not_loaded():
    program = """
import sys, lexjax
from lexjax._answers import precision_thresholds
lexjax.suspect_labels([[0.1, 0.9]], [[0]], lexjax.Taxonomy.from_paths(["a", "b"]))
assert not {"jax", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
