"""The programs that test_devices.py starts, since JAX fixes its devices once per process."""

import functools
import os
import pickle
import sys
from pathlib import Path

import jax
import numpy as np

from lexjax.training import _feed
from lexjax.training._arrays import named_arrays
from tests.training.networks import X, Y, linear_model, nnx_model, train


def jitter(key, x):
    return x + 0.1 * jax.random.normal(key, x.shape)


def run(**options):
    """A run with batch norm, dropout, augmentation, the projection and a short last batch."""
    model, history = train(nnx_model(), augment=jitter, **options)
    return named_arrays(model), [record["losses"] for record in history]


def devices_used(model=None, **options):
    """The number of devices that a batch is split over, and the trained model."""
    model, seen = model or linear_model(), set()

    def look(key, x):
        jax.debug.inspect_array_sharding(x, callback=seen.add)
        return x

    trained, _ = train(model, augment=look, epochs=1, **options)
    (sharding,) = seen
    return 240 // sharding.shard_shape((240, 4))[0], trained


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


def four_devices(folder):
    jax.config.update("jax_num_cpu_devices", 4)
    results = {"streamed": run(), "uneven": error_of(devices=jax.devices()[:3])}
    results["default"], trained = devices_used()
    results["trained further"] = devices_used(trained)[0]
    results["batch of 15"] = devices_used(batch_size=15)[0]
    results["placed"] = devices_used(jax.device_put(trained, jax.devices()[2]))[0]
    _feed._free_bytes = lambda device: 2**30  # As an accelerator would say.
    results["resumed"] = run(checkpoint_dir=folder / "killed", resume=True)
    (folder / "four.pickle").write_bytes(pickle.dumps(results))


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
    (folder / f"process-{me}.pickle").write_bytes(pickle.dumps(results))

    def die(model, record):
        if (me, record["epoch"]) == (1, 2):
            os.kill(os.getpid(), 9)

    try:
        run(checkpoint_dir=folder / "killed", on_epoch=die)
    finally:
        os._exit(1)  # An ordinary exit would wait for the dead process.


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
