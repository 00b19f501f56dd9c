import io
import shutil

import numpy as np
import pandas as pd
import pytest

from lexjax import LexClassifier, Taxonomy
from lexjax._estimator import record_of
from lexjax._features import default_encoder
from lexjax._models import Centres, centres
from lexjax.multilabel import MultiLabelClassifier
from lexjax.pretrained import open_encoder
from tests.cli import jobs
from tests.estimator.shop import LEAVES, blobs
from tests.pretrained import tiny

ROWS = jobs.titles()
X, Y = ROWS["title"].to_numpy(object), ROWS["code"].to_numpy(object)
FRUITS = Taxonomy.from_paths(["apple", "melon", "cherry"])


@pytest.fixture(scope="module")
def tax(tmp_path_factory):
    return Taxonomy.read(jobs.write_list(tmp_path_factory.mktemp("list") / "list.xlsx"))


@pytest.fixture(scope="module")
def first(tax):
    return LexClassifier(taxonomy=tax, random_state=0).fit(X)


def fruit_texts(rows):
    """Most name their class, and all have other words that go with it."""
    rng, y = np.random.default_rng(0), np.arange(rows) % 3
    words = np.array([["cider", "orchard"], ["sandy", "husk"], ["blossom", "pit"]])[y]
    names = np.array([leaf for (leaf,) in FRUITS.leaves])[y]
    named = np.where(rng.random(rows) < 0.7, names, "")
    noise = ["".join(rng.choice(list("qxzjvwk"), 6)) for _ in y]
    return [" ".join([a, *b, c]) for a, b, c in zip(named, words, noise, strict=True)]


def test_examples_in_descriptions_count_but_exclusions_do_not():
    text = (
        'code,title,definition\n1,A\n11,Bakers,"Bake.\n- Kneader\nThis class excludes:\n- Carver"'
    )
    tax = Taxonomy.read(io.StringIO(text + '\n12,Butchers,"Cut.\n- Carver"\n2,B\n21,Pilots,Fly.'))
    model = LexClassifier(taxonomy=tax, column_kinds={0: "text"}).fit(["kneader", "carver"])
    assert model.predict_proba(["kneader", "carver"]).diagonal().min() > 0.9


def test_unlabelled_rows_teach_words_that_the_list_lacks():
    model = LexClassifier(taxonomy=FRUITS, random_state=0)
    model.fit(fruit_texts(300))
    answers = model.predict(["cider orchard", "sandy husk", "blossom pit"])
    assert answers[:, 0].tolist() == [leaf for (leaf,) in FRUITS.leaves]
    assert model.held_out_ is None


def test_rows_whose_neighbours_get_other_answers_are_no_clusters():
    rng = np.random.default_rng(0)
    groups = np.arange(300) % 3
    dense = (np.eye(3)[groups] + rng.normal(0, 0.1, (300, 3))).astype(np.float32)
    rows = centres.Points(dense, centres.sparse.csr_matrix((300, 0), dtype=np.float32))
    assert centres._are_clusters(rows, groups, 1, 0)
    assert not centres._are_clusters(rows, rng.integers(3, size=300), 1, 0)
    assert not centres._are_clusters(rows, (rng.random(300) < 0.05).astype(int), 1, 0)


def test_a_label_outweighs_a_synonym(tax, first):
    assert first.predict(["confectioner"])[0, -1] == "751"
    model = LexClassifier(taxonomy=tax).fit(["confectioner", *X], ["252"] + [None] * len(X))
    assert model.predict(["confectioner", "bread baker"]).tolist() == ["252", "751"]


def test_a_saved_model_answers_and_explains_alike(first, tmp_path):
    first.save(tmp_path / "model.safetensors")
    loaded = LexClassifier.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(loaded.predict_proba(X[:50]), first.predict_proba(X[:50]))
    assert loaded.explain(["senior debugger"])["evidence"][0] == "debugger"
    assert (loaded.history_, loaded.members_) == ([], {"centres": 1})


def test_rows_to_label_are_distinct_and_unsure(first):
    pool = [*X[:300], *map(str.upper, X[:300]), "", None]
    rows = first.rows_to_label(pool, 50)
    assert len({pool[row].lower() for row in rows}) == 50
    sure = first.predict_proba(X[:300]).max(axis=1)
    assert np.delete(sure[rows], np.s_[4::5]).mean() < sure.mean() - 0.05
    assert sorted(first.rows_to_label(pool, 1000)) == list(range(300))
    assert sorted(first.rows_to_label(X[:9], 9, y=[None] * 3 + [*Y[3:9]])) == [0, 1, 2]


def test_fit_recognises_the_random_rows_of_each_round(tax, first, monkeypatch):
    monkeypatch.setattr(centres, "_VERY_FEW_ROWS", 20)
    model, y, drawn = first, np.full(len(X), None), []
    for _ in range(2):
        rows = model.rows_to_label(X, 25)
        assert not y[rows].any()
        y[rows] = Y[rows]
        drawn += rows[4::5].tolist()
        model = LexClassifier(taxonomy=tax, random_state=0).fit(X[::-1], y[::-1])
    held = len(X) - 1 - record_of(model).held_out.rows
    assert set(drawn) <= set(held)
    assert len(held) <= len(drawn) + 1


def test_only_so_many_unlabelled_rows_are_encoded(tax, monkeypatch):
    monkeypatch.setattr("lexjax._estimator.open_labels._MOST_UNLABELLED", 100)
    monkeypatch.setattr(centres, "_VERY_FEW_ROWS", 20)
    y = np.where(np.arange(len(X)) >= 900, Y, None)
    fitted = record_of(LexClassifier(taxonomy=tax, random_state=0).fit(X, y))
    rows, truth, _ = fitted.held_out
    assert [path[-1] for path in tax.decode(truth.y)] == y[rows].tolist()


def test_a_split_of_a_table_is_settled_by_a_few_reviewed_rows():
    x, y = blobs(LEAVES, each=30)
    old = [("bike", "part") if path[0] == "bike" else path for path in map(tuple, y)]
    crosswalk = {("bike", "part"): [leaf for leaf in LEAVES if leaf[0] == "bike"]}
    model = LexClassifier(taxonomy=Taxonomy.from_paths(LEAVES), epochs=5, random_state=0)
    model.fit(x, old, crosswalk=crosswalk, reviewed={row: y[row] for row in (0, 1, 30, 31)})
    assert model.score(x, y) > 0.95
    assert model.score(x, old, crosswalk=crosswalk) > 0.95
    assert set(record_of(model).held_out.rows).isdisjoint(range(60))

    kept = [("bike", "bell"), ("bike", "tyre"), ("van", "door")]
    crosswalk = {("car", "door"): ("van", "door"), ("car", "seat"): None}
    model.update(taxonomy=Taxonomy.from_paths(kept), crosswalk=crosswalk)
    assert list(map(tuple, model.predict(x[[0, 30, 60]]))) == kept


def test_an_update_moves_to_the_next_edition(tax):
    model = LexClassifier(taxonomy=tax, random_state=0).fit(X)
    codes = "code,title\n1,All\n11,Sentries\n12,Programmers\n13,Bakers\n14,Bread\n15,Rescuers"
    new = Taxonomy.read(io.StringIO(codes + "\n2,More\n21,Pilots"))
    table = [("011", "11"), ("012", None), ("251", "12"), ("252", "12"), ("751", "13")]
    with pytest.raises(ValueError, match=r"misses 1 old code .*: 752\."):
        model.update(taxonomy=new, crosswalk=pd.DataFrame(table))
    table += [("751", "14"), ("752", None)]
    model.update(["bread maker"], ["14"], taxonomy=new, crosswalk=pd.DataFrame(table))
    asked = ["lookout", "coder", "debugger", "bread maker", "pilots"]
    assert model.predict(asked)[:, -1].tolist() == ["11", "12", "12", "14", "21"]
    assert model.taxonomy_.titles == new.titles


@pytest.fixture
def offline(monkeypatch, tmp_path):
    tiny.go_offline(monkeypatch, tmp_path)


def test_best_picks_the_encoder_by_the_language(offline, monkeypatch, capsys):
    english, multilingual = default_encoder.LARGE_ENGLISH[0], default_encoder.MULTILINGUAL[0]
    with pytest.raises(OSError, match=f"hf download {english} --local-dir"):
        LexClassifier(quality="best").fit(X[:30], Y[:30])
    tiny.pose_as(english, tiny.TEXT)
    tiny.pose_as(multilingual, tiny.OTHER_TEXT)
    model = LexClassifier(quality="best", taxonomy=FRUITS).fit(X[:30])
    assert record_of(model).encoder.pretrained == {"text": multilingual}
    assert [type(member) for member in record_of(model).model.members] == [Centres]
    for text in "मेरा कार्ड खो गया है", "இது என்ன?", "我的卡丢了":
        chosen = default_encoder.default_text_encoder([text], affords_large=True, verbose=False)
        assert chosen == multilingual
    monkeypatch.setattr(default_encoder, "_words", list)  # The tiny encoder knows only letters.
    assert (
        default_encoder.default_text_encoder(["abc"], affords_large=True, verbose=True) == english
    )
    assert f"the encoder is {english}, a download of 438 MB" in capsys.readouterr().err
    for kind in LexClassifier, MultiLabelClassifier:
        with pytest.raises(ValueError, match="quality"):
            kind(quality="good").fit(X[:9], Y[:9])


def test_e5_gets_its_prefix(offline, tmp_path):
    folder = shutil.copytree(tiny.TEXT, tmp_path / "e5-small")
    LexClassifier(taxonomy=FRUITS, encoder=folder).fit(X[:30]).save(tmp_path / "model")
    encoder = record_of(LexClassifier.load(tmp_path / "model")).encoder
    part, vectors = encoder.parts[0], open_encoder(folder).embed(["query: apple"])[0]
    found = encoder(pd.DataFrame(["apple"])).dense
    np.testing.assert_allclose(found, (vectors - part.mean) * part.scale, atol=1e-5)
