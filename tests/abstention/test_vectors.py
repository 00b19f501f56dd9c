import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexjax import Taxonomy
from lexjax.abstention import node_paths, node_scores, node_vectors, node_weights
from tests.trees import ragged_trees, random_probabilities


def test_scikit_learn_waits_for_the_estimator():
    code = "import sys, lexjax.abstention; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@given(ragged_trees)
def test_weights_follow_their_recursions(tax):
    sibling, depth = {(): 1}, {(): 1}
    for node in tax.nodes:
        sibling[node] = sibling[node[:-1]] / sum(other[:-1] == node[:-1] for other in tax.nodes)
        depth[node] = depth[node[:-1]] / sum(len(other) == len(node) for other in tax.nodes)
    np.testing.assert_allclose(node_weights(tax, "sibling"), [sibling[n] for n in tax.nodes])
    np.testing.assert_allclose(node_weights(tax, "depth"), [depth[n] for n in tax.nodes])
    assert node_weights(tax, "uniform").tolist() == [1] * len(tax.nodes)


def test_an_unknown_scheme_lists_the_known_ones(tax):
    with pytest.raises(ValueError, match="'sibling', 'depth' or 'uniform'; got 'siblings'"):
        node_weights(tax, "siblings")


@given(ragged_trees, st.data())
def test_paths_go_to_vectors_and_back(tax, data):
    labels = data.draw(st.lists(st.lists(st.sampled_from(tax.nodes), max_size=3), max_size=4))
    vectors = node_vectors(labels, tax)
    on_a_path = [
        [any(path[: len(node)] == node for path in paths) for node in tax.nodes] for paths in labels
    ]
    assert vectors.tolist() == on_a_path
    back = node_paths(vectors, tax)
    np.testing.assert_array_equal(node_vectors(back, tax), vectors)
    assert all(set(deepest) <= set(paths) for deepest, paths in zip(back, labels, strict=True))


@pytest.mark.parametrize(
    ("labels", "sep"),
    [
        ([("bike", "tyre"), "car"], None),
        ([["bike", "tyre"], ["car", None]], None),
        ([[["bike", "tyre"]], {("car",)}], None),
        (["bike > tyre", ["car"]], ">"),
        ([("bike", "tyre"), {"car"}], ">"),
        (np.array([["bike", "tyre"], ["car", ""]]), ">"),
        (pd.DataFrame({"kind": ["bike", "car"], "part": ["tyre", None]}), None),
        (pd.Series([["bike/tyre", "bike"], "car"], index=[7, 3]), "/"),
        (pd.Series([np.array(["bike/tyre"]), np.array(["car"])]), "/"),
    ],
)
def test_the_ways_to_write_labels(tax, labels, sep):
    assert node_paths(node_vectors(labels, tax, sep=sep), tax) == [[("bike", "tyre")], [("car",)]]


def test_bad_labels_name_their_row(tax):
    with pytest.raises(ValueError, match=r"Row 1 .*'tire'.*nearest is bike > tyre"):
        node_vectors(["car", [("car",), ("bike", "tire")]], tax)
    with pytest.raises(ValueError, match="row 2 has a gap"):
        node_vectors(["car", "car", [("car",), ("", "tyre")]], tax)
    with pytest.raises(TypeError, match="one path per row"):
        node_vectors("bike", tax)


def test_node_paths_looks_past_a_skipped_node():
    tax = Taxonomy.from_paths([("a", "b", "c")])
    assert node_paths([[1, 0, 1]], tax) == [[("a", "b", "c")]]
    assert node_paths([[[1, 0, 1], [0, 0, 0]]], tax) == [[[("a", "b", "c")], []]]


@settings(max_examples=6)
@given(ragged_trees)
def test_node_scores_are_the_mean_node_vector(tax):
    p = random_probabilities(np.random.default_rng(0), tax, 3)
    np.testing.assert_allclose(node_scores(p, tax), p @ node_vectors(tax.leaves, tax), atol=1e-6)
