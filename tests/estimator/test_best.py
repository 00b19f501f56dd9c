"""`quality="best"`, with tiny encoders."""

import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from lexjax import LexClassifier
from lexjax._estimator import record_of
from lexjax._features import default_encoder, own_embeddings
from lexjax._models import Heads, Task, tuning
from lexjax.multilabel import MultiLabelClassifier
from lexjax.pretrained import open_encoder, scratch_folder
from tests.estimator.shop import LEAVES, WORDS, blobs
from tests.estimator.test_encoders import COLOURS
from tests.pretrained import tiny

STORED = Path(__file__).parent / "format-4" / "tuned.safetensors"
FILLERS = ["my", "new", "old", "big", "the", "red", "one", "its"]


def texts(rows, seed=0):
    rng = np.random.default_rng(seed)
    leaves = rng.integers(4, size=rows)
    words = [[rng.choice(WORDS[leaf]), *rng.choice(FILLERS, 3)] for leaf in leaves]
    return [" ".join(rng.permutation(own)) for own in words], [LEAVES[leaf] for leaf in leaves]


def pictures(rows, seed=0):
    noise = np.random.default_rng(seed).integers(40, size=(rows, 20, 20, 3))
    x = [np.abs(np.array(COLOURS[i % 4]) - own).astype(np.uint8) for i, own in enumerate(noise)]
    return x, [LEAVES[i % 4] for i in range(rows)]


def best(kind=LexClassifier, **settings):
    return kind(**{"quality": "best", "encoder": tiny.TEXT, "random_state": 0, **settings})


def heads_alone(model, x):
    fitted = record_of(model)
    (heads,) = (member for member in fitted.model.members if isinstance(member, Heads))
    return heads.predict(fitted.encoder(pd.DataFrame({0: x}))).p


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    tiny.go_offline(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A tuned model's file, whose encoder's folder is gone."""
    folder = tmp_path_factory.mktemp("best")
    with pytest.MonkeyPatch.context() as patch:
        tiny.go_offline(patch, folder)
        encoder = shutil.copytree(tiny.TEXT, folder / "encoder")
        best(encoder=encoder, baseline=True).fit(*texts(400)).save(folder / "model")
    shutil.rmtree(encoder)
    return folder / "model"


def test_the_blocks_learn_and_the_table_of_words_does_not(saved):
    model = LexClassifier.load(saved)
    assert {"encoder", "network"} <= set(model.members_)
    assert model.score(*texts(100, 1)) == 1
    (part,), before = record_of(model).encoder.own, open_encoder(tiny.TEXT).params

    def change(new, old):
        return np.linalg.norm(new - old) / np.linalg.norm(old)

    after = part.encoder().params
    assert change(after["words"], before["words"]) < 0.008  # Rounding alone.
    assert change(after["blocks"][0]["up"]["kernel"], before["blocks"][0]["up"]["kernel"]) > 0.01


def test_tuning_lowers_the_loss_of_new_rows(monkeypatch):
    (x, y), losses = texts(200, 1), []
    for rate in 0.0, 1e-3:
        monkeypatch.setattr(tuning, "_TEXT_RATE", rate)
        p = heads_alone(best(epochs=20).fit(*texts(200)), x)
        losses.append(-np.log(p[range(200), list(map(LEAVES.index, y))]).mean())
    assert losses[1] < losses[0] / 2


def test_it_answers_with_no_jax_and_no_encoder_in_threads_and_after_a_fork(saved):
    program = f"""
import json, multiprocessing, sys
from concurrent.futures import ThreadPoolExecutor
from lexjax import LexClassifier
model, x = LexClassifier.load({str(saved)!r}), {texts(6, 1)[0]}
def answer(text):
    return model.predict_proba([text])[0].tolist()
with ThreadPoolExecutor(3) as threads:
    in_threads = list(threads.map(answer, x))
model.explain(x), model.predict(x, unfamiliar=0.1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(json.dumps([in_threads, pool.map_async(answer, x).get(60)]))
assert not {{"jax", "huggingface_hub"}} & set(sys.modules)
"""
    found = json.loads(subprocess.check_output([sys.executable, "-c", program]))
    model = pickle.loads(pickle.dumps(LexClassifier.load(saved)))
    np.testing.assert_allclose(found, [model.predict_proba(texts(6, 1)[0])] * 2, atol=1e-5)


def test_a_stored_file_answers_as_it_did():
    then = json.loads(STORED.with_suffix(".json").read_text("utf-8"))
    p = LexClassifier.load(STORED).predict_proba(then["rows"])
    np.testing.assert_allclose(p, then["probabilities"], atol=1e-4)


def test_an_explanation_names_words_and_adds_up(saved):
    model, x = LexClassifier.load(saved), ["my old brass", "the hinge, new"]
    lines = model.explain(x).query("evidence != '(the whole text)'")
    assert lines.groupby("row")["evidence"].first().tolist() == ["brass", "hinge"]
    # With the heads alone, a word's weight is what the log odds lose without it.
    ensemble = record_of(model).model
    (heads,) = (member for member in ensemble.members if isinstance(member, Heads))
    model._fitted = model._fitted.replace(model=ensemble.alone(heads))
    own = model.explain(x[:1]).set_index("evidence")
    answer, rival, level = own.iloc[0][["answer", "runner_up", "level"]]
    if level == 1:  # Only between two leaves are the log odds linear in the vector.
        heads.bias[[leaf[0] != answer[0] for leaf in LEAVES]] -= 100
        own = model.explain(x[:1]).set_index("evidence")
        rival = own["runner_up"].iloc[0]
    p = model.predict_proba([x[0], "my old"])
    odds = np.log(p[:, LEAVES.index(answer)] / p[:, LEAVES.index(rival)])
    assert own["weight"]["brass"] == pytest.approx(odds[0] - odds[1], abs=0.01)
    bias = heads.bias[LEAVES.index(answer)] - heads.bias[LEAVES.index(rival)]
    assert own["weight"].sum() == pytest.approx(odds[0] - bias, abs=0.01)


def test_an_update_teaches_the_heads_a_new_class(saved):
    model = LexClassifier.load(saved)
    new = [f"{one} zzz quiz {other}" for one, other in itertools.product(FILLERS, repeat=2)]
    model.update(new[::3], [("car", "horn")] * len(new[::3]), {("bike", "bell"): ("bike", "gong")})
    x, y = texts(100, 1)
    assert model.score(x, [("bike", "gong") if leaf[1] == "bell" else leaf for leaf in y]) > 0.97
    horn = model.taxonomy_.leaves.index(("car", "horn"))
    assert np.mean(heads_alone(model, new[1::3]).argmax(axis=1) == horn) > 0.9
    assert np.mean(heads_alone(model, x).argmax(axis=1) == horn) < 0.1


def test_strange_texts_are_unfamiliar(saved):
    model = LexClassifier.load(saved)
    assert model.predict(["qqq 12345 xxx my"], unfamiliar=0.1).tolist() == [["", ""]]
    assert np.mean(model.predict(texts(90, 1)[0], unfamiliar=0.1)[:, 0] == "") < 0.2


def test_held_out_figures_come_of_an_encoder_that_never_saw_those_rows(monkeypatch):
    monkeypatch.setattr(tuning, "_TEXT_RATE", 3e-3)
    rng = np.random.default_rng(0)
    x = ["".join(rng.choice(list("abcdefgh"), 12)) for _ in range(150)]
    y = [LEAVES[i] for i in rng.integers(4, size=150)]
    model = best(epochs=60, column_kinds={0: "text"}).fit(x, y)
    rows = record_of(model).held_out.rows
    learnt = heads_alone(model, [x[i] for i in rows]).argmax(axis=1)
    assert np.mean(learnt == [LEAVES.index(y[i]) for i in rows]) > 0.8
    assert model.held_out_["accuracy"][-1] < 0.5


def test_an_interrupted_fit_goes_on_to_the_same_model(monkeypatch, capsys):
    (x, y), paces = pictures(60), []
    model = best(encoder=tiny.IMAGE, epochs=4, verbose=True)

    def set_pace(self, pace, usual=tuning.Tuning._set_pace):
        paces.append(pace)
        if len(paces) == 106:
            raise KeyboardInterrupt
        usual(self, pace)

    monkeypatch.setattr(tuning.Tuning, "_set_pace", set_pace)
    expected, usual = model.fit(x, y).predict_proba(x), list(paces)
    paces[:] = [None] * 100
    monkeypatch.setattr(tuning, "_SECONDS_BETWEEN_SAVES", -1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y)
    assert len(list(scratch_folder().iterdir())) == 2  # The weights, and the lower blocks' output.
    (abandoned := scratch_folder() / "abandoned").touch()
    os.utime(abandoned, (0, 0))
    np.testing.assert_array_equal(model.fit(x, y).predict_proba(x), expected)
    assert "Going on from where" in capsys.readouterr().err
    assert paces[106:] == usual[5:]
    assert not list(scratch_folder().iterdir())


def test_a_time_limit_ends_the_tuning_or_leaves_it_out():
    model = best(encoder=tiny.IMAGE, epochs=3000, time_limit=0.01).fit(*pictures(60))
    assert model.score(*pictures(20, 1)) > 0.7
    with pytest.warns(UserWarning, match="no time for the encoder"):
        model = best(time_limit=0.001).fit(*texts(400))
    assert not record_of(model).encoder.pretrained
    assert model.predict(["brass"]).shape == (1, 2)


def test_rows_that_there_was_no_time_to_encode_still_count(monkeypatch):
    run, late = tuning.Tuning.run, []
    monkeypatch.setattr(tuning.Tuning, "run", lambda *a: run(*a) or late.append(True))
    monkeypatch.setattr(Task, "is_late", property(lambda _: bool(late)))
    fitted = record_of(best(epochs=1).fit(*texts(2000)))
    assert fitted.statistics.counts.sum() == pytest.approx(2000, rel=0.01)
    assert np.linalg.norm(fitted.statistics.means, axis=1).min() > 0.1


def test_a_text_that_no_training_row_has_is_not_tuned_on():
    x, y = blobs(LEAVES)
    frame = pd.DataFrame({"size": x[:, 0], "note": ["some words"] + [None] * 47})
    model = best(epochs=2, column_kinds={"note": "text"}).fit(frame, y, [0] + [1] * 47)
    assert "encoder" not in model.members_
    assert model.predict(frame).shape == (48, 2)


def test_the_share_of_usual_pictures_that_are_unfamiliar_is_the_one_asked_for():
    model = best(encoder=tiny.IMAGE).fit(*pictures(400))
    assert 0.05 < np.mean(model.predict(pictures(400, 9)[0], unfamiliar=0.2)[:, 0] == "") < 0.35
    assert len(list(scratch_folder().parent.glob("embeddings*/*"))) == 1  # The frozen vectors.


def test_moving_a_node_of_a_graph_leaves_the_others_alone():
    x, y = pictures(60)
    model = best(MultiLabelClassifier, encoder=tiny.IMAGE, epochs=2).fit(x, [[leaf] for leaf in y])

    def of_doors():
        return model.predict_proba(x)[:, record_of(model).model.outputs.nodes.index(LEAVES[2])]

    before = of_doors()
    model.update(renamed={("bike", "bell"): ("boat", "gong")})
    np.testing.assert_allclose(of_doors(), before, atol=0.03)


def test_pictures_texts_and_numbers_with_gaps_and_validation_rows(tmp_path):
    def table(rows, seed):
        x, y = pictures(rows, seed)
        words = [f"{WORDS[i % 4][0]} {seed}{i}" if i % 5 else None for i in range(rows)]
        photos = pd.Series([None if i % 7 == 3 else own for i, own in enumerate(x)], dtype=object)
        frame = {"photo": photos, "name": words, "note": words[::-1], "size": np.arange(rows) % 3}
        return pd.DataFrame(frame), y

    kinds = {"photo": "image", "name": "text", "note": "text"}
    model = best(encoder=[tiny.TEXT, tiny.IMAGE], epochs=3, column_kinds=kinds, baseline=True)
    model.fit(*table(80, 0), validation=table(40, 1)).save(tmp_path / "model")
    model, (x, y) = LexClassifier.load(tmp_path / "model"), table(40, 2)
    assert [part.columns for part in record_of(model).encoder.own] == [["photo"], ["name", "note"]]
    assert model.score(x, y) > 0.9
    assert {"photo", "name", "note"} <= set(model.explain(x[:3])["column"])
    with pytest.raises(ValueError, match="were in the training data"):
        model.calibrate(*table(80, 0))


def test_several_labels_a_row():
    def pairs(rows, seed):
        (first, of_first), (second, of_second) = texts(rows, seed), texts(rows, seed + 9)
        x = [f"{a[:22]} {b}" for a, b in zip(first, second, strict=True)]
        return x, [list({*own}) for own in zip(of_first, of_second, strict=True)]

    model = best(MultiLabelClassifier).fit(*pairs(400, 0))
    assert "encoder" in model.members_
    x, y = pairs(100, 1)
    assert model.score(x, y) > 0.95
    truths = record_of(model).target.hierarchy.encode(y) > 0
    assert np.mean((heads_alone(model, x) > 0.5) == truths) > 0.7
    assert model.update(*pairs(40, 2)).score(x, y) > 0.95


def test_check_finds_a_wrong_label():
    x, y = pictures(48)
    y[5] = LEAVES[3]
    for picture in x:  # Or the tiny encoder would take a class's pictures for copies.
        picture[:2] = np.random.default_rng(picture.sum()).integers(255, size=3)
    assert best(encoder=tiny.IMAGE, epochs=2).check(x, y).suspects["row"].tolist() == [5]


def test_few_rows_are_all_held_out_in_turn_and_all_learnt():
    rng = np.random.default_rng(0)
    x = ["".join(rng.choice(list("abcdefgh"), 12)) for _ in range(60)]
    y = [(f"{i % 3}", f"{i % 12}") for i in range(60)]
    model = best(column_kinds={0: "text"}, baseline=True).fit(x, y)
    assert model.members_ == {"centres": 1}
    assert sorted(record_of(model).held_out.rows) == list(range(60))
    # The labels are noise, which only a model that had seen the row would get right.
    assert model.held_out_["accuracy"][-1] < 0.3 < 0.7 < model.score(x, y)


def test_the_encoder_and_the_length_follow_the_rows_and_the_device(monkeypatch):
    small, large = default_encoder.ENGLISH[0], default_encoder.LARGE_ENGLISH[0]
    for name in small, large:
        tiny.pose_as(name, tiny.TEXT)
    monkeypatch.setattr(default_encoder, "_words", lambda text: [])
    monkeypatch.setattr(own_embeddings, "_LENGTHS", (40, 16))

    def chosen(rows, to_tune):
        x, options = pd.DataFrame({"a": ["word " * 30] * rows}), own_embeddings.EncoderOptions()
        part = own_embeddings.OwnEmbeddings.of_texts(x, ["a"], options, to_tune=to_tune)
        return part.identity["name"], part.encoder().architecture.processor.length

    assert chosen(100, to_tune=False) == (large, 40)
    assert chosen(100, to_tune=True) == chosen(2000, to_tune=False) == (small, 40)
    assert chosen(20_000, to_tune=True) == (small, 16)
    monkeypatch.setattr(own_embeddings, "has_accelerator", lambda: True)
    assert chosen(20_000, to_tune=True) == (large, 40)


@pytest.mark.parametrize("name", ["mpnet", "resnet"])
def test_bfloat16_learns_the_same(name, monkeypatch):
    x, y = texts(60) if name == "mpnet" else pictures(60)
    model = best(encoder=tiny.RECORDED / name, epochs=2, protect="logits")
    exact = heads_alone(model.fit(x, y), x)
    monkeypatch.setattr(tuning, "_dtype", lambda: jnp.bfloat16)
    assert 0 < np.abs(heads_alone(model.fit(x, y), x) - exact).mean() < 0.02


def test_two_devices_learn_what_one_does():
    program = """
import json, sys, jax
jax.config.update("jax_num_cpu_devices", 2)
from tests.estimator.test_best import best, pictures, tiny
x, y = pictures(60)
print(json.dumps(best(encoder=tiny.IMAGE, epochs=3).fit(x, y).predict_proba(x).tolist()))
"""
    found = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[2])
    x, y = pictures(60)
    expected = best(encoder=tiny.IMAGE, epochs=3).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(json.loads(found), expected, atol=5e-3)


def test_a_table_gets_more_seeds():
    x, y = blobs(LEAVES, each=20)
    fast, thorough = (
        record_of(LexClassifier(quality=quality, epochs=3, random_state=0).fit(x, y)).model
        for quality in ("fast", "best")
    )
    assert len(thorough.members) == 3 * len(fast.members)
    tables = [member.weights.params["hidden"]["kernel"] for member in thorough.members]
    assert not any(np.allclose(*pair) for pair in itertools.combinations(tables, 2))
