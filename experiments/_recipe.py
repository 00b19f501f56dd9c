"""How a network is built and trained."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax


class Published(NamedTuple):
    """A row of the paper's tables, in per cent and in seconds on a GH200."""

    accuracy: tuple[float, ...]
    coherency: tuple[float, ...]  # 1v2, 2v3, 1v3
    seconds: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """A trunk and its training, by SGD with Nesterov momentum.

    Attributes:
        trunk: Builds the trunk, as `trunk(image_shape, dtype=dtype, rngs=rngs)`.
        rates: The learning rate from each epoch on, counted from 1. It does not depend on
            `epochs`, so a short run can be resumed into a longer one.
        augment: Changes each training batch on the device, as `augment(key, images)`.
    """

    trunk: Callable[..., Any]
    epochs: int
    rates: Mapping[int, float]
    batch_size: int = 128
    momentum: float = 0.9
    augment: Callable[[Any, Any], Any] | None = None
    published: Published | None = None

    def schedule(self, rows: int) -> optax.Schedule:
        """The learning rate at each step of training on this many rows."""
        steps_per_epoch = -(-rows // self.batch_size)
        starts = jnp.array([(epoch - 1) * steps_per_epoch for epoch in self.rates])
        rates = jnp.array(list(self.rates.values()))
        return lambda step: rates[jnp.sum(step >= starts) - 1]

    def optimizer(self, rows: int) -> optax.GradientTransformation:
        """The optimiser for training on this many rows."""
        return optax.sgd(self.schedule(rows), momentum=self.momentum, nesterov=True)
