import dataclasses
import json
import shutil
from pathlib import Path

import chex
import jax
import numpy as np
import optax
import pytest
from etils.epath import backend, gpath
from fsspec.implementations.memory import MemoryFileSystem

from lexjax.training import initial_state, saved_steps
from lexjax.training._checkpoints import Checkpoints
from tests.training.networks import BATCHES, Killed, X, Y, kill_at, linear_model, nnx_model, train
from tests.training.workers import outcome

HERE = Path(__file__).parent
FIRST_IS_BEST = {"x": BATCHES, "y": None, "keep_best": lambda record: -record["epoch"]}


def test_resuming_after_a_kill_within_an_epoch_gives_the_same_weights(tmp_path):
    with pytest.raises(Killed):
        train(nnx_model(), checkpoint_dir=tmp_path, **kill_at(6))
    assert saved_steps(tmp_path) == [4, 5]
    resumed = train(nnx_model(), checkpoint_dir=tmp_path, resume=True)
    np.testing.assert_equal(outcome(*resumed), outcome(*train(nnx_model())))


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
        ({"x": BATCHES, "y": None}, "rows was 50 and is now 'a stream'"),
        ({"keep_best": len}, "epoch 1 is the best so far, but it was not kept"),
    ],
)
def test_another_run_is_refused(stored, change, message):
    with pytest.raises((ValueError, FileExistsError), match=message):
        train(linear_model(), **{"checkpoint_dir": stored, "resume": True, **change})
    assert saved_steps(stored) == [4]


def test_a_newer_format_is_refused(stored):
    record = stored / "4" / "run" / "metadata"
    record.write_text(json.dumps({**json.loads(record.read_text()), "version": 4}))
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


@pytest.fixture
def stored_2(tmp_path):
    """Six steps on a stream, whose first epoch is the best, as format version 2 wrote them."""
    return shutil.copytree(HERE / "format-2", tmp_path / "run")


def test_format_2_resumes_with_its_place_in_the_stream_and_its_best_epoch(stored_2):
    resumed = train(linear_model(), checkpoint_dir=stored_2, resume=True, **FIRST_IS_BEST)
    first = train(linear_model(), x=BATCHES, y=None, epochs=1)[0]
    whole = train(linear_model(), x=BATCHES, y=None)[1]
    chex.assert_trees_all_close(outcome(*resumed), outcome(first, whole), atol=1e-5)


def test_format_3_resumes_only_if_no_input_has_changed(tmp_path):
    stored = shutil.copytree(HERE / "format-3", tmp_path / "run")  # One epoch of these rows.
    rows = {"x": np.tile(X, (6, 1)), "y": np.tile(Y, (6, 1)), "batch_size": 100}
    changed = rows["x"].copy()
    changed[1, 0] += 1
    with pytest.raises(ValueError, match="the data has changed"):
        train(linear_model(), checkpoint_dir=stored, resume=True, **rows | {"x": changed})
    np.save(tmp_path / "x.npy", rows["x"])
    mapped = {"x": np.load(tmp_path / "x.npy", mmap_mode="r"), "epochs": 1}
    train(linear_model(), checkpoint_dir=stored, resume=True, **rows | mapped)
    resumed, history = train(linear_model(), checkpoint_dir=stored, resume=True, **rows)
    chex.assert_trees_all_close(resumed.params, train(linear_model(), **rows)[0].params, atol=1e-5)
    assert history[0]["from"] == "the file"


# When one read fails, those that Orbax still has under way complain as they end.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_no_flipped_bit_changes_what_is_resumed(stored_2):
    files = [file for file in stored_2.rglob("*") if file.is_file() and file.stat().st_size]
    fresh = jax.eval_shape(lambda: initial_state(linear_model(), optax.adam(1), 2))
    record = json.loads((stored_2 / "6" / "run" / "metadata").read_text())
    checkpoints = Checkpoints(stored_2, record["settings"])
    expected, noticed = checkpoints.latest(fresh, resume=True), set()
    for file in files:
        whole = file.read_bytes()
        for place in np.linspace(0, len(whole) - 1, 6, dtype=int):
            file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            try:
                np.testing.assert_equal(checkpoints.latest(fresh, resume=True), expected)
            except ValueError as error:
                noticed.add("6 is damaged" in str(error))
        file.write_bytes(whole)
    assert noticed == {True}


def test_a_flipped_bit_in_large_weights_is_noticed(tmp_path):
    # Orbax keeps small arrays in its index, which has a checksum of its own, but not large ones.
    noise = np.random.default_rng(0).integers(256, size=50_000, dtype=np.uint8)
    model = dataclasses.replace(linear_model(), state=noise)
    train(model, epochs=1, checkpoint_dir=tmp_path)
    file = max(tmp_path.rglob("d/*"), key=lambda file: file.stat().st_size)
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(ValueError, match=r"4 is damaged.*arrays fail the checksum"):
        train(model, checkpoint_dir=tmp_path, resume=True)


class Bucket(MemoryFileSystem):
    """A store in memory that, like a bucket, has no folders and cannot rename."""

    mv = None

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("gs:/"))

    def mkdir(self, path, **options):
        pass


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """Stands in for every gs:// address, so that none can reach the network."""
    monkeypatch.setattr(Bucket, "store", {})
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", lambda name: Bucket())
    monkeypatch.chdir(tmp_path)
    return Bucket()


def test_a_run_in_a_bucket_resumes_from_its_last_whole_checkpoint(bucket, tmp_path):
    bucket.pipe("/bucket/run/2024/notes.txt", b"not a checkpoint")
    options = {"checkpoint_dir": "gs://bucket/run", "resume": True}
    train(linear_model(), epochs=1, **options)
    bucket.pipe("/bucket/run/6/arrays/manifest.ocdbt", b"cut off by a kill")
    resumed = train(linear_model(), **options)
    np.testing.assert_equal(outcome(*resumed), outcome(*train(linear_model())))
    assert {name.split("/")[3] for name in bucket.store} == {"8", "12", "2024"}
    assert list(bucket.store)[-1] == "/bucket/run/12/run/metadata"
    assert not list(tmp_path.iterdir())


def test_an_address_that_cannot_be_used_says_why_before_training(bucket, monkeypatch):
    def without_gcsfs(name):
        raise ImportError("Please install gcsfs to access Google Storage")

    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", without_gcsfs)
    with pytest.raises(ImportError, match="pip install gcsfs"):
        train(linear_model(), checkpoint_dir="gs://bucket/run", **kill_at(1))
    with pytest.raises(ValueError, match="a folder, or a gs:// address"):
        train(linear_model(), checkpoint_dir="gcs://bucket/run", **kill_at(1))
