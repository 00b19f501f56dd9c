"""A publisher's weights, as Flax layers."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from flax import nnx

from lexjax.pretrained._source import WEIGHTS, Source


class Weights:
    """The arrays of a safetensors file, by their names in PyTorch."""

    def __init__(self, source: Source, prefix: str) -> None:
        self._source = source
        try:
            self._file = safetensors.safe_open(source.weights(), "numpy")
        except safetensors.SafetensorError as error:
            raise source.damaged(WEIGHTS, error) from None
        # A file that also holds a task's head puts `prefix` before the backbone's names. The
        # oldest BERTs keep TensorFlow's names in their layer norms.
        self._stored = {
            name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): name
            for name in self._file.keys()  # noqa: SIM118
        }
        self._rngs = nnx.Rngs(0)

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise ValueError(
                f"The encoder {self._source.name} lacks the weights {name}, which its "
                f"config.json calls for. Take both it and {WEIGHTS} from one model."
            )
        return self._file.get_tensor(self._stored[name]).astype(np.float32, copy=False)

    def linear(self, name: str) -> nnx.Linear:
        """A linear layer, or a convolution that sees each patch once, on flattened patches."""
        weight = self[f"{name}.weight"]
        kernel = np.moveaxis(weight, 1, -1).reshape(len(weight), -1).T
        bias = self[f"{name}.bias"] if f"{name}.bias" in self else np.zeros(len(weight), "f4")
        initial: Any = {"kernel_init": _constant(kernel), "bias_init": _constant(bias)}
        return nnx.Linear(len(kernel), len(weight), rngs=self._rngs, **initial)

    def layer_norm(self, name: str, epsilon: float) -> nnx.LayerNorm:
        """A layer norm. The fast variance loses digits on these networks' outlying features."""
        scale, bias = self[f"{name}.weight"], self[f"{name}.bias"]
        initial: Any = {"scale_init": _constant(scale), "bias_init": _constant(bias)}
        return nnx.LayerNorm(
            len(scale), epsilon=epsilon, use_fast_variance=False, rngs=self._rngs, **initial
        )


def parameter(values: np.ndarray) -> nnx.Param:
    """A trainable array."""
    return nnx.Param(jax.device_put(np.ascontiguousarray(values, jnp.float32)))


def _constant(values: np.ndarray) -> Callable[..., jax.Array]:
    return lambda *_: jax.device_put(np.ascontiguousarray(values))
