"""The program that test_devices.py starts twice, and what the tests of devices share."""

import functools
import os
import pickle
import sys
from pathlib import Path

import chex
import jax
import numpy as np

from lexjax.training import saved_steps
from lexjax.training._arrays import named_arrays
from tests.training.networks import BATCHES, X, Y, linear_model, nnx_model, sharded, train


def jitter(key, x):
    return x + 0.1 * jax.random.normal(key, x.shape)


def outcome(model, history):
    return named_arrays((model.params, model.state)), [record["losses"] for record in history]


def run(**options):
    """A run with batch norm, dropout, augmentation, the projection and a short last batch."""
    return outcome(*train(nnx_model(), augment=jitter, **options))


def assert_same_run(actual, expected):
    chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=1e-4)


def error_of(**options):
    try:
        train(linear_model(), **options)
    except (ValueError, OSError, FloatingPointError) as error:
        return str(error)


class Reader:
    """`X`, with a record of how many rows each read asked for."""

    def __init__(self):
        self.reads = []

    def __len__(self):
        return len(X)

    def __getitem__(self, rows):
        self.reads.append(len(rows))
        return X[rows]


def two_processes(folder, port, me):
    # Gloo would otherwise listen on the address of the host's name.
    gloo = jax._src.lib._jax.make_gloo_tcp_collectives
    jax._src.lib._jax.make_gloo_tcp_collectives = functools.partial(gloo, hostname="127.0.0.1")
    address, me = f"127.0.0.1:{port}", int(me)
    jax.distributed.initialize(
        address, 2, me, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    own, reader = folder / f"disk-{me}", Reader()
    run(checkpoint_dir=own, stop_when=lambda history: me == 0)
    results = {
        "resumed": run(x=reader, checkpoint_dir=own, resume=True),
        "reads": reader.reads,
        "refused": error_of(checkpoint_dir=own),
        "own data": error_of(x=X[me::2], y=Y[me::2]),
        "diverged": error_of(x=X * np.nan, checkpoint_dir=own / "nan", checkpoint_seconds=me),
    }
    start = sharded(linear_model(), jax.make_mesh((2,), ("data",)))
    streamed = {"x": BATCHES, "y": None, "steps_per_epoch": 12, "checkpoint_dir": own / "sharded"}
    train(start, epochs=1, checkpoint_seconds=me, **streamed)
    results["sharded steps"] = saved_steps(own / "sharded")
    model, history = train(start, epochs=2, resume=True, **streamed)
    model.save(own.with_suffix(".safetensors"))
    results["sharded"] = outcome(model, history), model(X)
    (folder / f"process-{me}.pickle").write_bytes(pickle.dumps(results))

    def die(model, record):
        if (me, record["epoch"]) == (1, 2):
            os.kill(os.getpid(), 9)

    try:
        train(linear_model(), checkpoint_dir=folder / "killed", on_epoch=die)
    finally:
        os._exit(1)  # An ordinary exit would wait for the dead process.


if __name__ == "__main__":
    two_processes(Path(sys.argv[1]), *sys.argv[2:])
