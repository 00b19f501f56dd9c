import json
import shutil
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import optax
import pytest

from lexjax.training._arrays import named_arrays
from lexjax.training._checkpoints import saved_steps
from tests.training.networks import X, linear_model, nnx_model, train

HERE = Path(__file__).parent
KILLED_RUN = """
import os, sys
from tests.training.networks import X, nnx_model, train

class DiesInTheSecondEpoch:
    def __len__(self):
        return len(X)

    def __getitem__(self, rows):
        if os.path.isdir(os.path.join(sys.argv[1], "5")):
            os.kill(os.getpid(), 9)
        return X[rows]

train(nnx_model(), x=DiesInTheSecondEpoch(), checkpoint_dir=sys.argv[1], checkpoint_seconds=0)
"""


def test_resuming_after_a_kill_within_an_epoch_gives_the_same_weights(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, tmp_path], cwd=HERE.parents[1])
    assert killed.returncode != 0
    assert saved_steps(tmp_path) == [4, 5]
    resumed, history = train(nnx_model(), checkpoint_dir=tmp_path, resume=True)
    unbroken, expected = train(nnx_model())
    np.testing.assert_equal(named_arrays(resumed), named_arrays(unbroken))
    assert [r["losses"] for r in history] == [r["losses"] for r in expected]


@pytest.fixture
def stored(tmp_path):
    """One epoch of `linear_model`, as format version 1 wrote it."""
    return shutil.copytree(HERE / "format-1", tmp_path / "run")


def test_format_1_resumes(stored):
    resumed, history = train(linear_model(), checkpoint_dir=stored, resume=True)
    chex.assert_trees_all_close(resumed.params, train(linear_model())[0].params, atol=1e-5)
    assert history[0]["from"] == "the file"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"resume": False}, "already holds checkpoints"),
        ({"batch_size": 8}, "batch_size was 16 and is now 8"),
        ({"x": X + 1}, "the data has changed"),
        ({"settings": {"rate": 1}}, "rate was None and is now 1"),
        ({"optimizer": optax.sgd(0.1)}, "another model or optimiser"),
    ],
)
def test_another_run_is_refused(stored, change, message):
    with pytest.raises((ValueError, FileExistsError), match=message):
        train(linear_model(), **{"checkpoint_dir": stored, "resume": True, **change})
    assert saved_steps(stored) == [4]


def test_a_newer_format_is_refused(stored):
    record = stored / "4" / "run" / "metadata"
    record.write_text(json.dumps({**json.loads(record.read_text()), "version": 2}))
    with pytest.raises(ValueError, match="Upgrade lexjax"):
        train(linear_model(), checkpoint_dir=stored, resume=True)


def test_a_damaged_checkpoint_is_named(stored):
    (stored / "4" / "arrays" / "manifest.ocdbt").write_bytes(b"")
    with pytest.raises(ValueError, match="4 is damaged"):
        train(linear_model(), checkpoint_dir=stored, resume=True)


def test_no_checkpoint_holds_ruined_weights(tmp_path):
    optimizer = optax.sgd(lambda step: jax.numpy.where(step == 2, np.inf, 0.1))
    with pytest.raises(FloatingPointError, match="step 3"):
        train(linear_model(), optimizer=optimizer, checkpoint_dir=tmp_path, checkpoint_seconds=0)
    assert saved_steps(tmp_path) == [1, 2]
