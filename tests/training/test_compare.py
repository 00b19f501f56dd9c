import functools
import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx
from matplotlib import pyplot
from scipy import stats

import lexjax
from lexjax.training import (
    Comparison,
    Method,
    Model,
    _compare,
    bcnn_weights,
    command_line,
    compare,
    fit,
    source,
    training_rows,
)
from lexjax.training._methods import Problem
from tests.training.networks import TAX, Killed, X, Y, linear_model, train
from tests.training.workers import jitter

OPTIMIZER = optax.adam(0.05, eps=1e-3)


def make_trunk(rngs):
    layers = nnx.Linear(4, 16, rngs=rngs), nnx.Dropout(0.2, rngs=rngs), nnx.relu
    return nnx.Sequential(*layers, nnx.Linear(16, 8, rngs=rngs))


def run(methods, trunk=make_trunk, data=(X - 5, Y), test=(X - 5, Y), **options):
    defaults = {"seeds": 2, "epochs": 3, "batch_size": 16, "optimizer": OPTIMIZER}
    options = defaults | options
    return compare(trunk, data, test, TAX, methods=methods, progress=False, **options)


def smoothed(logits, y, weights):
    return lexjax.level_losses(logits, y, TAX, weights=weights, smoothing=0.1)


def test_the_seeds_share_one_trace_and_each_equals_a_run_of_fit():
    models, traces = [], []

    def augment(key, x):
        traces.append(1)
        return jitter(key, x)

    def on_run(model, record):
        models.append(model)
        return {"traces": len(traces)}

    results = run([smoothed], augment=augment, on_run=on_run)
    assert results.scores()["traces"].tolist() == [2, 2]  # One counts the losses.

    rngs = nnx.Rngs(1)
    plain = {"activation": nnx.relu, "protect": None, "advantage": False}
    network = nnx.Sequential(make_trunk(rngs), lexjax.nnx.LexHeads(8, TAX, rngs=rngs, **plain))
    options = {"epochs": 3, "batch_size": 16, "seed": 1, "losses_fn": smoothed, "augment": jitter}
    model, _ = fit(Model.from_nnx(network), OPTIMIZER, X - 5, Y, TAX, progress=False, **options)
    logits = model(X - 5)
    np.testing.assert_allclose(models[1](X - 5)[1], logits[1], atol=1e-4)
    assert not np.allclose(models[0](X - 5)[1], logits[1], atol=1e-2)
    accuracy = [np.mean(level.argmax(axis=1) == Y[:, i]) for i, level in enumerate(logits)]
    assert results.runs[1]["argmax"]["accuracy"] == accuracy


def test_a_head_that_no_loss_trains_is_read_from_the_leaves_sums():
    def backwards(rngs):  # Its coarse logits are always wrong.
        def apply(params, state, x, *, train, key):
            return (-x[:, ::2] - x[:, 1::2], params * x), state

        return Model(apply, jnp.float32(5))

    def leaves(logits, y, weights):
        return lexjax.soft_label_loss(logits[-1], y, TAX, beta=10.0, weights=weights)

    def weighted(logits, y, weights, step):
        return jnp.array([0, 1]) * lexjax.level_losses(logits, y, TAX, weights=weights)

    def late(logits, y, weights, step):
        return jnp.array([step > 2, 1]) * lexjax.level_losses(logits, y, TAX, weights=weights)

    methods = [
        Method(str(loss), network=backwards, losses_fn=loss)
        for loss in (None, leaves, weighted, late)
    ]
    scores = run(methods, seeds=1, epochs=1).scores(reading="argmax")
    assert scores["accuracy_1"].tolist() == scores["full_path_accuracy"].tolist() == [0, 1, 1, 0]


def test_own_scores_cover_the_runs_of_an_earlier_call(tmp_path):
    def on_run(model, record):
        right = [(level.argmax(1) == Y[:, i]).mean() for i, level in enumerate(model(X - 5))]
        return {"right": right, "named": {"last": right[1:]}}

    run(["per_level"], seeds=1, folder=tmp_path)
    scores = run(["per_level"], folder=tmp_path, on_run=on_run).scores(reading="argmax")
    own = scores[["right_1", "right_2", "named_last_1"]]
    np.testing.assert_allclose(own, scores[["accuracy_1", "accuracy_2", "accuracy_2"]])


def test_finished_runs_and_checkpoints_survive_an_interruption(tmp_path, monkeypatch):
    def method(scale=1.0):
        def losses(logits, y, weights):
            return scale * lexjax.level_losses(logits, y, TAX, weights=weights)

        return [Method("own", network=lambda rngs: linear_model(), losses_fn=losses)]

    def go(methods, kill=None, **options):
        def watched(self, start, rows, seed, place):
            trained.append(seed)
            result = usual(self, start, rows, seed, place)
            if seed == kill:
                raise Killed
            return result

        trained = []
        monkeypatch.setattr(_compare._Trainer, "train", watched)
        return trained, run(methods, epochs=1, batch_size=25, folder=tmp_path, **options).runs

    usual = _compare._Trainer.train

    def save(self, now):  # As if a minute had passed once, in the middle of the second run.
        if now.state["step"] == 1 and list(tmp_path.glob("*.json")):
            _compare.Checkpoints.save(self, now._replace(seconds=1e6))

    monkeypatch.setattr(_compare, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(_compare._OccasionalCheckpoints, "save", save)
    with pytest.raises(Killed):
        go(method(), kill=1)
    trained, runs = go(method())
    assert trained == [1]
    assert runs[1]["seconds"] > 1e6  # It went on from the checkpoint.
    assert go(method()) == ([], runs)
    assert (
        sorted(path.suffix for path in tmp_path.iterdir()) == [".json"] * 2 + [".safetensors"] * 2
    )
    _, unbroken = train(linear_model(), x=X - 5, epochs=1, batch_size=25, seed=1)
    assert runs[1]["history"][0]["losses"] == pytest.approx(unbroken[0]["losses"])

    # An edited loss, or other data, must not get the old results.
    monkeypatch.setattr(_compare._OccasionalCheckpoints, "save", lambda *_: None)
    assert go(method(0.5), seeds=1)[0] == go(method(), seeds=1, data=(X - 4, Y))[0] == [0]
    many = np.tile(X - 5, (6, 1)), np.tile(Y, (6, 1))
    for many[0][1, 0] in 0, 1:
        assert go(method(), seeds=1, test=many)[0] == [0]


@pytest.fixture(scope="module")
def problem():
    return Problem(make_trunk, jax.nn.relu, TAX, training_rows(X, Y, TAX, None), steps=40)


def test_the_named_losses_are_the_published_ones(problem):
    logits, rows = (jnp.array([[0.0, 1]]), jnp.log(jnp.array([[0.1, 0.3, 0.4, 0.2]]))), np.ones(1)
    y, targets = TAX.encode(TAX.leaves[:1]), np.exp([0, -5, -10, -10])
    expected = {
        "flat": -np.log(0.1),
        "hxe": -np.exp(-0.5) * np.log(0.4) - np.exp(-1) * np.log(0.25),
        "soft_labels": -targets @ np.log([0.1, 0.3, 0.4, 0.2]) / targets.sum(),
    }
    for name, loss in expected.items():
        assert problem.method(name).losses_fn(logits, y, rows) == pytest.approx(loss, rel=1e-5)
    for step, weights in {9: [0.98, 0.02], 10: [0.3, 0.7], 20: [0, 1]}.items():
        found = problem.method("bcnn").losses_fn(logits, y, rows, step)
        np.testing.assert_allclose(found, weights * np.log([1 + np.e, 10]), rtol=1e-5)


def test_a_bcnns_coarse_branch_leaves_the_trunk_early(problem):
    model = problem.untrained(problem.method("bcnn"), 0)
    trunk = make_trunk(nnx.Rngs(0)).layers
    hidden = np.maximum(X @ np.asarray(trunk[0].kernel[...]), 0)
    features = hidden, np.maximum(hidden @ np.asarray(trunk[3].kernel[...]), 0)
    for level, logits in enumerate(model(X)):
        kernel = np.asarray(model.params["branches"][level]["layers"][1]["kernel"][...])
        np.testing.assert_allclose(logits, features[level] @ kernel, atol=1e-4)


def test_a_linen_trunk_learns_its_mode_and_has_no_place_for_early_branches():
    class Trunk(linen.Module):
        @linen.compact
        def __call__(self, x, train=False):
            return linen.Dense(8)(x) * (jnp.nan if train else 1)

    def trunk(rngs):
        return Model.from_linen(Trunk(), Trunk().init(rngs(), X))

    with (
        pytest.warns(UserWarning, match="all its branches leave at the end"),
        pytest.raises(FloatingPointError, match="the method 'bcnn', with seed 0"),
    ):
        run(["bcnn"], trunk)


def test_bcnns_weights_are_zhu_and_bains():
    found = [bcnn_weights([2, 4, 5])(step) for step in (1, 2, 4, 5)]
    expected = [[0.98, 0.01, 0.01], [0.1, 0.8, 0.1], [0.1, 0.2, 0.7], [0, 0, 1]]
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    for depth in 1, 5:
        at_step = bcnn_weights(range(1, depth + 1))
        weights = np.array([at_step(step) for step in range(depth)])
        assert weights.sum(axis=1) == pytest.approx(1)
        assert weights.argmax(axis=1).tolist() == list(range(depth))
    with pytest.raises(ValueError, match="in order"):
        bcnn_weights([3, 2])


def test_a_decorator_may_supply_a_losses_further_arguments():
    @functools.wraps(lexjax.level_losses)
    def losses(logits, y, weights):
        return lexjax.level_losses(logits, y, TAX, weights=weights)

    (_, ours), (_, usual) = train(linear_model(), losses_fn=losses), train(linear_model())
    assert ours[-1]["losses"] == usual[-1]["losses"]


def test_a_loss_of_fit_is_given_the_step():
    _, history = train(linear_model(), batch_size=25, losses_fn=lambda *_, step: [1.0 * step])
    assert [record["losses"] for record in history] == [[0.5], [2.5], [4.5]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["hex"]}, "must be 'lex', .* or 'soft_labels'; got 'hex'"),
        ({"methods": "lex"}, "must be a list"),
        ({"methods": [smoothed, smoothed]}, "2 of the methods are called 'smoothed'"),
        ({"data": X}, r"`train` must be \(x, y\) or"),
        ({"trunk": lambda rngs: linen.Dense(8)}, "Model.from_linen"),
        ({"trunk": lambda rngs: linear_model()}, "Leave the heads out"),
        ({"seeds": 0}, "seeds"),
        ({"test": (X[:, :3], Y)}, "on the `test` rows"),
        ({"test": (np.where(np.arange(50)[:, None] == 7, np.nan, X), Y)}, "Row 7 of `test`"),
        ({"methods": [lambda logits, y: 0]}, r"must take \(logits, y, weights\)"),
        ({"methods": [lambda logits, y, weights: logits[0][:, 0]]}, "weighted mean over the rows"),
        ({"on_run": lambda *_: {"accuracy": [0.5]}}, "'accuracy_1', which would hide"),
        ({"on_run": lambda *_: 0.5}, "or a dict"),
        ({"test": (X, Y[:9])}, "in `test`"),
        ({"on_run": lambda *_: {"verdict": "good"}}, "only numbers"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(**{"methods": ["flat"], **options})


def test_a_method_refuses_options_that_it_would_ignore():
    with pytest.raises(ValueError, match="would ignore"):
        Method("deep", heads=nnx.Sequential, protect="logits")


BASE = np.array([0.70, 0.80, 0.90, 0.75, 0.85])
SHARES = {
    "base": BASE,
    "50% sure": BASE - [0.010, 0.011, 0.009, 0.012, 0.008],
    "un_sure": BASE + np.array([0.02, -0.01, 0.01, 0, 0.03]),
}
RESULTS = Comparison(
    [
        {
            "method": name,
            "seed": seed,
            "seconds": 1.0,
            "own": {},
            "decoded": {"accuracy": [share], "mistake_severity": None, "haurc": 0.5}
            | {"risks": [share] * 101},
        }
        for name, shares in SHARES.items()
        for seed, share in enumerate(shares.tolist())
    ]
)


def test_the_tables_intervals_are_those_of_the_paired_t_test():
    lines = [" ".join(line.split()) for line in RESULTS.table().splitlines()]
    assert lines[:2] == [
        "decoded, 5 seeds level 1 severity hAURC",
        "base 80.00 ± 9.82 n/a 50.00 ± 0.00",
    ]
    for line, name in zip(lines[4:], list(SHARES)[1:], strict=True):
        test = stats.ttest_rel(100 * SHARES[name], 100 * BASE)
        low, high = test.confidence_interval()
        cell = f"{(low + high) / 2:+.2f} ± {(high - low) / 2:.2f}" + "*" * int(test.pvalue < 0.05)
        assert line.startswith(f"{name} − base {cell} ".replace("-", "−"))
    latex = RESULTS.table(metrics=["accuracy_1"], against="50% sure", latex=True)
    assert r"base $-$ 50\% sure & $+$1.00 $\pm$ 0.20* \\" in latex
    assert r"un\_sure" in latex
    assert latex.isascii()


def test_latex_prints_any_usual_name():
    names = {"[ours]": "{[}ours]", "*λ<1": r"{*}$\lambda$$<$1"}
    latex = Comparison([RESULTS.runs[0] | {"method": name} for name in names]).table(latex=True)
    assert [line.split(" & ")[0] for line in latex.splitlines()[4:6]] == list(names.values())


def test_the_plots_show_each_methods_figures():
    pyplot.switch_backend("agg")
    (panel,) = RESULTS.plot(metrics=["accuracy_1"]).axes
    assert [label.get_text() for label in panel.get_yticklabels()] == list(SHARES)[1:]
    assert [bar.lines[0].get_xdata()[0] for bar in panel.containers] == pytest.approx([-1, 1])
    lines = RESULTS.plot_risk_coverage().lines
    assert [line.get_ydata()[0] for line in lines] == pytest.approx([0.8, 0.79, 0.81])
    pyplot.close("all")


def test_a_record_names_the_commit_and_marks_changed_code(tmp_path):
    def git(*arguments):
        person = "-c", "user.name=A", "-c", "user.email=a@example.org"
        return subprocess.check_output(["git", *person, *arguments], cwd=tmp_path, text=True)

    script, unknown = tmp_path / "train.py", {"commit": None, "code_changed": None}
    script.write_text("rate = 1")
    assert source(script) == unknown
    (tmp_path / ".gitignore").write_text("installed.py")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    (tmp_path / "results.json").write_text(json.dumps({}))
    assert source(script) == {"commit": git("rev-parse", "HEAD").strip(), "code_changed": False}
    assert source(tmp_path / "installed.py") == unknown
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "new.py").touch()
    assert source(script)["code_changed"]


def test_a_recorded_command_names_no_folder_of_the_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = "--data-dir=/home/me/cifar", "--out", str(tmp_path / "runs" / "a b")
    monkeypatch.setattr(sys, "orig_argv", ["/usr/bin/python3", "-m", "own", *paths])
    assert command_line() == "python -m own --data-dir=.../cifar --out 'runs/a b'"
