"""Labels as files hold them."""

import pandas as pd
import pytest

from tests.cli.shop import lexjax, save

ARFF = """@relation parts
@attribute size numeric
@attribute shape {1,2}
@attribute class hierarchical 6,6/2,6/2/0,6/3,7,8
@data
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="rows.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def fit(tmp_path):
    return lambda file, *flags: lexjax("fit", file, "-o", tmp_path / "m", "--epochs", 4, *flags)


def leaves(*arguments):
    return lexjax("tree", *arguments, "--json").json["leaves"]


def test_names_are_kept_as_typed_and_odd_trees_train(write, fit, tmp_path):
    names = ["T-shirt/top", "tea, green", "café", "NA", "None", "null", "007", "=1+1", "<script>"]
    rows = [f'word{i}, shop ," {name} "' for i, name in enumerate(names)]
    rows += ["lone,toys,kite", "shallow,other,", "vague,shop,", "nothing,,"]
    file = write("\n".join(["text,a,b", *rows]))
    paths = [*(f"shop > {name}" for name in names), "toys > kite", "other", "shop > unsold"]
    tree = write("\n".join(paths), "tree.txt")
    result = fit(file, "--labels", "a,b", "--taxonomy", tree)
    assert result.status == 0, result.err
    assert "no label" in result.err
    assert "too few rows" in result.err
    assert sorted(" > ".join(leaf) for leaf in leaves(tmp_path / "m")) == sorted(paths)
    answers = lexjax("predict", tmp_path / "m", file).rows
    assert [row["predicted_path"] for row in answers[:11]] == paths[:11]
    assert answers[7]["predicted_b"] == "'=1+1"
    assert answers[10]["predicted_b"] == answers[10]["b_probability"] == ""
    assert "`lexjax calibrate`" in lexjax("predict", tmp_path / "m", file, "--max-error", 0.1).error


def test_integers_stay_integers_and_match_their_digits_in_any_format(fit, tmp_path):
    frame = pd.DataFrame({"text": ["a", "b", "c"], "digit": [2, 10, 7]})
    assert fit(save(frame, tmp_path / "a.parquet"), "--labels", "digit").status == 0
    lexjax("predict", tmp_path / "m", tmp_path / "a.parquet", "-o", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["predicted_digit"].tolist() == [2, 10, 7]
    for format in ["csv", "xlsx", "jsonl"]:
        for kind in [int, float, str]:
            file = save(frame.astype({"digit": kind}), tmp_path / f"b.{format}")
            assert lexjax("evaluate", tmp_path / "m", file, "--json").json["accuracy"] == [1]


def test_arff_brings_its_labels_and_its_tree(write, fit, tmp_path):
    file = write(ARFF + "1,1,6@6/2@6/2/0\n5,2,6/3\n9,?,7\n", "a.arff")
    result = fit(file)
    assert result.status == 0, result.err
    assert "shape  category" in result.err
    assert leaves(tmp_path / "m") == [["6", "2", "0"], ["6", "3"], ["7"], ["8"]] == leaves(file)
    as_csv = write("size,shape,class\n1,1,6@6/2@6/2/0\n5,2,6/3\n9,,7")
    answers = lexjax("predict", tmp_path / "m", file).answers
    assert [row[0] for row in answers] == ["6/2/0", "6/3", "7"]
    assert lexjax("predict", tmp_path / "m", as_csv).answers == answers
    assert lexjax("evaluate", tmp_path / "m", as_csv, "--json").json["h_f1"] == 1


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("path,x\n a > b ,1\nc@d,2", ["--sep", ">"]),
        ('{"path": ["a", "b"]}\n{"path": ["c@d"]}\n{"path": null}', []),
        ('{"path": "a/b"}\n{"path": "c@d"}', ["--sep", "/"]),
    ],
)
def test_one_column_may_hold_whole_paths(text, flags, write):
    assert leaves(write(text), "--labels", "path", *flags) == [["a", "b"], ["c@d"]]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (ARFF + "1,1,6@6/2@7", []),
        ("x,path\n1,c>d\n2,a>b|c>d", ["--labels", "path", "--sep", ">"]),
        ('{"x": 1, "path": [["a", "b"], ["c"]]}', ["--labels", "path"]),
        ('{"x": 1, "path": ["a>b", "c"]}', ["--labels", "path", "--sep", ">"]),
    ],
)
def test_a_row_on_two_paths_points_to_several_labels(text, flags, write, fit):
    assert "--multi-label" in fit(write(text), *flags).error


def test_a_label_ends_before_a_gap_unless_blanks_may_repeat_the_row_above(write):
    text = "x,a,b,c\n1,bike,wheel,tyre\n\n2,car,,tyre"
    result = lexjax("tree", write(text), "--labels", "a,b,c", "--json")
    assert result.json["leaves"] == [["bike", "wheel", "tyre"], ["car"]]
    assert "skips a level in 1 row (row 4)" in result.err
    file = write(text.replace("car,,", ",door,") + "\n3,,bell,\n4,,seat,")
    assert "row 4 has a gap at level 1" in lexjax("tree", file, "--labels", "a,b,c").error


def test_a_label_off_the_given_taxonomy_names_its_row_and_the_nearest(write, fit):
    file, tree = (
        write("x,a,b\n1,bike,bell\n2,bike,tire"),
        write("bike > bell\nbike > tyre", "t.txt"),
    )
    error = fit(file, "--labels", "a,b", "--taxonomy", tree).error
    assert "Row 3" in error
    assert "nearest is 'tyre'" in error


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("a\nBike\nbike", "'Bike' and 'bike'"),
        ("a\nbike\nbike.", "'bike' and 'bike.'"),
        ("a\nred bike\nred  bike", "'red  bike' and 'red bike'"),
        ("a\nbike >> bell\ncar >> door", "pass --sep '>>'"),
        ("x,a\n1,bike\n,Total:", "row 3 looks like a row of totals"),
        ("x,a\n1.5,bike\n2,car\n4,car\n8,car\n15.5,car", "row 6 looks like a row of totals"),
        ("a\nbike\n#N/A", "row 3 has the label #N/A"),
        ("a\nbike > bell\ncar > door", "pass --sep '>'"),
        ("a,price\nbike,1\nTotal,1", "row 3 looks like a row of totals"),
    ],
)
def test_doubtful_labels_are_kept_with_a_warning(text, doubt, write):
    result = lexjax("tree", write(text), "--labels", "a", "--json")
    assert len(result.json["leaves"]) == 2
    assert doubt in result.err


@pytest.mark.parametrize("text", ["a\nC\nC++\nC#\n1.1\n11", "x,a\n1,total\n2,bike\n3,total"])
def test_ordinary_labels_get_no_warning(text, write):
    assert lexjax("tree", write(text), "--labels", "a").err == ""


def test_unseen_and_missing_labels_are_counted(model, new, tmp_path):
    new.loc[0, "part"], new.loc[1, ["kind", "part"]] = "horn", ""
    result = lexjax("evaluate", model, save(new[:2], tmp_path / "a.csv"), "--json")
    assert (result.json["rows"], result.json["accuracy"]) == (1, [1, 0])
    assert "1 of 1 labels leave the taxonomy" in result.err
    assert "1 row (row 3) with no label" in result.err


@pytest.mark.parametrize(
    "text",
    [
        "parent,child\nall,bike\nall,car\nbike,bell",
        "@attribute class hierarchical bike/bell,car,bike,car\n@data",
    ],
)
def test_a_taxonomy_file_is_shown(text, write):
    assert leaves(write(text)) == [["bike", "bell"], ["car"]]
    assert "├── bike\n│   └── bell\n└── car" in lexjax("tree", write(text)).out


@pytest.mark.parametrize("edges", ["all,a\nall,b\na,knot\nb,knot", "all,a\nknot,b\nb,knot"])
def test_edges_that_are_no_tree_name_the_node(edges, write):
    assert "'knot'" in lexjax("tree", write(f"parent,child\n{edges}")).error
