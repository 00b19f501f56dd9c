"""All that makes convolutional networks fast on a CPU. The networks know nothing of it."""

from experiments._networks.cpu.layers import BatchNorm, as_features, flatten, pool
from experiments._networks.cpu.settings import compiler_options, reuse_freed_memory
from experiments._networks.cpu.winograd import convolution

__all__ = [
    "BatchNorm",
    "as_features",
    "compiler_options",
    "convolution",
    "flatten",
    "pool",
    "reuse_freed_memory",
]
