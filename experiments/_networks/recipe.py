"""How a network is built and trained."""

import abc
import argparse
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array

import lexjax
from experiments._data.dataset import Dataset
from experiments._networks.paper import Network
from lexjax.training import Augment, LossesFn


class Published(NamedTuple):
    """A row of the paper's tables, in per cent and in seconds on a GH200."""

    accuracy: tuple[float, ...]
    coherency: tuple[float, ...]  # 1v2, 2v3, 1v3
    seconds: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe(abc.ABC):
    """A network and its training.

    Attributes:
        trunk: Builds the trunk, as `trunk(image_shape, dtype=dtype, rngs=rngs)`.
        test_every: The epochs between scores on the test set. The last epoch is always scored.
    """

    trunk: Callable[..., Any]
    epochs: int
    batch_size: int = 128
    test_every: int = 1
    published: Published | None = None

    @abc.abstractmethod
    def optimizer(self, rows: int) -> optax.GradientTransformation:
        """The optimiser for training on this many rows."""

    def settings(self) -> dict[str, Any]:
        """What must stay the same for a run to be resumed, as JSON."""
        return {"batch_size": self.batch_size}

    def head_options(self, flags: argparse.Namespace) -> dict[str, Any]:
        """The `protect` and `advantage` that the flags ask for."""
        protect = None if flags.protect == "none" else flags.protect or "logits"
        return {"protect": protect, "advantage": flags.advantage}

    def network(self, dataset: Dataset, *, dtype: str, rngs: nnx.Rngs, **heads: Any) -> Any:
        """The untrained network."""
        trunk = self.trunk(dataset.train.images.shape[1:], dtype=dtype, rngs=rngs)
        return Network(trunk, dataset.tax, rngs=rngs, **heads)

    def outline(self, dataset: Dataset, *, dtype: str = "float32", **heads: Any) -> Any:
        """The network with shapes in place of its arrays, which takes no time to build."""
        return nnx.eval_shape(lambda: self.network(dataset, dtype=dtype, rngs=nnx.Rngs(0), **heads))

    def losses_fn(self, dataset: Dataset) -> LossesFn:
        """Each level's training loss."""
        tax = dataset.tax
        return lambda logits, y, weights: lexjax.level_losses(logits, y, tax, weights=weights)

    @property
    def augment(self) -> Augment | None:
        """What changes each training batch, on the device."""
        return None

    def steps_per_epoch(self, rows: int) -> int:
        """The number of batches, a last short one included."""
        return -(-rows // self.batch_size)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SgdRecipe(Recipe):
    """The paper's training: SGD with Nesterov momentum.

    Attributes:
        rates: The learning rate from each epoch on, counted from 1. It does not depend on
            `epochs`, so a short run can be resumed into a longer one.
    """

    rates: Mapping[int, float]
    momentum: float = 0.9

    def schedule(self, rows: int) -> optax.Schedule:
        """The learning rate at each step of training on this many rows."""
        return by_epoch(self.rates, self.steps_per_epoch(rows))

    def optimizer(self, rows: int) -> optax.GradientTransformation:
        return optax.sgd(self.schedule(rows), momentum=self.momentum, nesterov=True)

    def settings(self) -> dict[str, Any]:
        rates = {str(epoch): rate for epoch, rate in self.rates.items()}
        return {**super().settings(), "momentum": self.momentum, "rates": rates}


def by_epoch(values: Mapping[int, Any], steps_per_epoch: int) -> Callable[[Any], Array]:
    """The value at a step, counted from 0, given the values from each epoch on, counted from 1."""
    starts = [(epoch - 1) * steps_per_epoch for epoch in values]
    return lambda step: jnp.array(list(values.values()))[jnp.sum(step >= jnp.array(starts)) - 1]
