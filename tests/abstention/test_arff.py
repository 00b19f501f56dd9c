import gzip
import io

import numpy as np
import pytest

from lexjax import Taxonomy
from lexjax.abstention import node_paths, read_arff

CLEAN = """@relation parts
@attribute size numeric
@attribute colour {red,blue}
@attribute class hierarchical bike/bell,bike,bike/tyre,car,car/door,bike
@data
1.5,red,bike@bike/bell
?,blue,bike/tyre@car/door
0,?,car
"""
LABELS = [[("bike", "bell")], [("bike", "tyre"), ("car", "door")], [("car",)]]
HEADER = CLEAN[: CLEAN.index("1.5")]
ROWS = CLEAN.removeprefix(HEADER)


def read(text):
    return read_arff(io.BytesIO(text) if isinstance(text, bytes) else io.StringIO(text))


def labels_of(text):
    data = read(text)
    return node_paths(data.targets, data.taxonomy)


def nodes_of(text):
    return sorted(Taxonomy.read(io.StringIO(text)).nodes)


def with_hierarchy(hierarchy, *labels):
    return "\n".join([f"@attribute class hierarchical {hierarchy}", "@data", *labels])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("@attribute", "@ATTRIBUTE").replace("@data", "@Data"),
        CLEAN.replace("numeric", "REAL").replace("hierarchical", "HIERARCHICAL"),
        "% It's a title\n\n" + CLEAN.replace("\n", " % 100% 'sure'\n\n"),
        CLEAN.replace(",", " , ").replace(" numeric", "\tnumeric"),
        CLEAN.replace("red", "'red'").replace("size", '"size"').replace(",car\n", ",'car'\n"),
        CLEAN.replace("bike/tyre,", "bike/tyre,\n    ").replace("colour {", "colour{"),
        CLEAN.replace("/", "."),
        HEADER + ROWS.replace(",", "\t"),
        HEADER + ROWS.replace(",", "  "),
        HEADER + '"' + ROWS.strip().replace(",", '","').replace("\n", '"\n"') + '"',
        CLEAN.replace("\n", ",,\n,,,\n"),
        CLEAN.replace("{red,blue}", "{\n  red,\n  blue\n}"),
        HEADER + "{0 1.5, 2 bike/bell}\n{0 ?, 1 blue, 2 bike/tyre@car/door}\n{1 ?, 2 car}",
        HEADER + "{1 1.5, 3 bike/bell}\n{1 ?, 2 blue, 3 bike/tyre@car/door}\n{2 ?, 3 car}",
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=lambda _: "",
)
def test_every_spelling_reads_alike(text):
    data = read(text)
    assert data.feature_names == ("size", "colour=red", "colour=blue")
    np.testing.assert_array_equal(data.features, [[1.5, 1, 0], [np.nan, 0, 1], [0, np.nan, np.nan]])
    assert data.taxonomy.leaves == (("bike", "bell"), ("bike", "tyre"), ("car", "door"))
    assert node_paths(data.targets, data.taxonomy) == LABELS
    assert data.labelled.all()


def test_quotes_keep_commas_percent_signs_and_question_marks():
    text = (
        "@attribute class hierarchical 007,NA,men's\n"
        "@attribute 'share, in %' {'a, b','5%','?',\"it's\",'\\''}\n@data\n"
        "007,'a, b'\nNA,'5%' % note\nmen's,'?'\nNA,\"it's\"\nNA,'\\''\nNA,?"
    )
    values = ["a, b", "5%", "?", "it's", "'"]
    assert read(text).feature_names == tuple(f"share, in %={value}" for value in values)
    np.testing.assert_array_equal(read(text).features, [*np.eye(5), [np.nan] * 5])
    assert labels_of(text)[:3] == [[("007",)], [("NA",)], [("men's",)]]


def test_a_missing_label_is_not_an_empty_one():
    with pytest.warns(UserWarning, match="no label in 1 of 3 rows"):
        data = read(with_hierarchy("a,b", "?", "n", "b"))
    assert data.labelled.tolist() == [False, True, True]
    assert data.targets.tolist() == [[0, 0], [0, 0], [0, 1]]


def test_text_attributes_are_left_out_aloud():
    with pytest.warns(UserWarning, match=r"left out: \['id'\]"):
        data = read("@attribute id string\n" + with_hierarchy("a", "'row 1',a"))
    assert data.features.shape == (1, 0)


def test_row_weights_are_left_out_aloud():
    with pytest.warns(UserWarning, match="weights, first on line 9"):
        data = read(CLEAN + "2,red,car,{0.5}\n{0 3, 2 bike}, {2}")
    assert data.features[3:, 0].tolist() == [2, 3]
    assert node_paths(data.targets[3:], data.taxonomy) == [[("car",)], [("bike",)]]


def test_names_may_repeat_or_hold_a_percent_sign():
    header = "@attribute 0.2%_MMS numeric% why\n@attribute 0.2%_MMS {5%,9%}% why\n"
    data = read(header + with_hierarchy("a", "3,9%,a % why"))
    assert data.feature_names == ("0.2%_MMS", "0.2%_MMS (2)=5%", "0.2%_MMS (2)=9%")
    assert data.features.tolist() == [[3, 0, 1]]


def test_an_accent_matches_however_it_is_stored():
    whole, split = "caf\u00e9", "cafe\u0301"
    data = read(f"@attribute x {{{split}}}\n" + with_hierarchy(whole, f"{whole},{split}"))
    assert node_paths(data.targets, data.taxonomy) == [[(whole,)]]
    assert data.features.tolist() == [[1]]


def test_a_header_alone_has_a_tree_and_no_rows():
    assert read(HEADER).targets.shape == (0, 5)
    assert read(HEADER).features.shape == (0, 3)
    assert nodes_of(with_hierarchy("a/b/c")) == [("a",), ("a", "b"), ("a", "b", "c")]


@pytest.mark.parametrize("top", ["root", "thing"])
def test_edges_under_one_root_are_a_tree(top):
    text = with_hierarchy(f"bike/bell,{top}/bike,{top}/car", "bell@car", "bike", top)
    assert nodes_of(text) == [("bike",), ("bike", "bell"), ("car",)]
    assert labels_of(text) == [[("bike", "bell"), ("car",)], [("bike",)], []]


def test_edges_of_one_level_are_told_by_their_labels():
    assert nodes_of(with_hierarchy("all/a,all/b", "b")) == [("a",), ("b",)]
    assert labels_of(with_hierarchy("all/a,all/b", "all/b")) == [[("all", "b")]]


def test_paths_that_look_like_edges_stay_paths():
    labels = labels_of(with_hierarchy("1/2,2/3,1/3", "2/3", "1/2"))
    assert labels == [[("2", "3")], [("1", "2")]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_hierarchy("root/a,root/b,a/c,b/c", "c"), "not a tree: 'c' has two parents"),
        (with_hierarchy("a/c,b/c", "c"), "not a tree: 'c' has two parents"),
        (with_hierarchy("root/a,b/c,c/b", "a"), "not a tree: '[bc]' is its own ancestor"),
        (with_hierarchy("a,a//b"), "empty name in 'a//b'"),
        (CLEAN + "1,red,bike/tire", "Line 9 .*'bike/tire'.*nearest is 'bike/tyre'"),
        (CLEAN + "1,Red,car", "Line 9 has 'Red' for 'colour'.*nearest: 'red'"),
        (CLEAN + "big,red,car", "Line 9 has 'big' for 'size'"),
        (CLEAN + "inf,red,car", "Line 9 has 'inf' for 'size'"),
        (CLEAN + "1,5,red,car", "Line 9 has 4 values, but the header declares 3"),
        (CLEAN + "1,5;red;car", "Line 9 has 2 values.*Separate values by commas"),
        (CLEAN + ",red,car", r"Line 9 has '' for 'size'.*\? if it is missing"),
        ("\n", "empty"),
        (CLEAN + "{0 1, 7 car}", "Line 9 sets column 7"),
        (CLEAN + "{0 1, 2 car", "Line 9 is not a sparse row"),
        (CLEAN.replace("numeric", "relational"), "Line 2 gives 'size' the type 'relational'"),
        (CLEAN.replace("@data\n", ""), "Line 5 .*should start with"),
        ("@attribute class {a,b}\n@data\na", "0 hierarchical attributes"),
    ],
    ids=lambda _: "",
)
def test_a_bad_file_names_itself_and_the_cause(tmp_path, text, message):
    (tmp_path / "bad.arff").write_text(text)
    with pytest.raises(ValueError, match=f"bad.arff: .*{message}"):
        read_arff(tmp_path / "bad.arff")


@pytest.mark.parametrize(("task", "nodes"), [("A", 96), ("D", 46)])
def test_imageclef_is_read_like_plain_comma_separated_text(public_data, task, nodes):
    file = public_data / "imageclef" / f"ImCLEF07{task}_Test.arff"
    cells = np.loadtxt(file.read_text().split("@DATA")[1].split(), str, delimiter=",")
    data = read_arff(file)
    assert data.targets.shape == (1_006, nodes)
    np.testing.assert_array_equal(data.features, cells[:, :-1].astype(float))
    deepest = [[tuple(label.split("@")[-1].split("/"))] for label in cells[:, -1]]
    assert node_paths(data.targets, data.taxonomy) == deepest
