import os
import pickle
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import chex
import jax
import pytest

from lexjax.training._checkpoints import saved_steps
from tests.training.networks import linear_model, train
from tests.training.workers import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Gloo and SIGKILL")


def work(*jobs):
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    env |= {"JAX_PLATFORMS": "cpu"}
    command, root = [sys.executable, "-m", "tests.training.workers"], Path(__file__).parents[2]
    processes = [subprocess.Popen([*command, *job], cwd=root, env=env) for job in jobs]
    try:
        return [process.wait(timeout=500) for process in processes]
    finally:
        for process in processes:
            process.kill()


def assert_same_run(actual, expected):
    chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=1e-4)


# One test, so that parallel test runners start the workers only once.
def test_two_processes_and_four_devices_give_the_result_of_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    assert work(*(["two_processes", tmp_path, port, me] for me in "01")) == [1, -9]
    expected = run(devices=jax.devices("cpu")[:1])
    check_processes(tmp_path, expected)

    # Process 1 was killed after its second epoch. That run ends on one device, and on four.
    assert saved_steps(tmp_path / "killed") == [4, 8]
    copy = shutil.copytree(tmp_path / "killed", tmp_path / "copy")
    assert_same_run(run(checkpoint_dir=copy, resume=True), expected)
    assert work(["four_devices", tmp_path]) == [0]
    check_devices(pickle.loads((tmp_path / "four.pickle").read_bytes()), expected)


def check_processes(folder, expected):
    for me in range(2):
        results = pickle.loads((folder / f"process-{me}.pickle").read_bytes())
        assert_same_run(results["resumed"], expected)
        assert "already holds checkpoints" in results["refused"]
        assert "differ in their labels" in results["own data"]
        assert "became nan at step 1" in results["diverged"]
    assert results["reads"] == [8] * 9  # Half of a batch: for the shapes, and for two epochs.
    assert saved_steps(folder / "disk-0") == [8, 12]
    assert not saved_steps(folder / "disk-0" / "nan")
    assert not (folder / "disk-1").exists()


def check_devices(results, expected):
    assert_same_run(results["streamed"], expected)
    assert_same_run(results["resumed"], expected)
    used = {"default": 4, "trained further": 4, "batch of 15": 3, "placed": 1}
    assert {name: results[name] for name in used} == used
    assert "16 rows cannot be split evenly over 3 devices" in results["uneven"]


@pytest.mark.parametrize("devices", [[], 2, "cpu", jax.devices()[:1] * 2])
def test_devices_must_be_a_list_of_devices(devices):
    with pytest.raises(TypeError, match="list of different devices"):
        train(linear_model(), devices=devices)
