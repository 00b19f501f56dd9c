import numpy as np
import pandas as pd
import pytest
from hiclass.metrics import f1

from lexjax import Taxonomy
from tests.estimator.shop import LEAVES, blobs, quick, warning_of


@pytest.mark.parametrize(
    "labels",
    [
        [["bike", "bell", "brass"], ["bike", "tyre"], ["other"]],
        [(1, 10), (1, 11), (2, 20)],
        [("tops", "T-shirt/top"), ("tops", "a, b"), ("café", "NA")],
        [("bike",), ("car",)],
        [("only", "child")],
    ],
    ids=["ragged", "integers", "odd names", "one level", "one leaf"],
)
def test_labels_come_back_as_they_went_in(labels):
    x, y = blobs(labels)
    answers, depth = quick().fit(x, y).predict(x), max(map(len, labels))
    assert answers.dtype == object
    assert answers.tolist() == [[*path, *[""] * (depth - len(path))] for path in y]
    assert type(answers[0, 0]) is type(labels[0][0])


def test_with_sep_labels_are_strings_everywhere():
    x, y = blobs(["bike>bell", "bike>tyre", "car>door", "car>seat"])
    model = quick(sep=">").fit(x, pd.Series(y))
    assert model.predict(x).tolist() == y
    assert model.classes_.tolist() == sorted(set(y))
    assert model.set_params(sep=None, flat_labels=False).classes_.tolist() == LEAVES


def test_partial_labels_teach_the_levels_that_they_have():
    x, y = blobs(LEAVES)
    y = [path if path[0] == "bike" else ("car",) for path in y]
    with pytest.warns(UserWarning, match="24 end at car, and 0 go on.* short_labels='final'"):
        model = quick(taxonomy=Taxonomy.from_paths(LEAVES)).fit(x, y)
    assert model.predict(x)[:, 0].tolist() == [path[0] for path in y]
    assert model.predict(x)[:24, 1].tolist() == [path[1] for path in y[:24]]


@pytest.mark.parametrize("taxonomy", [None, Taxonomy.from_paths([("bike", "bell")])])
def test_a_short_label_can_be_final(taxonomy):
    x, y = blobs([("bike", "bell"), ("bike",)])
    model = quick(short_labels="final", taxonomy=taxonomy).fit(x, y)
    assert model.predict(x[-1:]).tolist() == [["bike", ""]]


def test_with_sep_its_own_answers_are_labels_even_for_integers():
    x, y = blobs([(1, 10), (1, 11), (2, 20)])
    model = quick(sep=">").fit(x, pd.DataFrame(y).to_dict("list"))
    assert model.score(x, model.predict(x)) == 1


@pytest.mark.parametrize(
    ("y", "sep", "message"),
    [
        (["a>b", "a>c", "d"], None, "pass sep='>'"),
        ([("a", "b/c"), ("a", "d"), ("e",)], "/", "ambiguous"),
        (np.eye(3), None, "one-hot"),
        (["a", "b", "a, b"], None, "seem to hold several labels"),
        (["a>b", "a, a>c", "d"], ">", "listed with its ancestors"),
    ],
)
def test_labels_that_look_like_a_mistake(y, sep, message):
    assert message in warning_of(quick(sep=sep), np.eye(3), y)


def test_a_class_with_no_rows_and_one_with_a_single_row():
    x, y = blobs(LEAVES[:3], each=40)
    x, y = x[:81], y[:81]
    for seed in range(6):  # For some seeds the single row is held out at first.
        model = quick(taxonomy=Taxonomy.from_paths(LEAVES), validation_fraction=0.5)
        model.set_params(random_state=seed).fit(x, y)
        assert model.predict_proba(x).shape == (81, 4)
        assert model.predict(x[-1:]).tolist() == [["car", "door"]]


def test_mistakes_name_the_row_by_the_frames_index():
    x, y = blobs(LEAVES, each=1)
    y = pd.DataFrame(y, index=[11, 12, 13, 14])
    y.loc[13, 1] = "dor"
    with pytest.raises(
        ValueError, match=r"Row 13 .* 'dor'; the nearest is 'door'.* add them to it\.$"
    ):
        quick(taxonomy=Taxonomy.from_paths(LEAVES)).fit(x, y)
    y.loc[12, 0] = ""
    with pytest.raises(ValueError, match="row 12 has a gap"):
        quick().fit(x, y)


def test_several_paths_point_to_abstention():
    with pytest.raises(TypeError, match=r"lexjax\.abstention"):
        quick().fit(np.eye(2), [[("a", "b"), ("c", "d")], [("a", "b")]])


@pytest.mark.parametrize("two", ["a > b, c > d", ["a > b", "c > d"]])
def test_several_labels_are_not_taken_for_one_path(two):
    with pytest.raises(ValueError, match="several labels in 1 row"):
        quick(sep=">").fit(np.eye(3), ["a > b", "c > d", two])


def test_lookalikes_and_unlabelled_rows_get_warnings():
    x, y = blobs([*LEAVES, (None,)])
    with pytest.warns(UserWarning, match="12 of 60 rows have no label, first row 48"):
        assert quick().fit(x, y).classes_.tolist() == LEAVES
    assert "'Bike' and 'bike'" in warning_of(quick(), *blobs(["Bike", "bike"]))


def test_score_is_the_hierarchical_f1():
    x, y = blobs(LEAVES, spread=1.5)
    model = quick().fit(*blobs(LEAVES))
    guess, weights = model.predict(x).astype(str), np.arange(48) % 3
    assert model.score(x, y) == pytest.approx(f1(np.array(y), guess))
    assert model.score(x, y) < 0.95
    repeated = np.repeat(np.array(y), weights, axis=0), np.repeat(guess, weights, axis=0)
    assert model.score(x, y, weights) == pytest.approx(f1(*repeated))
    with pytest.warns(UserWarning, match="1 of 1 labels leave the taxonomy"):
        assert model.score(blobs(LEAVES)[0][:1], [("bike", "horn")]) == 0.5
    with pytest.warns(UserWarning, match="1 of 2 rows have no label"):
        assert model.score(blobs(LEAVES)[0][:2], [LEAVES[0], None]) == 1


def test_weights_decide_between_contradicting_rows():
    x, y = blobs(LEAVES)
    x, y = np.vstack([x, x]), y + y[::-1]
    for first in (True, False):
        weights = np.repeat([9, 1] if first else [1, 9], 48)
        model = quick(validation_fraction=0).fit(x, y, weights)
        assert list(map(tuple, model.predict(x[:48]))) == (y[:48] if first else y[48:])
