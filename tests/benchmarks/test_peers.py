import contextlib
import json
import os
import runpy
import sys
from collections import Counter
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest

from benchmarks.peers import __main__ as peers
from benchmarks.peers import jobs, process, worker
from benchmarks.peers.data import cut, generate, load
from benchmarks.peers.models import MODELS, PEERS, Job, SetAnswers, implementation
from benchmarks.peers.process import Limits
from benchmarks.peers.report import report

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="measures with getrusage")

PATHS = {"bell": "bike > bell", "tyre": "bike > tyre", "door": "car > door", "boat": "boat"}


@pytest.fixture
def data(tmp_path):
    """Texts that name their leaves, one of which is shallow."""
    for name in ("clinc150", "wordnet"):
        (tmp_path / name).mkdir()
        for part, rows in (("train", range(50)), ("test", range(50, 70))):
            pairs = [(f"a {word} for {n}", PATHS[word]) for word in PATHS for n in rows]
            frame = pd.DataFrame(pairs, columns=["gloss", "path"])
            frame.to_csv(tmp_path / name / f"{part}.csv.gz", index=False)
    return tmp_path


@pytest.fixture
def task(data):
    return load("wordnet", data / "wordnet")


def job_of(model, data="wordnet", kind="text"):
    return Job(data, kind, model, 0, 120, jobs.ROOT)


def run_of(data, model, accuracy=0.9, seconds=1.0, seed=0, **others):
    figures = {"accuracy": [0.95, accuracy], "fit_seconds": seconds, "processor_seconds": seconds}
    return {"data": data, "model": model, "seed": seed, "rows": 10, **figures, **others}


def test_a_cut_has_five_rows_of_each_leaf_and_follows_the_seed(task):
    first, again, other = (cut(task, seed) for seed in (0, 0, 1))
    assert list(Counter(map(tuple, first.y)).values()) == [5] * 4
    assert list(first.x["text"]) == list(again.x["text"]) != list(other.x["text"])
    assert len(first.test_y) == 80


def test_accuracy_is_cumulative_and_a_shallow_leaf_counts_at_every_level():
    y = np.array([["a", "x"], ["a", "x"], ["b", ""], ["b", ""]])
    assert worker.accuracy([["a", "x"], ["c", "x"], ["b", ""], ["b", "x"]], y) == [0.75, 0.5]


def test_generated_texts_have_every_leaf_and_a_long_tail_of_words():
    task = generate(1_000, 200, seed=0, test_rows=10)
    assert len(np.unique(task.y, axis=0)) == 200
    counts = np.sort(list(Counter(" ".join(task.x["text"]).split()).values()))
    assert np.median(counts) == 1
    assert counts[-1] > 300


@pytest.mark.parametrize("model", [name for name in PEERS if "sets" in PEERS[name].kinds])
def test_a_peer_learns_several_labels(model, task, tmp_path):
    pytest.importorskip(MODELS[model].package)
    job, module = job_of(model, kind="sets"), implementation(job_of(model))
    y, truth = (np.array([[f"{a}>x;all>{b}"] for a, b in y]) for y in (task.y, task.test_y))
    module.fit(job, task.x, y, tmp_path)
    assert min(worker.set_scores(module.load(job, tmp_path)(task.test_x), truth)["accuracy"]) > 0.95


def test_a_node_that_a_model_lacks_counts_as_missed():
    answers = SetAnswers([("a",), ("a", "b")], np.array([[0.9, 0.1]]), np.array([[True, False]]))
    precision, f1 = worker.set_scores(answers, np.array([["a>c"]]))["accuracy"]
    assert (precision, f1) == pytest.approx([(1 + 2 / 3) / 2, 2 / 3])


@pytest.mark.parametrize("model", [name for name in PEERS if "table" in PEERS[name].kinds])
def test_a_peer_learns_a_table(model, task, tmp_path, monkeypatch):
    pytest.importorskip(MODELS[model].package)
    monkeypatch.chdir(tmp_path)  # CatBoost writes its log here.
    job, module = job_of(model, kind="table"), implementation(job_of(model))
    x, new = (
        pd.DataFrame(
            {
                "word": x["text"].str.split().str[1],
                "first": x["text"].str[2:4].map(lambda s: sum(s.encode())),
            }
        )
        for x in (task.x, task.test_x)
    )
    module.fit(job, x, task.y, tmp_path)
    assert worker.accuracy(module.load(job, tmp_path)(new), task.test_y) == [1, 1]


@pytest.mark.parametrize("model", [name for name in PEERS if "text" in PEERS[name].kinds])
def test_a_peer_learns_a_ragged_tree(model, task, tmp_path, monkeypatch):
    pytest.importorskip(MODELS[model].package)
    job, module = job_of(model), implementation(job_of(model))
    if model == "fasttext":
        monkeypatch.setattr(module, "_UPDATES", 5_000)
    module.fit(job, task.x, task.y, tmp_path)
    answers = module.load(job, tmp_path)(task.test_x["text"].tolist())
    assert worker.accuracy(answers, task.test_y) == [1, 1]


def test_the_threaded_svm_is_linear_svc():
    from sklearn.svm import LinearSVC

    from benchmarks.peers.models.sklearn import _LinearSVM, features

    task = generate(60, 4, seed=0, test_rows=100)
    encoder = features("text", task.x)
    x, new = encoder.fit_transform(task.x), encoder.transform(task.test_x)
    y = np.unique(task.y[:, -1], return_inverse=True)[1]
    with joblib.parallel_config("threading"):  # Processes would take long to start.
        ours = _LinearSVM().fit(x, y).predict(new)
    assert np.mean(ours == LinearSVC().fit(x, y).predict(new)) > 0.98


def in_this_process(command, limits, folder, env):
    """`process.run`, without the time that a new process takes to load its libraries."""
    with contextlib.chdir(folder), mock.patch.object(sys, "argv", command[2:]):
        try:
            runpy.run_module(command[2], run_name="__main__")
        except SystemExit as end:
            assert not end.code  # noqa: PT017
    return process.Usage("", 1, 1, 1)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_lexjax_runs_as_its_commands(task, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "run", in_this_process)
    monkeypatch.setattr(sys, "path", list(sys.path))
    record = jobs.measure(job_of("lexjax", "clinc150"), task, 8, str(tmp_path))
    assert record["accuracy"] == [1, 1]
    for key in ("file_megabytes", "one_row_milliseconds", "rows_per_second"):
        assert record[key] > 0


def test_the_release_runs_from_its_checkout_with_an_empty_cache(task, tmp_path, monkeypatch):
    (tmp_path / "lexjax").mkdir()
    (tmp_path / "lexjax" / "__init__.py").touch()
    (tmp_path / "lexjax" / "__main__.py").write_text(
        "import os\nraise SystemExit(f'warm: {os.path.exists(os.environ[\"LEXJAX_CACHE_DIR\"])}')"
    )
    monkeypatch.setenv("LEXJAX_CACHE_DIR", str(tmp_path))
    job = job_of("release")._replace(checkout=str(tmp_path))
    record = jobs.measure(job, task, 8, str(tmp_path))
    assert (record["stopped"], record["message"]) == ("error", "warm: False")


@pytest.mark.parametrize(
    ("code", "limits", "stopped"),
    [
        ("pass", Limits(60, 1, 2), ""),
        ("import time; time.sleep(60)", Limits(0.1, 1, 2), "time"),
        ("import time; x = b'x' * 2**27; time.sleep(60)", Limits(60, 0.1, 2), "memory"),
    ],
)
def test_a_process_is_held_to_its_limits(code, limits, stopped, tmp_path):
    usage = process.run([sys.executable, "-c", code], limits, tmp_path, os.environ)
    assert usage.stopped == stopped
    assert (usage.peak_mebibytes > 100) == (stopped == "memory")  # Not this process's peak.


def test_only_jobs_that_add_something_are_run(data, monkeypatch):
    done = []

    def measure(job, *_):
        done.append((job.data, job.model))
        is_stopped = job.model == "lexjax" and job.data == "wordnet" and job.time_limit == 120
        stop = {"stopped": "time", "limit": job.time_limit} if is_stopped else {}
        return run_of(job.data, job.model, seconds=50, seed=job.seed, **stop)

    def runs(*flags):
        done.clear()
        paths = ["--data", str(data), "--out", str(data), "--release", jobs.ROOT]
        peers.main([*paths, "--sets", "wordnet,wordnet-5", *flags])
        return list(Counter(done).values())

    monkeypatch.setattr(peers, "measure", measure)
    monkeypatch.setattr(peers, "packages_distributions", dict)  # It reads every package's files.
    monkeypatch.setattr(peers, "rehearse", lambda *_: None)
    assert runs("--models", "lexjax,release,svm") == [1, 1, 1, 3, 1, 3]
    assert runs("--models", "lexjax,release,svm", "--resume") == []
    assert runs("--models", "lexjax", "--resume", "--time-limit", "200") == [3]
    assert runs("--models", "svm") == [1, 3]
    assert len(json.loads((data / "metrics.json").read_text())["runs"]) == 12
    assert (
        "| WordNet | 95.00 / 90.00 | flat SVM | +0.00 / +0.00 |" in (data / "tables.md").read_text()
    )
    assert (data / "peers.png").is_file()


def test_the_summary_gives_leads_and_ratios():
    runs = [
        run_of("hwu64", "lexjax", 0.89, 4),
        run_of("hwu64", "lexjax", 0.91, 6, seed=1),
        run_of("hwu64", "release", seconds=600, stopped="time", limit=600),
        run_of("hwu64", "svm", 0.895, 10),
        run_of("hwu64", "fasttext", 0.8, 1),
        run_of("hwu64", "hiclass", stopped="memory", limit=8),
    ]
    text = report(jobs.means(runs))
    assert "| flat SVM | +0.00 / +0.50 | 5 and 10 |" in text
    assert "| HWU64 | over 120 |" in text
    assert "stopped at 8 GiB" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sets", "onet"], "folder onet"),
        (["--models", "release"], "needs --release"),
        (["--release", "nowhere"], "not a checkout"),
        (["--hwu64", "nowhere", "--models", "svm"], r"train\.csv is missing"),
    ],
)
def test_what_is_missing_shows_before_any_fit(flags, message, data, monkeypatch):
    monkeypatch.setattr(peers, "packages_distributions", dict)
    with pytest.raises((ValueError, OSError), match=message):
        peers.main(["--data", str(data), "--out", str(data), *flags])
