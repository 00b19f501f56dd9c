import warnings
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from lexjax._features import as_data
from tests.estimator.shop import LEAVES, blobs, catalogue, encoded, encoder_of, quick, warning_of


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="error"):
        return quick().fit(*catalogue())


@pytest.fixture
def new():
    return catalogue(40, seed=1)[0]


def test_a_mixed_frame(model):
    kinds = {"title": "text", "weight": "number", "colour": "category", "listed": "date"}
    assert model.column_kinds_ == kinds
    assert model.feature_names_in_.tolist() == list(kinds)
    assert model.score(*catalogue(seed=1)) > 0.97


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("price", ["1.5", " 2e3", "", "NA", "−4", "7"], "number"),
        ("zip", ["00501", "10001", "10001", "94016"], "category"),
        ("size", ["8", "10", "XL", "M"] * 3, "category"),
        ("country", ["NA", "DE", "FR"] * 3, "category"),
        ("stocked", [True, False, None, True], "category"),
        ("grade", pd.Categorical([1, 2, 1, 2]), "category"),
        ("title", ["red bike bell", "blue car door"] * 5, "text"),
        ("title", ["自転車のベルです", "車のドアが壊れた"] * 5, "text"),
        ("word", ["bell", "tyre", "door", "seat"], "text"),
        ("day", ["2024-01-05", "2024-02-01T10:00:00+02:00", ""], "date"),
        ("month", pd.period_range("2024-01", periods=4, freq="M"), "date"),
        ("words", [["red", "bell"], np.array(["door"]), [], None], "text"),
        ("note", ["2024-01-01 00:00 printer is jammed", "2024-01-02 00:00 no ink"], "text"),
        ("size", [*map(str, range(30, 50)), *["XL"] * 10] * 2, "category"),
        ("product_id", [1, 2, 3, 4], "ignore"),
        ("orderId", ["a1", "a2", "a3"], "ignore"),
        ("Unnamed: 0", [0, 1, 2], "ignore"),
        ("shop_id", [1, 1, 2, 2], "number"),
        ("paid", [1, 2, 3, 4], "number"),
        ("shop", ["ours"] * 4, "ignore"),
        ("blank", [None, ""], "ignore"),
    ],
)
def test_kinds(name, cells, kind):
    frame = pd.DataFrame({name: cells, "other": np.arange(len(cells)) / 3})
    assert encoder_of(frame).kinds[name] == kind


@pytest.mark.parametrize(
    ("cells", "seems"),
    [(["01/02/2024", "31/12/2024", "5 Mar 2025"], "dates"), (["$3", "$1,200", "$7.50"], "numbers")],
)
def test_values_that_only_the_commands_read_are_not_taken_as_words_in_silence(cells, seems):
    frame = pd.DataFrame({"cell": cells, "other": [0.5, 1.5, 2.5]})
    with pytest.warns(UserWarning, match=f"'cell' seems to hold {seems}"):
        assert encoder_of(frame).kinds["cell"] == "text"


def test_one_word_among_numbers_is_a_slip_and_not_a_category():
    with pytest.raises(ValueError, match="'price' has 'twelve' in row 30"):
        quick().fit({"price": [*map(str, range(30)), "twelve"]}, ["a"] * 31)


def test_given_kinds_win_and_are_checked():
    frame = pd.DataFrame({"zip": [1, 2], "id": [1, 2]})
    kinds = {"zip": "category", "id": "number"}
    assert encoder_of(frame, kinds).kinds == kinds
    with pytest.raises(ValueError, match=r"'Zip'.* nearest is 'zip'"):
        encoder_of(frame, {"Zip": "text"})
    with pytest.raises(ValueError, match="one of number, date"):
        encoder_of(frame, {"zip": "float"})


def test_columns_are_matched_by_name_whatever_holds_them(model, new):
    expected = model.predict_proba(new)
    for same in (
        new[new.columns[::-1]].assign(extra=[[1]] * len(new)),
        new.astype(str),
        new.convert_dtypes(),
        new.to_dict("records"),
        new.to_numpy(),
        pa.Table.from_pandas(new),
    ):
        np.testing.assert_allclose(model.predict_proba(same), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"column 'weight'.* nearest one present is 'wieght'"):
        model.predict(new.rename(columns={"weight": "wieght"}))
    with pytest.raises(ValueError, match="has 2 features, but LexClassifier is expecting 4"):
        model.predict(np.ones((3, 2)))


def test_a_row_gets_the_same_answer_in_any_batch(model):
    rows = catalogue(5000, seed=2)[0]
    p, order = model.predict_proba(rows), np.random.default_rng(0).permutation(5000)
    np.testing.assert_allclose(p.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(rows.iloc[order]), p[order], atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(rows[4999:]), p[4999:], atol=1e-5)
    assert model.predict(rows[:0]).shape == (0, 2)


@pytest.mark.filterwarnings("ignore:.* are unfamiliar")
def test_gaps_unseen_values_and_outliers_are_predicted(model, new):
    expected = model.predict(new)
    odd = new.assign(weight=np.nan, colour="mauve", listed=None)
    assert np.mean(model.predict(odd) == expected) > 0.9
    assert np.isfinite(model.predict_proba(new.assign(weight=-1e308, title=None))).all()


@pytest.mark.parametrize(
    ("trained", "written", "meant"),
    [
        ([10, "café"], ["10.0", "cafe\u0301"], ["10", "café"]),
        (["1.10", "1.1", True], ["1.10", " 1.1", "TRUE"], ["1.10", "1.1", "true"]),
        (["007", "08", "8"], [7, 8, "08"], ["007", "8", "08"]),
        (["red", "Dark blue"], ["RED", "dark  blue", "DarkBlue"], ["red", *["Dark blue"] * 2]),
        (["mW", "MW", "kW"], ["MW", "mw", "KW"], ["MW", "kW"]),
        ([True, False], [1.0, 0.0], ["true", "false"]),
    ],
)
def test_a_category_is_the_same_however_a_program_writes_it(trained, written, meant):
    encoder = encoder_of({"shelf": trained * 30}, {"shelf": "category"})
    features = encoded(encoder, {"shelf": written}).nonzero()[1]
    assert [encoder.parts[0].values[i] for i in features] == meant
    with pytest.warns(UserWarning, match="Most values of column 'shelf' were never seen"):
        assert not encoded(encoder, {"shelf": ["ten"] * 50}).any()


def test_rows_with_nothing_known_are_marked_and_unseen_values_counted():
    titles = ["is it a bell?", "a tyre ?", "nice :)", "👍👍"]
    encoder = encoder_of(
        {"title": titles * 30, "colour": ["red", ""] * 60, "size": [1, 2, None, 4] * 30},
        {"title": "text"},
    )
    nothing = [("", "", None), ("???", None, "NA"), ("?", "mauve", ""), ("колокол", "pink", None)]
    something = [("bells", "", None), (":)", "", None), ("👍", "", None), ("", "RED", None)]
    features = encoder(as_data([*nothing, *something, ("", "", 0)]))
    assert features.blank.tolist() == [True] * 4 + [False] * 5
    assert encoder.count_unseen(features.unseen) == {"title": 3, "colour": 2}


def test_a_number_has_a_score_a_mark_for_gaps_and_ramps_between_its_knots():
    weight = catalogue()[0]["weight"].mask(lambda column: column.index == 0)
    encoder = encoder_of(weight)
    score, is_missing, *ramps = encoded(encoder, weight).T
    assert pd.Series(score[1:]).rank().tolist() == weight[1:].rank().tolist()
    assert (is_missing > 0).tolist() == weight.isna().tolist()
    for ramp, knots in zip(ramps, pairwise(encoder.parts[0].knots[0]), strict=True):
        np.testing.assert_allclose(ramp[1:], np.interp(weight[1:], knots, [-0.5, 0.5]), atol=1e-4)


@pytest.mark.parametrize("values", [3, 40])
def test_a_category_has_a_feature_for_each_value(values):
    shop = pd.Series([f"s{i % values}" for i in range(200)], name="shop")
    features = encoded(encoder_of(shop, {"shop": "category"}), shop)
    np.testing.assert_array_equal(features > 0, pd.get_dummies(shop))


def test_times_as_programs_write_them():
    start = pd.Timestamp("1970-01-01 13:00")
    encoder = encoder_of({"at": start + pd.to_timedelta([-1, 0, 1], "s")})
    times = ["13:00:00 UTC", "1:00 PM", "13:00:00,5", "14:00+01:00", "13:00"]
    written = pd.DataFrame({"at": [f"1970-01-01 {time}" for time in times]}, index=[7, 7, 3, 1, 0])
    meant = {"at": start + pd.to_timedelta([0, 0, 500, 0, 0], "ms")}
    np.testing.assert_array_equal(encoded(encoder, written), encoded(encoder, meant))


def test_periods_and_lists_of_words_are_dates_and_texts():
    months = pd.PeriodIndex(["2023-11", None, "2024-02"], freq="M")
    written = pd.DataFrame({"month": months, "words": [["a", "bell"], ("tyre",), None]})
    meant = {"month": ["2023-11-01", "", "2024-02-01"], "words": ["a bell", "tyre", ""]}
    np.testing.assert_array_equal(*(encoded(encoder_of(x), x) for x in (written, meant)))
    assert written["words"][0] == ["a", "bell"]


def test_a_mask_is_kept_and_numbered_columns_are_matched():
    x = np.array([[1, np.nan], [3, 4], [2, 9]])
    encoder = encoder_of(x)
    for same in np.ma.masked_equal(np.nan_to_num(x, nan=-999), -999), pd.DataFrame(x)[[1, 0]]:
        np.testing.assert_array_equal(encoded(encoder, same), encoded(encoder, x))


def test_arrow_columns_with_gaps():
    cells = {"stocked": [True, None, False] * 30, "price": [Decimal("1.5"), None, Decimal(2)] * 30}
    encoder = encoder_of(pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype))
    assert encoder.kinds == {"stocked": "category", "price": "number"}
    assert encoder.parts[-1].values == ["", "false", "true"]


@pytest.mark.parametrize("fill", [None, 0, np.nan])
def test_sparse_frames_keep_their_names(fill):
    x = pd.DataFrame(blobs(LEAVES, spread=2)[0].clip(0), columns=[*"abcdefgh"])
    encoder = encoder_of(x if fill is None else x.astype(pd.SparseDtype(float, fill)))
    assert encoder.size(is_sparse=True) == (8 if fill == 0 else 0)
    for same in (x.iloc[:, ::-1].astype(pd.SparseDtype(float, 0)), sparse.csr_array(x.to_numpy())):
        np.testing.assert_allclose(encoded(encoder, same), encoded(encoder, x), atol=1e-6)


def test_a_sharp_rule_on_a_skewed_number_and_a_category():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"price": np.exp(3 * rng.normal(size=900)), "shop": rng.choice([*"abc"], 900)})
    y = np.digitize(x["price"], [0.05, 0.2, 1, 30]) % 2 ^ (x["shop"] == "a").astype(int)
    assert quick(width=64, epochs=15).fit(x[:600], y[:600]).score(x[600:], y[600:]) > 0.9


@pytest.mark.parametrize("cell", [np.inf, "-inf", "heavy"])
def test_what_is_not_a_number_is_named(model, cell):
    x, y = catalogue()
    x["weight"] = x["weight"].astype(type(cell)).mask(x.index == 17, cell)
    for call in (lambda: quick().fit(x, y), lambda: model.predict(x)):
        with pytest.raises(ValueError, match=f"Column 'weight' has '?{cell}'? in row 17"):
            call()


def test_numbers_need_no_scaling():
    x = blobs(LEAVES, spread=1)[0]
    moved = x * 10.0 ** np.arange(-4, 4) + 1e6
    np.testing.assert_allclose(*(encoded(encoder_of(each), each) for each in (x, moved)), atol=1e-4)


def test_each_text_column_has_its_own_ngrams():
    x = pd.DataFrame({"from": ["the old town", "a new port"], "to": ["a new port", "the old town"]})
    there, back = encoded(encoder_of(pd.concat([x] * 30)), x)
    assert (there @ there, there @ back) == (pytest.approx(4.72), pytest.approx(0, abs=0.2))


def test_a_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    leaf, rows = rng.integers(4, size=300), np.repeat(np.arange(300), 3)
    columns = np.stack([leaf * 10**8, *rng.integers(10**9, size=(2, 300))], axis=1).ravel()
    x = sparse.coo_array((np.full(900, 50), (rows, columns)), (300, 10**9)).tocsr()
    y = [LEAVES[i] for i in leaf]
    assert quick().fit(x[:200], y[:200]).score(x[200:], y[200:]) == 1


@pytest.mark.parametrize("leak", [lambda path: path[1].upper(), LEAVES.index, lambda path: path[0]])
def test_a_column_that_gives_the_label_away(leak):
    x, y = catalogue()
    warning = warning_of(quick(), x.assign(shelf=list(map(leak, y))), y)
    assert warning.startswith("Column 'shelf' gives the label away")


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ("train.csv", TypeError, "must hold a row per example"),
        ([1.0, 2.0], ValueError, "Reshape your data"),
        ([[1, 2], [3]], ValueError, "Row 1 of `X` has 1 values"),
        ([[1], [2], [3]], ValueError, "3 rows, but `y` has 2"),
        ([[1j], [2j]], ValueError, "Complex data"),
        (np.zeros((2, 8, 3), np.uint8), ValueError, "like one image"),
        (np.array([[1], [np.inf]]), ValueError, "Column 0 has inf in row 1"),
        (["", None], ValueError, "nothing to learn from"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), ValueError, "two columns named 'a'"),
        (pd.DataFrame({"tags": [[1], [2]]}), ValueError, "'tags' has .* not one value"),
        (sparse.csr_array([[1, 0], [0, np.inf]]), ValueError, "Column 1 has inf in row 1"),
    ],
)
def test_bad_features(x, error, message):
    with pytest.raises(error, match=message):
        quick().fit(x, ["bike", "car"])
