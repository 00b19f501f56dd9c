import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lexjax
from tests.trees import ragged_trees, random_probabilities

P = np.array([[0.20, 0.60, 0.15, 0.05]])
RULES = ["lexicographic", "leaf", "distance"]
few_trees = settings(max_examples=12)  # Each tree is compiled anew.


def mass(row, tax, path, level):
    """A column's probability, by adding up the leaves below it."""
    return sum(x for leaf, x in zip(tax.leaves, row, strict=True) if leaf[: level + 1] == path)


@pytest.mark.parametrize(
    ("threshold", "path"), [(0.5, ("bike", "tyre")), (0.7, ("bike",)), (0.9, ())]
)
def test_an_answer_stops_before_the_first_unlikely_node(tax, threshold, path):
    assert tax.decode(lexjax.predict(P, tax, threshold=threshold)) == [path]


@pytest.mark.parametrize(
    ("rule", "path"), [("lexicographic", ("bike", "bell")), ("leaf", ("car", "door"))]
)
def test_the_rules_differ(tax, rule, path):
    assert tax.decode(lexjax.predict([[0.28, 0.27, 0.45, 0]], tax, rule=rule)) == [path]


def test_a_shallow_leaf_gets_probability_like_any_leaf():
    tax = lexjax.Taxonomy.from_paths(["a/b/c", "a/b/d", "e"], sep="/")
    p = lexjax.probabilities((np.zeros((1, 2)), np.zeros((1, 2)), np.log([[1.0, 2, 5]])), tax)
    np.testing.assert_allclose(p, [[1 / 8, 2 / 8, 5 / 8]], rtol=1e-6)
    assert lexjax.predict(p, tax).tolist() == tax.encode(["e"]).tolist() == [[1, 1, 2]]


def test_very_many_children_add_up_to_their_parent():
    tax = lexjax.Taxonomy.from_paths([(min(i, 1), i) for i in range(100_000)])
    coarse, _ = lexjax.level_probabilities(np.full(100_000, 1e-5), tax)
    np.testing.assert_allclose(coarse, [1e-5, 1 - 1e-5], rtol=2e-5)


def test_a_data_frame_of_nullable_floats(tax):
    assert lexjax.predict(pd.DataFrame(P, dtype="Float64"), tax).tolist() == [[0, 1]]


def test_top_paths_come_likeliest_first_and_end_with_the_leaves(tax):
    paths, chances = lexjax.top_paths(P, tax, k=9)
    assert [path[1] for path in tax.decode(paths[0])] == ["tyre", "bell", "door", "seat"]
    np.testing.assert_allclose(chances, [[0.6, 0.2, 0.15, 0.05]])


@few_trees
@given(ragged_trees)
def test_a_parent_is_the_sum_of_its_children(tax):
    p = random_probabilities(np.random.default_rng(0), tax, 3)
    for level, found in enumerate(lexjax.level_probabilities(p, tax)):
        expected = [[mass(row, tax, path, level) for path in tax.levels[level]] for row in p]
        np.testing.assert_allclose(found, expected, atol=1e-6)


@few_trees
@given(ragged_trees)
def test_the_lexicographic_rule_walks_down_the_likeliest_children(tax):
    p = random_probabilities(np.random.default_rng(0), tax, 16)
    for row, answer in zip(p, tax.decode(lexjax.predict(p, tax)), strict=True):
        path = ()
        for level, columns in enumerate(tax.levels):
            children = [column for column in columns if column[:level] == path]
            path = children[np.argmax([mass(row, tax, child, level) for child in children])]
        assert answer == path


@few_trees
@given(ragged_trees, st.sampled_from(RULES))
def test_answers_are_paths_that_only_shorten_as_the_threshold_rises(tax, rule):
    p = random_probabilities(np.random.default_rng(0), tax, 16)
    longer = tax.decode(lexjax.predict(p, tax, rule=rule))
    assert set(longer) <= set(tax.leaves)
    for threshold in (0.2, 0.5, 0.8, 1.1):
        answers = tax.decode(lexjax.predict(p, tax, threshold=threshold, rule=rule))
        assert all(was[: len(now)] == now for was, now in zip(longer, answers, strict=True))
        longer = answers
    assert set(longer) == {()}


@settings(max_examples=6)
@given(ragged_trees)
def test_no_answer_depends_on_the_rest_of_the_batch(tax):
    rng = np.random.default_rng(0)
    k, order = rng.normal(size=(9, 48)), rng.permutation(9)
    heads = [{"kernel": rng.normal(size=(48, n)) / 3, "bias": np.zeros(n)} for n in tax.sizes]

    @jax.jit
    def answer(k):
        p = lexjax.probabilities(lexjax.lex_heads(heads, k, tax, activation=jax.nn.relu), tax)
        return p, lexjax.predict(p, tax, threshold=0.6)

    p, guess = jax.device_get(answer(k))
    for rows in (order, order[:1]):
        other_p, other_guess = answer(k[rows])
        np.testing.assert_allclose(other_p, p[rows], atol=1e-5)
        assert np.array_equal(other_guess, guess[rows])


def test_leading_axes_vmap_and_no_rows(tax):
    p = random_probabilities(np.random.default_rng(0), tax, 6)
    flat = lexjax.predict(p, tax)
    assert np.array_equal(lexjax.predict(p.reshape(2, 3, 4), tax).reshape(6, 2), flat)
    assert np.array_equal(jax.vmap(lambda row: lexjax.predict(row, tax))(p), flat)
    assert lexjax.predict(p[:0], tax).shape == (0, 2)


def test_under_jit_a_row_of_nan_stops_at_the_root(tax):
    p = np.concatenate([P, P * np.nan])
    assert jax.jit(lexjax.predict)(p, tax).tolist() == [[0, 1], [-1, -1]]


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (P[:, :3], {}, "has 4 leaves"),
        (np.log(P), {}, "Row 0 of `p` is not probabilities"),
        (P * np.nan, {}, "Row 0 of `p` is not probabilities"),
        (P, {"threshold": -0.1}, "at least 0"),
        (P, {"threshold": np.nan}, "at least 0"),
        (P, {"threshold": None}, "one number"),
        (P, {"rule": "best"}, "'lexicographic', 'leaf' or 'distance'"),
    ],
)
def test_bad_arguments(tax, p, options, message):
    with pytest.raises(ValueError, match=message):
        lexjax.predict(p, tax, **options)
