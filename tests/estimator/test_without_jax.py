"""A fitted model answers in NumPy, as it would in JAX."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import sparse

import lexjax
from lexjax._answers import chosen_paths
from lexjax._estimator import Answers
from lexjax._features import Features
from lexjax._models import Network
from lexjax._models.layers import make_params
from lexjax._models.traced import logits_of
from tests.trees import UNEVEN_TREES, even_tree

HERE = Path(__file__).parent
MODEL, ROWS = (str(HERE / "format-1" / f"command.{end}") for end in ("safetensors", "csv"))
TREES = [*UNEVEN_TREES, even_tree(3), even_tree(4, 5, 4)]
LOADED = f"""
import pickle, sys
import pandas as pd
import lexjax
model = lexjax.LexClassifier.load({MODEL!r})
x = pd.DataFrame({{"weight": [2.0, 20.0] * 10, "colour": ["red", "blue"] * 10}})
"""


def run(program, folder):
    check = "\nassert not {'jax', 'flax', 'optax'} & set(sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(HERE.parents[1])}
    subprocess.run(
        [sys.executable, "-c", program + check],
        cwd=folder,
        env=environment,
        check=True,
        timeout=300,
    )


@pytest.mark.parametrize("tax", TREES)
@pytest.mark.parametrize(("dense", "columns", "room"), [(3, 20, 0), (0, 20, 10**6), (3, 0, 0)])
def test_the_network_gives_the_logits_that_it_was_trained_on(
    tax, dense, columns, room, monkeypatch
):
    monkeypatch.setattr("lexjax._models.network._DENSE_CELLS", room)
    rng = np.random.default_rng(0)
    params = make_params(
        lambda _, shape: rng.normal(size=shape).astype("f4"), dense, columns, 8, tax
    )
    x = rng.normal(size=(9, dense)).astype("f4")
    entries = sparse.csr_matrix(rng.poisson(0.3, (9, columns)).astype("f4"))
    expected = jax.jit(logits_of)(params, x, entries @ params["table"], tax)[-1]
    direct = rng.poisson(0.3, (columns, sum(tax.sizes))).astype("f4")
    on_path = tax.encode(tax.leaves) + np.cumsum([0, *tax.sizes[:-1]])
    expected += (entries @ direct)[:, on_path].sum(axis=2)
    backward = np.arange(columns, dtype=np.int32)[::-1]
    params["table"] = params["table"][backward]
    network = Network(params, backward, sparse.csr_matrix(direct), tax, [], None, [])
    features = Features(x, entries, *np.zeros((3, 9), bool))
    for rows in slice(None), slice(4, 5):
        found = network.logits(features.take(rows))
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected[rows], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("tax", TREES)
@pytest.mark.parametrize("top", [1, 3, 100])
def test_answers_are_those_of_predict_and_top_paths_even_in_ties(tax, top):
    leaves = len(tax.leaves)
    p = np.random.default_rng(0).multinomial(16, np.ones(leaves) / leaves, 50).astype("f4") / 16
    answers = Answers.of(p, tax, top)
    paths, chances = lexjax.top_paths(p, tax, k=top)
    np.testing.assert_array_equal(answers.guess(0.4), lexjax.predict(p, tax, threshold=0.4))
    np.testing.assert_array_equal(answers.confidence, chosen_paths(p, tax, "lexicographic")[1])
    np.testing.assert_array_equal(answers.top, paths[..., -1])
    np.testing.assert_array_equal(answers.chances, chances)


def test_a_fitted_estimator_loads_no_jax(tmp_path):
    program = f"""
model = pickle.loads(pickle.dumps(model))
y = model.predict(x)
model.calibrate(x, y).predict(x, max_error=0.2), model.predict_proba(x), model.score(x, y)
model.save("again.safetensors")
pickle.load(open({str(HERE / "released" / "table.pickle")!r}, "rb"))
"""
    run(LOADED + program, tmp_path)


def test_the_commands_on_a_fitted_model_load_only_what_they_use(tmp_path):
    program = f"""
import sys
from lexjax._cli.main import main
files = [{MODEL!r}, {ROWS!r}]
assert main(["predict", *files, "--top", "2"]) == 0
assert main(["evaluate", *files]) == 0
assert not {{"sklearn", "matplotlib", "jinja2"}} & set(sys.modules)
assert main(["evaluate", *files, "--report", "report.html"]) == 0
assert main(["calibrate", *files, "-o", "calibrated.safetensors"]) == 0
"""
    run(program, tmp_path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_predicts_as_its_parent_did(tmp_path):
    program = """
import multiprocessing
def answer(rows):
    return model.predict(rows).tolist()
expected = answer(x)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(answer, [x, x]) == [expected, expected]
"""
    run(LOADED + program, tmp_path)
