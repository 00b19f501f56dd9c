import io
import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given

from lexjax import Taxonomy
from tests.trees import ragged_trees

# Users hold files like this one, so it must never be rewritten.
FORMAT_1 = Path(__file__).with_name("format-1.json")
FORMAT_2 = Path(__file__).with_name("format-2.json")
FORMAT_3 = Path(__file__).with_name("format-3.json")


def saved(**fields):
    return json.dumps({"format": "lexjax.taxonomy", "version": 1, "leaves": [["a"]], **fields})


def test_format_1_is_read():
    tax = Taxonomy.read(FORMAT_1)
    assert tax.leaves == ((7, "007"), ("bike",), ("bike", "bell"), ("bike", "tyre", 26), ("café",))
    assert Taxonomy.from_json(FORMAT_1.read_bytes()) == tax


def test_format_2_is_read_and_pickled():
    read = Taxonomy.read(FORMAT_2)
    for tax in read, Taxonomy.from_json(FORMAT_2.read_bytes()), pickle.loads(pickle.dumps(read)):
        assert tax.leaves == (("01", "011"), ("01", "012"), ("Other", 7))
        assert tax.titles == {("01",): "Bikes", ("01", "011"): "Bells", ("01", "012"): "Café"}
        assert tax.ids == {"01": ("01",), "011": ("01", "011"), "x9": ("Other", 7)}


def test_format_3_is_read_written_and_pickled():
    read = Taxonomy.read(FORMAT_3)
    for tax in read, Taxonomy.from_json(FORMAT_3.read_bytes()), pickle.loads(pickle.dumps(read)):
        assert tax.leaves == (("bike", "bell"), ("bike", "tyre"))
        assert tax.ids["ZZ:4"] == ("bike", "bell")
        assert tax.descriptions == {("bike", "bell"): "It rings."}
        assert tax.synonyms == {("bike", "tyre"): ("tire", "pneu")}
        assert tax.to_json() == FORMAT_3.read_text()
        with pytest.raises(ValueError, match="'ZZ:5', which is retired"):
            tax.encode(["ZZ:5"])


def test_a_pickle_of_version_0_1_0_opens():
    pickled = Path(__file__).with_name("0.1.0.pickle").read_bytes()
    assert pickle.loads(pickled) in {Taxonomy.read(FORMAT_1)}


@given(ragged_trees)
def test_round_trip(tax):
    assert Taxonomy.from_json(tax.to_json()) == Taxonomy.read(io.StringIO(tax.to_json())) == tax


def test_any_name_round_trips():
    tax = Taxonomy.from_paths([" a > b ", '"\\', "[" * 500, "\n```\n", "\ud800", "\0", 2**70, -1])
    assert Taxonomy.read(io.StringIO(tax.to_json())) == pickle.loads(pickle.dumps(tax)) == tax


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (saved(version=3, titles=[], ids=[]), 'damaged: it needs "descriptions"'),
        (saved(version=4), "newer format version 4.*Upgrade"),
        (saved(version=2), "damaged"),
        (saved(version=2, titles=[[["a"], 1]], ids=[]), "damaged"),
        (saved(version=2, titles=[], ids=[["1", "a"]]), "damaged"),
        (saved(version=None), "damaged"),
        (saved(leaves=["a"]), "damaged"),
        (saved(leaves=[["a", None]]), "damaged"),
        (saved()[:-3], "cut short"),
        ('{"bike": ["bell"]}', "use Taxonomy.read"),
        pytest.param("[" * 1_000_000, "more than 64 levels", id="deep"),
    ],
)
def test_bad_json_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        Taxonomy.from_json(text)
