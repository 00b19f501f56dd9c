import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from experiments import priority
from experiments._priority import conflict_cases, conflict_results, conflicts
from experiments._runs.ablation_tasks import Rows
from tests.trees import even_tree, random_labels

ROOT = Path(__file__).parents[2]


def test_the_sweep_is_read_between_its_points_and_never_beyond_them():
    points = [[1, 4], [2, 3.9], [3, 2]]
    best = [conflict_results.best_within(points, [target]) for target in (0.9, 2, 9)]
    np.testing.assert_allclose(best, [np.nan, 3, 2])


def test_bloop_projects_against_the_running_mean_and_not_the_batch():
    rule, mean = conflict_cases.bloop(jnp.array([1, 2.0])), jnp.array([1e6, 0])
    direction, _ = rule.step(lambda w: jnp.array([w[1], 3 * w[0] + 4 * w[1]]), jnp.zeros(2), mean)
    np.testing.assert_allclose(direction, [0, 1 + 2 * 4], atol=1e-4)


def test_the_command_trains_what_its_record_lacks(tmp_path, monkeypatch, capsys):
    rng, tax = np.random.default_rng(0), even_tree(2, 2)
    y = random_labels(rng, tax, 50)
    rows = Rows(tax, np.float32(rng.normal(size=(50, 80)) + y[:, :1]), y)
    monkeypatch.setattr("experiments._runs.ablation_tasks.Task.split", lambda *_: (rows, None))
    monkeypatch.setitem(conflicts.TASKS["imageclef"].__dict__, "load", lambda _: rows)
    monkeypatch.setattr(conflicts, "_costs", lambda *_: pytest.fail("They are in the record."))
    record = json.loads((ROOT / "results/priority/conflicts-sparsity.json").read_bytes())
    del record["runs"]["eta"]
    data = conflicts.fingerprint(conflicts.training_rows(rows.x, y, tax, None))
    record["settings"] = {"steps": 30, "seeds": 2, "data": data}
    (file := tmp_path / "conflicts-sparsity.json").write_text(json.dumps(record))

    flags = ["conflicts", "--cases", "sparsity", "--steps", "30", "--out", str(tmp_path)]
    priority.main([*flags, "--seeds", "2"])
    plain, *scaled = np.array(json.loads(file.read_bytes())["runs"]["eta"]["losses"][:3])
    assert plain[:, 0].max() < np.log(2) / 2
    np.testing.assert_allclose(scaled, [plain] * 2, rtol=0.02)
    assert f"| 0.15 | {plain[:, 0].mean():.3f} ± " in capsys.readouterr().out
    assert (tmp_path / "conflicts.png").exists()
    with pytest.raises(ValueError, match="other data, --steps or --seeds"):
        priority.main(flags)


def test_the_docs_hold_the_tables_of_the_kept_results():
    files = (ROOT / f"results/priority/conflicts-{name}.json" for name in conflict_cases.CASES)
    tables = conflict_results.sections([json.loads(file.read_bytes()) for file in files])
    page = (ROOT / "docs/priority.md").read_text("utf-8")
    assert [name for name in tables if f"<!-- {name} -->\n\n{tables[name]}\n" not in page] == []
