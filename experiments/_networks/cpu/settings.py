"""Settings of XLA and the allocator that speed up convolutional networks on a CPU."""

import ctypes
import functools
import platform
from typing import Any

import jax

# By default YNNPACK takes the convolutions too, and their weight gradients run at half the speed.
_NO_YNN_CONVOLUTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    )
}
# Only oneDNN multiplies in bfloat16. XLA passes it by where the build or the processor lacks it.
_ONEDNN = {"xla_cpu_use_onednn": True, "xla_cpu_experimental_onednn_custom_call": True}

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


@functools.cache
def compiler_options(dtype: str) -> dict[str, Any]:
    """The options for a training step in `dtype`, less those that this XLA does not know."""
    if jax.default_backend() != "cpu":
        return {}
    wanted = _NO_YNN_CONVOLUTIONS | (_ONEDNN if dtype == "bfloat16" else {})
    return {name: value for name, value in wanted.items() if _is_known(name, value)}


def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks. Otherwise every step faults its scratch space in anew."""
    if platform.libc_ver()[0] == "glibc":
        for setting in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(*setting)


def _is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
