import functools
import json

import pytest

from benchmarks import multilabel as benchmark
from benchmarks.multilabel import random_graph


def test_a_set_is_fitted_once_and_its_table_written(tmp_path, monkeypatch, capsys):
    header = "@relation r\n@attribute x numeric\n@attribute c hierarchical a,a/b,c\n@data\n"
    for part, rows in {"train": 14, "valid": 6, "test": 12}.items():
        lines = [f"{i % 2 + i / rows / 9},{'a/b' if i % 2 else 'a@c'}" for i in range(rows)]
        (tmp_path / f"toy.{part}.arff").write_text(header + "\n".join(lines))
    quick = functools.partial(benchmark.multilabel.MultiLabelClassifier, epochs=1)
    monkeypatch.setattr(benchmark.multilabel, "MultiLabelClassifier", quick)
    monkeypatch.setattr(benchmark, "_in_a_new_process", benchmark.fit_and_score)
    monkeypatch.setattr(benchmark, "_SPLITS", 2)
    flags = ["--data-dir", str(tmp_path), "--out", str(tmp_path), "--seeds", "1", "--update"]
    for _ in range(2):
        benchmark.main(["toy", *flags])
    assert len(json.loads((tmp_path / "multilabel.json").read_text())["runs"]["toy"]) == 1
    assert "| toy | 20 | 3 | 1.0000 |" in (printed := capsys.readouterr().out)
    assert "| toy | 1.0000 | 1.0000 | 1.0000 |" in printed
    with pytest.raises(FileNotFoundError, match="no training and test file of enron"):
        benchmark.main(["enron", *flags])


def test_the_graph_to_time_has_its_nodes_and_levels():
    assert (len(random_graph(900).nodes), random_graph(900).depth) == (900, 12)
