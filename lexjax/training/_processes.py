"""Agreement between the processes of `jax.distributed`, which need share no file system."""

import pickle
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")


def from_first_process(fn: Callable[[], T]) -> T:
    """Call `fn` in process 0. Every process returns its result or raises its error."""
    if jax.process_count() == 1:
        return fn()
    result = error = None
    if jax.process_index() == 0:
        try:
            result = fn()
        except Exception as raised:  # Raising it here alone would leave the others waiting.
            error = raised
    result, sent_error = _broadcast((result, error))
    if sent_error is not None:
        raise error or sent_error
    return result


def check_same_everywhere(values: Mapping[str, Any]) -> None:
    """Check that every process has these values. If not, all of them raise."""
    first = _broadcast(dict(values))
    differs = np.array([first[name] != value for name, value in values.items()])
    processes, names = np.nonzero(multihost_utils.process_allgather(differs))
    if len(names):
        raise ValueError(
            f"Processes 0 and {processes[0]} differ in their {list(values)[names[0]]}. Call `fit` "
            "alike in all, with the whole data set: each reads only its share. For a run of each "
            "process's own, pass devices=jax.local_devices()."
        )


def _broadcast(value: Any) -> Any:
    def send(content: bytes) -> bytes:
        sent = multihost_utils.broadcast_one_to_all(np.frombuffer(content, np.uint8))
        return np.asarray(sent, np.uint8).tobytes()

    content = pickle.dumps(value)
    length = int.from_bytes(send(len(content).to_bytes(8)))
    return pickle.loads(send(content if jax.process_index() == 0 else bytes(length)))
