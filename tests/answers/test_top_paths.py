import numpy as np
import pytest
from sklearn.metrics import top_k_accuracy_score

import lexjax
from tests.trees import UNEVEN_TREES, distance, random_labels, random_probabilities


@pytest.fixture(params=UNEVEN_TREES, ids=repr)
def problem(request):
    tax = request.param
    distances = np.array([[distance(a, b, tax) for a in tax.leaves] for b in tax.leaves])
    return tax, random_probabilities(np.random.default_rng(0), tax, 200), distances


def test_the_distance_rule_ranks_leaves_by_their_expected_distance(problem):
    tax, p, distances = problem
    risks = p @ distances
    paths, chances = lexjax.top_paths(p, tax, k=99, rule="distance")
    leaves = np.asarray(paths[..., -1])
    np.testing.assert_allclose(np.take_along_axis(risks, leaves, 1), np.sort(risks), atol=1e-6)
    assert np.array_equal(chances, np.take_along_axis(p, leaves, 1))
    assert np.array_equal(lexjax.predict(p, tax, rule="distance"), paths[:, 0])


def test_accuracy_equals_scikit_learns_and_distance_the_tables(problem):
    tax, p, distances = problem
    y = random_labels(np.random.default_rng(1), tax, len(p))
    paths = np.asarray(lexjax.top_paths(p, tax, k=2)[0])
    scores = lexjax.evaluate_top_paths(y.reshape(2, 100, -1), paths.reshape(2, 100, 2, -1), tax)
    assert scores["accuracy"][-1] == top_k_accuracy_score(y[:, -1], p, k=2)
    assert scores["distance"] == pytest.approx(distances[y[:, -1:], paths[..., -1]].mean())


def test_partial_labels_count_where_they_are_known_and_unseen_ones_are_wrong():
    tax = UNEVEN_TREES[0]
    with pytest.warns(UserWarning, match="leave the taxonomy"):
        y = tax.encode(["a", "", "f/new"], sep="/", unseen="wrong")
    paths = [tax.encode(["a/e", "f"], sep="/")] * 3
    assert lexjax.evaluate_top_paths(y, paths, tax) == {"accuracy": [1, 0, 0], "distance": 2}
    only_partial = lexjax.evaluate_top_paths(y[:1], paths[:1], tax)
    assert only_partial == {"accuracy": [1, None, None], "distance": None}


def test_one_answer_a_row_is_explained(tax):
    with pytest.raises(ValueError, match="result of top_paths"):
        lexjax.evaluate_top_paths([[0, 0]], [[0, 0]], tax)
