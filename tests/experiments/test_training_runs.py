import csv
import json
import shutil

import jax
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import lexjax
from experiments import cifar10, digits
from experiments._command import run_command
from experiments._networks import Network
from tests.experiments.cifar_files import write_archive


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("digits")
    digits.main(["--epochs", "3", "--audit", "--out", str(out)])
    return out


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "out")


def test_digits_learns_and_records_its_run(first_run):
    metrics = metrics_in(first_run)
    assert (metrics["dataset"], metrics["model"], metrics["parameters"]) == (
        "digits",
        "mlp",
        52_499,
    )
    assert min(metrics["argmax"]["accuracy"] + metrics["decoded"]["accuracy"]) > 0.9
    assert metrics["decoded"]["coherency"] == {"1v2": 1, "2v3": 1, "1v3": 1}
    assert metrics["verify"]["ok"]
    assert [record["audit"]["rows"] for record in metrics["history"]] == [64] * 3
    for name in ("loss", "accuracy", "audit"):
        assert np.asarray(Image.open(first_run / f"{name}.png")).std() > 0


def test_a_resumed_run_equals_an_unbroken_one_and_a_new_run_keeps_the_old(first_run, out):
    digits.main(["--epochs", "1", "--out", str(out)])
    digits.main(["--epochs", "3", "--out", str(out), "--resume"])
    assert metrics_in(out / "earlier-1") == metrics_in(first_run)
    resumed, unbroken = ([r["losses"] for r in metrics_in(f)["history"]] for f in (out, first_run))
    assert resumed == unbroken


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seed", "1"], "seed was 0 and is now 1"),
        (["--protect", "loss"], "protect was 'logits' and is now 'loss'"),
        (["--epochs", "2"], "already begun epoch 3"),
    ],
)
def test_resuming_with_other_settings_changes_nothing(out, capsys, flags, message):
    before = files_in(out)
    with pytest.raises(SystemExit, match="2"):
        run_command(lambda: digits.main(["--out", str(out), "--resume", *flags]))
    assert message in capsys.readouterr().err
    assert files_in(out) == before


def test_missing_data_leaves_earlier_results(out, tmp_path):
    before = files_in(out)
    with pytest.raises(SystemExit, match="2"):
        run_command(lambda: cifar10.main(["--data-dir", str(tmp_path / "no"), "--out", str(out)]))
    assert files_in(out) == before


def test_cifar10_prints_the_papers_row_beside_its_own(tmp_path, capsys):
    flags = ["--epochs", "1", "--train-size", "4", "--gradient", "lexicographic"]
    cifar10.main(["--data-dir", str(write_archive(tmp_path)), "--out", str(tmp_path), *flags])
    table = capsys.readouterr().out
    assert "97.20 / 87.67 / 83.43" in table
    assert "2,200,019 parameters, 4 training and 4 test rows" in table
    assert metrics_in(tmp_path)["settings"]["gradient"] == "lexicographic"


@pytest.mark.parametrize(("model", "count"), [("small", 2_200_019), ("large", 5_746_131)])
def test_the_networks_have_the_papers_parameter_counts(model, count):
    def build():
        trunk = cifar10.RECIPES[model].trunk((32, 32, 3), rngs=nnx.Rngs(0))
        return Network(trunk, lexjax.Taxonomy.from_paths(cifar10.PATHS), rngs=nnx.Rngs(0))

    params = nnx.state(nnx.eval_shape(build), nnx.Param)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == count


def test_the_rate_drops_on_the_first_step_of_epoch_9():
    schedule = cifar10.RECIPES["small"].schedule(50_000)
    rates = [schedule(step) for step in (0, 8 * 391 - 1, 8 * 391, 20 * 391)]
    np.testing.assert_allclose(rates, [3e-3, 3e-3, 5e-4, 5e-4])


def test_the_tree_is_the_published_one(public_data):
    _, *rows = csv.reader((public_data / "trees" / "cifar10.csv").read_text().splitlines())
    assert [tuple(row[1:]) for row in rows] == list(cifar10.PATHS)
