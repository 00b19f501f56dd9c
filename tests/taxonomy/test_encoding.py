import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

from lexjax import Taxonomy
from tests.trees import ragged_trees


def test_encode_gives_columns_and_minus_one_below_a_partial_label(tax):
    y = tax.encode([("car", "door"), ["bike", "tyre"], "car", ()])
    assert y.dtype == np.int32
    assert y.tolist() == [[1, 2], [0, 1], [1, -1], [-1, -1]]
    assert tax.decode(jnp.array(y)) == [("car", "door"), ("bike", "tyre"), ("car",), ()]
    assert tax.encode(["car > seat"], sep=">").tolist() == [[1, 3]]


def test_a_shallow_leaf_is_filled_in_at_deeper_levels():
    tax = Taxonomy.from_paths([("bike", "tyre", "tube"), ("bike", "bell"), "other"])
    assert tax.encode(["other", ("bike", "bell")]).tolist() == [[1, 2, 2], [0, 0, 0]]


def test_stopping_at_a_node_and_ending_there_decode_alike():
    tax = Taxonomy.from_paths([("bike",), ("bike", "bell")], short_labels="final")
    assert tax.encode(["bike"]).tolist() == [[0, 0]]
    assert tax.decode([[0, 0], [0, -1]]) == [("bike",), ("bike",)]


def test_decode_nests_lists_like_the_leading_axes(tax):
    y = [[[1, 2], [0, -100]], [[-100, -100], [0, 1]]]
    assert tax.decode(y) == [[("car", "door"), ("bike",)], [(), ("bike", "tyre")]]
    assert tax.decode(y[0][0]) == ("car", "door")
    assert tax.decode(np.zeros((2, 0, 2), int)) == [[], []]


def test_no_rows(tax):
    assert tax.encode([]).shape == (0, 2)
    assert tax.decode([]) == tax.decode(tax.encode([])) == []


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (("bike", "tire"), "bike has no child 'tire'; the nearest is 'tyre'"),
        (("Car", "door"), "the root has no child 'Car'; the nearest is 'car'"),
        (("car", "door", "lock"), "car > door has no child 'lock'"),
    ],
)
def test_an_unknown_label_names_the_row_and_the_nearest_name(tax, label, message):
    with pytest.raises(ValueError, match=f"Row 1 .*{message}.* 2 of 3 labels"):
        tax.encode(["bike", label, label])


def test_unseen_labels_are_wrong_from_the_first_unknown_level(tax):
    with pytest.warns(UserWarning, match="2 of 3 labels") as caught:
        y = tax.encode([("bike", "horn"), ("boat", "sail"), ("car", "door")], unseen="wrong")
    assert len(caught) == 1
    assert y.tolist() == [[0, -2], [-2, -2], [1, 2]]
    assert tax.decode(y) == [("bike",), (), ("car", "door")]


def test_a_label_deeper_than_the_tree_is_cut_with_its_own_warning(tax):
    with pytest.warns(UserWarning, match="1 of 1 labels .* are cut there"):
        assert tax.encode([("bike", "tyre", "tube")], unseen="wrong").tolist() == [[0, 1]]


def test_unseen_is_checked(tax):
    with pytest.raises(ValueError, match="`unseen`"):
        tax.encode([], unseen="ignore")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[0, 0], [0, 2]], "Row 1 .* is not a path"),
        ([[-1, 0]], "Row 0 .* is not a path"),
        ([[0, 4]], "Row 0 .* has 4 at level 2"),
        ([[-3, -1]], "Row 0 .* has -3 at level 1"),
        ([[0.0, 1.0]], "must be integers"),
        ([[0, 1, 2]], r"shape \[..., 2\]"),
        ([[[0, 0], [0, 2]]], r"Row \[0, 1\] .* is not a path"),
        ([("bike", "bell"), ("car",)], "tax.encode"),
    ],
)
def test_decode_refuses_what_is_not_a_path(tax, y, message):
    with pytest.raises(ValueError, match=message):
        tax.decode(y)


@given(ragged_trees)
def test_every_node_round_trips_and_only_leaves_are_complete(tax):
    labels = [(), *tax.nodes]
    y = tax.encode(labels)
    assert tax.decode(y) == labels
    assert (y >= 0).all(axis=1).tolist() == [label in tax.leaves for label in labels]
    assert tax.encode(tax.leaves)[:, -1].tolist() == list(range(len(tax.leaves)))
