import json

import pandas as pd
import pytest

from experiments import peers
from tests.estimator.shop import catalogue


@pytest.fixture
def folder(tmp_path):
    for name, seed in (("train", 0), ("test", 1)):
        x, y = catalogue(120, seed)
        rows = pd.DataFrame(y, columns=["domain", "intent"]).assign(text=x["title"])
        rows.loc[:11, "intent"] = rows["intent"][:12] + ("?" if name == "test" else "")
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path


@pytest.mark.filterwarnings("ignore:.*leave the taxonomy")
def test_each_model_is_scored_on_the_same_rows(few_epochs, folder, monkeypatch, capsys):
    # A process for each would only import JAX four times.
    monkeypatch.setattr(peers, "in_fresh_process", lambda *job: peers.measure(*job))
    monkeypatch.setattr(peers, "SPLITS", 10)
    peers.main(["--clinc150", str(folder), "--seeds", "1", "--out", str(folder)])
    runs = json.loads((folder / "metrics.json").read_text())["runs"]
    jobs = [("lexjax", 12), ("lexjax", 120), ("hiclass", 120), ("flat SVM", 120)]
    assert [(run["model"], run["rows"]) for run in runs] == jobs
    for run in runs[1:]:  # A tenth of the test labels cannot be guessed.
        assert run["accuracy"] == pytest.approx([1, 0.9])
    assert runs[1]["error_calibrated"] < 0.07 < runs[1]["error_as_fitted"]
    assert capsys.readouterr().out.count("100.00 / 90.00") >= 3


def test_a_fresh_process_returns_the_record(folder):
    assert peers.in_fresh_process("flat SVM", "clinc150", folder, 0, 1)["peak_mebibytes"] > 50
